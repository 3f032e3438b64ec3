import { LockstepError } from "../../errors.js";
import type { Aggregator } from "../vertex.js";

export type Aggregators = Readonly<Record<string, Aggregator<unknown>>>;
export type Aggregates = Readonly<Record<string, unknown>>;

/** Folds what one rank's vertices aggregate, and then all ranks' folds in rank order. */
export class Aggregation {
  private readonly aggregators: Map<string, Aggregator<unknown>>;
  private partial = new Map<string, unknown>();

  constructor(aggregators: Aggregators = {}) {
    this.aggregators = new Map(Object.entries(aggregators));
  }

  add(name: string, value: unknown): void {
    const { aggregators, partial } = this;
    const aggregator = aggregators.get(name);
    if (aggregator === undefined) {
      const known =
        aggregators.size > 0 ? `There are: ${[...aggregators.keys()].join(", ")}` : 'Add it to "aggregators"';
      throw new LockstepError("invalid", `There is no aggregator "${name}". ${known}.`);
    }
    partial.set(name, partial.has(name) ? aggregator.combine(partial.get(name), value) : value);
  }

  takePartial(): Map<string, unknown> {
    const { partial } = this;
    this.partial = new Map();
    return partial;
  }

  total(partials: readonly Map<string, unknown>[]): Aggregates {
    return Object.fromEntries(
      [...this.aggregators].map(([name, aggregator]) => [
        name,
        partials.reduce(
          (total, partial) => (partial.has(name) ? aggregator.combine(total, partial.get(name)) : total),
          structuredClone(aggregator.initial),
        ),
      ]),
    );
  }
}
