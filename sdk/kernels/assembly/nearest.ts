// Points are laid out [column][row] with `stride` rows to a column, a multiple of 8. Centers are [center][column].

/** Writes each point's nearest center (the first, in a tie) and the squared distance to it, both as doubles. */
export function nearest(
  points: usize,
  stride: usize,
  columns: usize,
  centers: usize,
  centerCount: usize,
  choices: usize,
  distances: usize,
): void {
  const columnBytes = stride << 3;
  for (let row: usize = 0; row < columnBytes; row += 16) {
    v128.store(choices + row, f64x2.splat(0));
    v128.store(distances + row, f64x2.splat(Infinity));
  }
  for (let row: usize = 0; row < columnBytes; row += 64) {
    let coordinate = centers;
    for (let center: usize = 0; center < centerCount; center++) {
      let sum0 = f64x2.splat(0);
      let sum1 = sum0;
      let sum2 = sum0;
      let sum3 = sum0;
      for (let left = columns, x = points + row; left > 0; left--, x += columnBytes, coordinate += 8) {
        const value = v128.load64_splat(coordinate);
        sum0 = plusSquare(sum0, f64x2.sub(v128.load(x), value));
        sum1 = plusSquare(sum1, f64x2.sub(v128.load(x, 16), value));
        sum2 = plusSquare(sum2, f64x2.sub(v128.load(x, 32), value));
        sum3 = plusSquare(sum3, f64x2.sub(v128.load(x, 48), value));
      }
      const index = f64x2.splat(center as f64);
      keepNearer(choices + row, distances + row, index, sum0);
      keepNearer(choices + row + 16, distances + row + 16, index, sum1);
      keepNearer(choices + row + 32, distances + row + 32, index, sum2);
      keepNearer(choices + row + 48, distances + row + 48, index, sum3);
    }
  }
}

/** Adds each of the first `rows` points, less its chosen center, to that center's entry in `sums`. */
export function addOffsets(
  points: usize,
  stride: usize,
  rows: usize,
  columns: usize,
  centers: usize,
  choices: usize,
  sums: usize,
): void {
  for (let row: usize = 0; row < rows; row++) {
    let at = ((load<f64>(choices + (row << 3)) as usize) * columns) << 3;
    for (let left = columns, x = points + (row << 3); left > 0; left--, x += stride << 3, at += 8) {
      store<f64>(sums + at, load<f64>(sums + at) + (load<f64>(x) - load<f64>(centers + at)));
    }
  }
}

function plusSquare(sum: v128, value: v128): v128 {
  return f64x2.add(sum, f64x2.mul(value, value));
}

function keepNearer(choice: usize, distance: usize, index: v128, candidate: v128): void {
  const best = v128.load(distance);
  v128.store(choice, v128.bitselect(index, v128.load(choice), f64x2.lt(candidate, best)));
  v128.store(distance, f64x2.pmin(best, candidate));
}
