// The mini-batches of a partition's rows.
import { Role, rowsWith } from "../validation/splits.js";

/** A partition's rows by their role. Those for training are shuffled once. */
export interface ShuffledRows {
  readonly training: Uint32Array;
  readonly validation: Uint32Array;
  /** A number in [0, 1) that staggers partitions with fewer rows than an epoch has batches. */
  readonly phase: number;
}

/** One of an epoch's mini-batches. Every partition gives it the same share of its rows. */
export interface Batch {
  readonly index: number;
  readonly count: number;
  /** Two numbers in [0, 1) that fix the epoch's order. */
  readonly shuffle: readonly [number, number];
}

export function shuffleRows(roles: Uint8Array, random: () => number): ShuffledRows {
  const training = rowsWith(roles, Role.training);
  for (let at = 0; at < training.length; at++) {
    const place = Math.floor(random() * (at + 1));
    [training[at], training[place]] = [training[place]!, training[at]!];
  }
  return { training, validation: rowsWith(roles, Role.heldOut), phase: random() };
}

const greatestDivisor = (a: number, b: number): number => (b === 0 ? a : greatestDivisor(b, a % b));

/** An epoch walks the shuffled rows with its own start and stride, so it visits each once and stores no order. */
export function rowsOfBatch({ training, phase }: ShuffledRows, { index, count, shuffle }: Batch): Uint32Array {
  const { length } = training;
  const boundary = (batch: number): number => Math.floor((batch * length + Math.floor(phase * count)) / count);
  const rows = new Uint32Array(boundary(index + 1) - boundary(index));
  if (rows.length === 0) return rows;
  let stride = Math.floor(shuffle[0] * length);
  while (greatestDivisor(stride, length) !== 1) stride++;
  let at = Number((BigInt(boundary(index)) * BigInt(stride)) % BigInt(length)) + Math.floor(shuffle[1] * length);
  for (let row = 0; row < rows.length; row++) {
    at = (at + stride) % length;
    rows[row] = training[at]!;
  }
  return rows;
}
