// Turns the history of a job's metrics into curves. A model's are drawn over its trees or epochs, where that can be done.
import type { Series } from "../../../../proto/generated/index.js";

export interface Curve {
  readonly metric: string;
  /** What `xs` number, such as "tree". They ascend. */
  readonly over: string;
  readonly xs: readonly number[];
  /** Null stands for a value that is not finite. */
  readonly ys: readonly (number | null)[];
}

/** The metric by which a built-in counts its rounds. */
const roundCounters: Record<string, string> = { "boosted-trees": "trees", "neural-network": "epochs" };

/**
 * A plot of these metrics of the built-ins would add nothing. They are counts, and an `r2` that is the loss on another scale,
 * and not that of the held-out scores.
 */
const unplotted = ["rows", "fits", "trees", "epochs", "r2", "validation.r2"];

/** The name that a metric of the training rows and its twin of the held-out rows have in common. */
export const quantityOf = (metric: string): string => metric.replace(/^(training|validation)\./, "");

/** The first superstep of each round of the first fit. A refit counts from the start again. */
function roundsOf({ supersteps, values }: Series): { round: number; superstep: number }[] {
  const end = values.findIndex((round, at) => round < (values[at - 1] ?? 0));
  return values
    .slice(0, end < 0 ? undefined : end)
    .flatMap((round, at) => (round > (values[at - 1] ?? 0) ? { round, superstep: supersteps[at]! } : []));
}

/** A metric without a prefix is that of one mini-batch, so a round gets the mean of those that it had. */
function overRounds({ name, supersteps, values }: Series, counter: Series): Curve {
  const points = roundsOf(counter).flatMap(({ round, superstep }, at, rounds) => {
    const from = name === quantityOf(name) ? (rounds[at - 1]?.superstep ?? -1) : superstep - 1;
    const own = values.filter((_, index) => supersteps[index]! > from && supersteps[index]! <= superstep);
    if (own.length === 0) return [];
    return { round, mean: own.every(Number.isFinite) ? own.reduce((sum, value) => sum + value) / own.length : null };
  });
  return {
    metric: name,
    over: counter.name.slice(0, -1),
    xs: points.map(({ round }) => round),
    ys: points.map(({ mean }) => mean),
  };
}

/** The fits of a search or of folds come one after another, and so are drawn over the supersteps. */
export function curvesOf(
  all: readonly Series[],
  builtin: string | undefined,
  params: Record<string, unknown>,
): Curve[] {
  const isOneFit = params.search === undefined && params.folds === undefined;
  const counter = all.find(({ name }) => isOneFit && builtin !== undefined && name === roundCounters[builtin]);
  return all
    .filter(({ name, values }) => builtin === undefined || (!unplotted.includes(name) && new Set(values).size > 1))
    .map((series) =>
      counter && roundsOf(counter).length > 1
        ? overRounds(series, counter)
        : { metric: series.name, over: "superstep", xs: series.supersteps, ys: series.values },
    )
    .filter(({ xs }) => xs.length > 0);
}

/** Groups items by a key, in the order in which the keys first occur. */
export function grouped<Item>(items: readonly Item[], keyOf: (item: Item) => string): [string, Item[]][] {
  const keys = [...new Set(items.map(keyOf))];
  return keys.map((key) => [key, items.filter((item) => keyOf(item) === key)]);
}
