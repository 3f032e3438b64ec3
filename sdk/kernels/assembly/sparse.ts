/**
 * Sums groups of `values`, which are picked by consecutive `indices`. From `runs` up to `runsEnd` lie pairs of a group's
 * size, at least 1, and how many groups in a row have that size.
 */
export function sumGroups(runs: usize, runsEnd: usize, indices: usize, values: usize, sums: usize): void {
  for (; runs < runsEnd; runs += 8) {
    const size = load<usize>(runs);
    for (const end = sums + 8 * load<usize>(runs, 4); sums < end; sums += 8) {
      let even: f64 = 0;
      let odd: f64 = 0;
      const last = indices + 4 * size - 4;
      for (; indices < last; indices += 8) {
        even += load<f64>(values + 8 * load<usize>(indices));
        odd += load<f64>(values + 8 * load<usize>(indices, 4));
      }
      if (indices === last) {
        even += load<f64>(values + 8 * load<usize>(indices));
        indices += 4;
      }
      store<f64>(sums, even + odd);
    }
  }
}

/** Adds each of `count` amounts to the total that its index picks. */
export function scatterAdd(indices: usize, amounts: usize, count: usize, totals: usize): void {
  for (const end = indices + 4 * count; indices < end; indices += 4, amounts += 8) {
    const total = totals + 8 * load<usize>(indices);
    store<f64>(total, load<f64>(total) + load<f64>(amounts));
  }
}
