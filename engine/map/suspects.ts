// The search for a row that ends its container. A process that is killed says nothing of what it was doing, so the rows
// that it held become suspects. Each suspect runs alone in a container, and is split whenever that container ends too.
import { sizeOf, type Range } from "./range-set.js";

export interface SuspectRows extends Range {
  /** How many containers have ended while they held nothing but this one call. */
  readonly strikes: number;
  /** Set once it is known to be the cause, and so is one row: how its containers have ended. */
  readonly crash?: string;
}

/** Each split costs a container, and each part a round or two. */
const partsInSplit = 32;
/** Anything may end a container once. */
const strikesForBlame = 2;

/** Cuts a range into parts that start at multiples of `unit`. */
export function suspectsIn({ start, end }: Range, unit: number): SuspectRows[] {
  const size = unit * Math.ceil((end - start) / partsInSplit / unit);
  const parts: SuspectRows[] = [];
  for (let at = start; at < end; at = parts.at(-1)!.end) {
    parts.push({ start: at, end: Math.min(end, at - (at % unit) + size), strikes: 0 });
  }
  return parts;
}

/** What becomes of a suspect whose container has ended with `crash` while it held nothing else. */
export function afterCrash(suspect: SuspectRows, crash: string, batchSize: number): SuspectRows[] {
  const isOneCall = Math.floor(suspect.start / batchSize) === Math.floor((suspect.end - 1) / batchSize);
  if (!isOneCall) return suspectsIn(suspect, batchSize);
  const strikes = suspect.strikes + 1;
  if (strikes < strikesForBlame) return [{ ...suspect, strikes }];
  return sizeOf(suspect) > 1 ? suspectsIn(suspect, 1) : [{ ...suspect, strikes, crash }];
}
