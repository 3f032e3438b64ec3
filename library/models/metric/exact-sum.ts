// Sums of doubles without rounding, by Shewchuk's expansions. Their value does not depend on the order of the terms,
// and so not on how the input was divided.

/** Doubles that do not overlap, by ascending size, and that add up to the sum. */
export type ExactSum = number[];

export function addExactly(sum: ExactSum, term: number): void {
  let carried = term;
  let kept = 0;
  for (let at = 0; at < sum.length; at++) {
    const part = sum[at]!;
    const rounded = carried + part;
    const error = Math.abs(carried) < Math.abs(part) ? carried - (rounded - part) : part - (rounded - carried);
    if (error !== 0 && Number.isFinite(rounded)) sum[kept++] = error;
    carried = rounded;
  }
  sum[kept++] = carried;
  if (sum.length !== kept) sum.length = kept;
}

/** Adds `b` to `a`, in place. */
export function mergeSums(a: ExactSum, b: ExactSum): ExactSum {
  for (const part of b) addExactly(a, part);
  return a;
}

/** The double that is nearest to the sum. */
export function valueOf(sum: ExactSum): number {
  let at = sum.length - 1;
  let total = sum[at] ?? 0;
  let error = 0;
  while (error === 0 && at > 0) {
    at--;
    const rounded = total + sum[at]!;
    error = sum[at]! - (rounded - total);
    total = rounded;
  }
  // An error of exactly half a unit was rounded to even. The next part says on which side of the half the sum lies.
  const isPastHalf = at > 0 && Math.sign(error) === Math.sign(sum[at - 1]!);
  return isPastHalf && total + 2 * error - total === 2 * error ? total + 2 * error : total;
}
