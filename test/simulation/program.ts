import type { Arrival, Release } from "../../proto/generated/index.js";

/** The job that is simulated: a hash to which every part, and the order of the parts, makes a difference. */
export interface Position {
  readonly supersteps: number;
  readonly model: number;
  /** A counter: one for each `load` and each `compute`. */
  readonly calls: number;
}

const mix = (a: number, b: number): number => (Math.imul(a ^ (a >>> 15), 0x2c1b3c6d) + b) | 0;

// No state machine looks inside a value, so a number can stand for its bytes.
const toBytes = (value: number): Buffer => value as unknown as Buffer;
export const fromBytes = (bytes: Buffer): number => bytes as unknown as number;

export const callsIn = ({ reports }: Arrival): number => reports.reduce((sum, report) => sum + fromBytes(report), 0);

export const partOf = (model: number, superstep: number, partition: number): number =>
  mix(mix(model, superstep), partition);

export const load = (partitions: readonly number[]): Arrival => ({
  superstep: -1,
  parts: [],
  reports: [toBytes(partitions.length)],
  timings: [],
});

export const init = (loaded: Arrival): Position => ({ supersteps: 0, model: 1, calls: callsIn(loaded) });

export const releaseOf = ({ supersteps, model }: Position): Release => ({
  superstep: supersteps,
  value: toBytes(model),
});

export const compute = (partitions: readonly number[], { superstep, value }: Release): Arrival => ({
  superstep,
  parts: partitions.map((first) => ({ first, count: 1, value: toBytes(partOf(fromBytes(value), superstep, first)) })),
  reports: [toBytes(partitions.length)],
  timings: [],
});

export const update = ({ supersteps, model, calls }: Position, delivery: Arrival): Position => ({
  supersteps: supersteps + 1,
  model: delivery.parts.reduce((total, { value }) => mix(total, fromBytes(value)), model),
  calls: calls + callsIn(delivery),
});

/** The position after each number of supersteps, with no cluster at all. */
export function faultFreeRun(partitions: number, supersteps: number): Position[] {
  const all = Array.from({ length: partitions }, (_, partition) => partition);
  const run = [init(load(all))];
  while (run.length <= supersteps) run.push(update(run.at(-1)!, compute(all, releaseOf(run.at(-1)!))));
  return run;
}
