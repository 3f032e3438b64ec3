// The loops of growing trees on binned rows. ../binned-rows.ts describes the layout.
//
// A slot of a histogram is two doubles: the sums of its rows' first and second derivatives. A row's own pair is two
// 32-bit floats. `table` is the address of these words:
const ROW_BINS: usize = 0;
const DENSE_COLUMNS: usize = 4;
/** For each dense column, its first slot and its number of bins. */
const DENSE_SLOTS: usize = 8;
const OFFSETS: usize = 12;
const SLOTS: usize = 16;
/** At least the number of dense columns, rounded up to a multiple of four. */
const ROW_BYTES: usize = 20;

/** One step of a binary search, without a branch. */
function narrow(edge: usize, stepBytes: usize, value: f32): usize {
  return select<usize>(edge + stepBytes, edge, value >= load<f32>(edge + stepBytes - 4));
}

/**
 * Bins 32-bit floats by how many of the ascending `edges` they reach. Those are filled up to 256 with infinity. It
 * writes each bin to the column, and to its place in the row. A binary search finds 16 edges, and a second loop
 * compares with all of them at once.
 */
export function binColumn(
  values: usize,
  rows: usize,
  edges: usize,
  blankBin: usize,
  column: usize,
  inRows: usize,
  rowBytes: usize,
): void {
  for (let row: usize = 0; row < rows; row++) {
    const value = load<f32>(values + 4 * row);
    const edge = narrow(narrow(narrow(narrow(edges, 512, value), 256, value), 128, value), 64, value);
    store<u8>(column + row, (edge - edges) >> 2);
  }
  for (let row: usize = 0; row < rows; row++, inRows += rowBytes) {
    const value = load<f32>(values + 4 * row);
    const first = usize(load<u8>(column + row));
    const own = f32x4.splat(value);
    const near = edges + 4 * first;
    const reached = i32x4.add(
      i32x4.add(f32x4.ge(own, v128.load(near)), f32x4.ge(own, v128.load(near, 16))),
      i32x4.add(f32x4.ge(own, v128.load(near, 32)), f32x4.ge(own, v128.load(near, 48))),
    );
    const halves = i32x4.add(reached, v128.shuffle<i32>(reached, reached, 2, 3, 0, 1));
    const count = usize(-i32x4.extract_lane(halves, 0) - i32x4.extract_lane(halves, 1));
    const bin = select<usize>(blankBin, first + count, isNaN(value));
    store<u8>(column + row, bin);
    store<u8>(inRows, bin);
  }
}

/**
 * Looks up the direction of each of some rows at a split of a sparse column, and writes it to the row's byte in
 * `column`.
 */
export function directSparse(
  table: usize,
  rows: usize,
  count: usize,
  firstSlot: usize,
  binCount: usize,
  impliedBin: usize,
  directions: usize,
  column: usize,
): void {
  const slots = load<usize>(table, SLOTS);
  for (const last = rows + 4 * count; rows < last; rows += 4) {
    const row = load<usize>(rows);
    const offsets = load<usize>(table, OFFSETS) + 4 * row;
    const end = load<usize>(offsets, 4);
    let low = load<usize>(offsets);
    for (let size = end - low; size > 1; size -= size >> 1) {
      const middle = low + (size >> 1);
      low = select<usize>(middle, low, load<usize>(slots + 4 * middle) < firstSlot + binCount);
    }
    const bin = load<usize>(slots + 4 * low) - firstSlot;
    store<u8>(column + row, load<u8>(directions + select<usize>(bin, impliedBin, low < end && bin < binCount)));
  }
}

/**
 * Orders some rows so that those that go left come first, and returns their count. Each side keeps its order.
 * `directions` has a byte for each value in `column`, which is 1 if it goes right.
 */
export function splitRows(rows: usize, count: usize, column: usize, directions: usize, scratch: usize): usize {
  let right = scratch;
  // A row is written to both sides, and stays on the one whose end moves past it.
  for (let from = rows, end = rows + 4 * count; from < end; from += 4) {
    const row = load<usize>(from);
    store<usize>(from + scratch - right, row);
    store<usize>(right, row);
    right += usize(load<u8>(directions + usize(load<u8>(column + row)))) << 2;
  }
  const leftBytes = 4 * count - (right - scratch);
  memory.copy(rows + leftBytes, scratch, right - scratch);
  return leftBytes >> 2;
}

export function addToMargins(rows: usize, count: usize, margins: usize, value: f64): void {
  for (const end = rows + 4 * count; rows < end; rows += 4) {
    const margin = margins + 8 * load<usize>(rows);
    store<f64>(margin, load<f64>(margin) + value);
  }
}

function addPair(slot: usize, pair: v128): void {
  v128.store(slot, f64x2.add(v128.load(slot), pair));
}

/**
 * The slots of four columns, which are 0 between uses. They stay in the first-level cache, and their fixed address
 * saves the inner loop a quarter of its time.
 */
const FOUR_COLUMNS = memory.data(4 * 4096, 64);

