// The finished rounds of a fit, as their encodings end to end. The engine encodes a job's state for each commit, and
// this makes that one copy of bytes, however many rounds there are.
import { concat } from "../../../base/concat.js";
import { resized } from "../../../base/resized.js";
import type { Tree } from "../../../engine/scoring/forest.js";
import { decodeCopy } from "../../../engine/values/decode.js";
import { encodeValue } from "../../../engine/values/encode.js";

export interface RoundLog {
  /** It may have room to spare. */
  readonly bytes: Uint8Array;
  /** Where each round starts, and the last one ends. */
  readonly bounds: Uint32Array;
}

export const emptyLog = (): RoundLog => ({ bytes: new Uint8Array(0), bounds: Uint32Array.of(0) });

export const roundsIn = ({ bounds }: RoundLog): number => bounds.length - 1;

/** It may reuse the memory of `log`. */
export function withRound(log: RoundLog, trees: readonly Tree[]): RoundLog {
  const encoded = encodeValue(trees, "trees");
  const start = log.bounds.at(-1)!;
  const end = start + encoded.length;
  const bytes = end <= log.bytes.length ? log.bytes : resized(log.bytes, start, Math.ceil(1.25 * end));
  bytes.set(encoded, start);
  return { bytes, bounds: concat([log.bounds, Uint32Array.of(end)]) };
}

/** The encodings of the rounds from `first` on. */
export function encodedRounds({ bytes, bounds }: RoundLog, first: number): Uint8Array[] {
  return Array.from(bounds.subarray(first, -1), (start, at) => bytes.slice(start, bounds[first + at + 1]));
}

/** Partitions on one thread get one copy of a round, and share its decoding. */
const decoded = new WeakMap<Uint8Array, Tree[]>();

export function treesIn(round: Uint8Array): Tree[] {
  if (!decoded.has(round)) decoded.set(round, decodeCopy(round) as Tree[]);
  return decoded.get(round)!;
}
