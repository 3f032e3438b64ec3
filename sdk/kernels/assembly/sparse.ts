/**
 * Sums groups of `values`, which are picked by consecutive `indices`. From `runs` up to `runsEnd` lie pairs of a group's
 * size, at least 1, and how many groups in a row have that size.
 */
export function sumGroups(
  runs: usize,
  runsEnd: usize,
  indices: usize,
  indexBytes: u32,
  values: usize,
  sums: usize,
): void {
  if (indexBytes === 2) sumBy<u16>(runs, runsEnd, indices, values, sums);
  else sumBy<u32>(runs, runsEnd, indices, values, sums);
}

function sumBy<Index>(runs: usize, runsEnd: usize, indices: usize, values: usize, sums: usize): void {
  for (; runs < runsEnd; runs += 8) {
    const size = load<usize>(runs);
    for (const end = sums + 8 * load<usize>(runs, 4); sums < end; sums += 8) {
      let even: f64 = 0;
      let odd: f64 = 0;
      const last = indices + sizeof<Index>() * (size - 1);
      for (; indices < last; indices += 2 * sizeof<Index>()) {
        even += load<f64>(values + 8 * usize(load<Index>(indices)));
        odd += load<f64>(values + 8 * usize(load<Index>(indices, sizeof<Index>())));
      }
      if (indices === last) {
        even += load<f64>(values + 8 * usize(load<Index>(indices)));
        indices += sizeof<Index>();
      }
      store<f64>(sums, even + odd);
    }
  }
}

/** Copies the `count` values that `indices` pick. */
export function gather(indices: usize, values: usize, count: usize, picked: usize): void {
  for (const end = indices + 4 * count; indices < end; indices += 4, picked += 8) {
    store<f64>(picked, load<f64>(values + 8 * load<usize>(indices)));
  }
}

/** Adds each of `count` amounts to the total that its index picks. */
export function scatterAdd(indices: usize, amounts: usize, count: usize, totals: usize): void {
  for (const end = indices + 4 * count; indices < end; indices += 4, amounts += 8) {
    const total = totals + 8 * load<usize>(indices);
    store<f64>(total, load<f64>(total) + load<f64>(amounts));
  }
}