/** Rows lie 32 bytes apart in `bins`. */
function addFourColumns(bins: usize, pairs: usize, count: usize): void {
  for (const end = pairs + 16 * count; pairs < end; pairs += 16, bins += 32) {
    const pair = v128.load(pairs);
    const a = usize(load<u8>(bins)) << 4;
    const b = usize(load<u8>(bins, 1)) << 4;
    const c = usize(load<u8>(bins, 2)) << 4;
    const d = usize(load<u8>(bins, 3)) << 4;
    v128.store(a, f64x2.add(v128.load(a, FOUR_COLUMNS), pair), FOUR_COLUMNS);
    v128.store(b, f64x2.add(v128.load(b, FOUR_COLUMNS + 4096), pair), FOUR_COLUMNS + 4096);
    v128.store(c, f64x2.add(v128.load(c, FOUR_COLUMNS + 8192), pair), FOUR_COLUMNS + 8192);
    v128.store(d, f64x2.add(v128.load(d, FOUR_COLUMNS + 12288), pair), FOUR_COLUMNS + 12288);
  }
}

/**
 * Adds what `addFourColumns` has gathered to a histogram, and clears it. A row's last four bytes may hold fewer
 * columns.
 */
function moveFourColumns(denseSlots: usize, columns: usize, histogram: usize): void {
  for (let lane: usize = 0; lane < 4; lane++, denseSlots += 8) {
    const from = FOUR_COLUMNS + 4096 * lane;
    const bytes = lane < columns ? load<usize>(denseSlots, 4) << 4 : 0;
    const to = histogram + (load<usize>(denseSlots) << 4);
    for (let at: usize = 0; at < bytes; at += 16) {
      addPair(to + at, v128.load(from + at));
      v128.store(from + at, f64x2.splat(0));
    }
    // The bytes that fill up a row are 0.
    v128.store(from, f64x2.splat(0));
  }
}

/**
 * Adds some rows to a histogram, whose slot 0 takes their total. Their bins and pairs are first copied together into
 * the two scratch areas: in that short loop, many loads from memory are under way at once.
 */
export function addToHistogram(
  table: usize,
  rows: usize,
  count: usize,
  gradients: usize,
  histogram: usize,
  bins: usize,
  pairs: usize,
): void {
  const rowBins = load<usize>(table, ROW_BINS);
  const columns = load<usize>(table, DENSE_COLUMNS);
  const rowBytes = load<usize>(table, ROW_BYTES);
  let total = f64x2.splat(0);
  for (let at: usize = 0; at < count; at++) {
    const pair = f64x2.promote_low_f32x4(v128.load64_zero(gradients + 8 * load<usize>(rows + 4 * at)));
    v128.store(pairs + 16 * at, pair);
    total = f64x2.add(total, pair);
  }
  addPair(histogram, total);
  for (let first: usize = 0; first < columns; first += 32) {
    for (let at: usize = 0; at < count; at++) {
      const from = rowBins + first + load<usize>(rows + 4 * at) * rowBytes;
      v128.store(bins + 32 * at, v128.load(from));
      v128.store(bins + 32 * at, v128.load(from, 16), 16);
    }
    for (let column = first; column < min(columns, first + 32); column += 4) {
      addFourColumns(bins + column - first, pairs, count);
      moveFourColumns(load<usize>(table, DENSE_SLOTS) + 8 * column, columns - column, histogram);
    }
  }

  const offsets = load<usize>(table, OFFSETS);
  const slots = load<usize>(table, SLOTS);
  for (let at: usize = 0; offsets !== 0 && at < count; at++) {
    const own = offsets + 4 * load<usize>(rows + 4 * at);
    const pair = v128.load(pairs + 16 * at);
    for (let entry = load<usize>(own), end = load<usize>(own, 4); entry < end; entry++) {
      addPair(histogram + (load<usize>(slots + 4 * entry) << 4), pair);
    }
  }
}

function storeEntry(to: usize, slot: usize, pair: u64): usize {
  store<usize>(to, slot);
  store<u64>(to, pair, 4);
  return to + 12;
}

/**
 * Lists what `addToHistogram` would add to a histogram that starts at the slot `first`: an entry is a slot and a pair.
 * It returns how many there are.
 */
export function listEntries(
  table: usize,
  rows: usize,
  count: usize,
  gradients: usize,
  first: usize,
  list: usize,
): usize {
  const columns = load<usize>(table, DENSE_COLUMNS);
  const denseSlots = load<usize>(table, DENSE_SLOTS);
  const offsets = load<usize>(table, OFFSETS);
  let to = list;
  for (let at: usize = 0; at < count; at++) {
    const row = load<usize>(rows + 4 * at);
    const pair = load<u64>(gradients + 8 * row);
    const bins = load<usize>(table, ROW_BINS) + row * load<usize>(table, ROW_BYTES);
    to = storeEntry(to, first, pair);
    for (let column: usize = 0; column < columns; column++) {
      to = storeEntry(to, first + load<usize>(denseSlots + 8 * column) + usize(load<u8>(bins + column)), pair);
    }
    if (offsets === 0) continue;
    for (let entry = load<usize>(offsets + 4 * row), end = load<usize>(offsets + 4 * row, 4); entry < end; entry++) {
      to = storeEntry(to, first + load<usize>(load<usize>(table, SLOTS) + 4 * entry), pair);
    }
  }
  return (to - list) / 12;
}
