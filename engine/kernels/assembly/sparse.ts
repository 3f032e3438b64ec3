// Kernels for graphs: sums over edges, scattered additions, and PageRank's update of each vertex.

/**
 * Sums groups of `values`, which are picked by consecutive `indices`. From `runs` up to `runsEnd` lie pairs of a
 * group's size, at least 1, and how many groups in a row have that size.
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

/** How many ranks share one entry of `peaks`. */
const span: usize = 32;

/**
 * For each of `count` vertices, replaces its entry in `received` by its new rank, and its old rank in `ranks` by the
 * share that each of its edges carries. It stores the highest new rank of each span in `peaks`, and adds to the two
 * `totals`: how far the ranks moved, and the new ranks of the vertices without edges.
 */
export function advanceRanks(
  received: usize,
  ranks: usize,
  offsets: usize,
  count: usize,
  peaks: usize,
  totals: usize,
  base: f64,
  damping: f64,
): void {
  let change = load<f64>(totals);
  let dangling = load<f64>(totals, 8);
  for (let first: usize = 0; first < count; first += span, peaks += 8) {
    // The bits of ranks, which are never negative, are ordered as the ranks are, and need no branches.
    let peak: u64 = 0;
    for (let at = first, end = min(first + span, count); at < end; at++) {
      const rank = base + damping * load<f64>(received + 8 * at);
      const bits = reinterpret<u64>(rank);
      const degree = load<u32>(offsets + 4 * at, 4) - load<u32>(offsets + 4 * at);
      change += abs(rank - load<f64>(ranks + 8 * at));
      dangling += reinterpret<f64>(bits & (0 - u64(degree === 0)));
      peak = max(peak, bits);
      store<f64>(received + 8 * at, rank);
      store<f64>(ranks + 8 * at, rank / f64(degree));
    }
    store<u64>(peaks, peak);
  }
  store<f64>(totals, change);
  store<f64>(totals, dangling, 8);
}
