// What a perceptron's layers do beside their matrix products. All numbers are 32-bit floats, stored by rows.

/** Makes each of `rows` rows a copy of `row`. */
export function repeatRow(row: usize, rowBytes: usize, to: usize, rows: usize): void {
  for (; rows > 0; rows--, to += rowBytes) {
    let at: usize = 0;
    for (; at + 64 <= rowBytes; at += 64) {
      v128.store(to + at, v128.load(row + at));
      v128.store(to + at, v128.load(row + at, 16), 16);
      v128.store(to + at, v128.load(row + at, 32), 32);
      v128.store(to + at, v128.load(row + at, 48), 48);
    }
    for (; at + 16 <= rowBytes; at += 16) v128.store(to + at, v128.load(row + at));
    for (; at < rowBytes; at += 4) store<f32>(to + at, load<f32>(row + at));
  }
}

/**
 * Makes each value 0 where its gate is 0 or less. With the values as their own gates, that is ReLU. `bytes` is rounded
 * up to a multiple of 64.
 */
export function gate(values: usize, gates: usize, bytes: usize): void {
  const zero = f32x4.splat(0);
  for (const end = values + bytes; values < end; values += 64, gates += 64) {
    v128.store(values, v128.andnot(v128.load(values), f32x4.le(v128.load(gates), zero)));
    v128.store(values, v128.andnot(v128.load(values, 16), f32x4.le(v128.load(gates, 16), zero)), 16);
    v128.store(values, v128.andnot(v128.load(values, 32), f32x4.le(v128.load(gates, 32), zero)), 32);
    v128.store(values, v128.andnot(v128.load(values, 48), f32x4.le(v128.load(gates, 48), zero)), 48);
  }
}
