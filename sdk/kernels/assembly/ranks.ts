/** How many ranks share one entry of `peaks`. */
const span: usize = 32;

/**
 * For each of `count` vertices: replaces what it `received` by its new rank, and its old one in `ranks` by the share for
 * each of its edges. It stores the highest new rank of each span, and adds to the two `totals`: how far the ranks moved,
 * and the new ranks of vertices without edges.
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
