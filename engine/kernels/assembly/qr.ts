// The QR factorisation, a block of rows at a time.
import { addTo } from "./lanes";
import { dot } from "./products";

/**
 * Replaces the upper triangle R (by rows) with the R factor of R stacked on a block of rows, by Householder
 * reflections. The block is laid out [column][row] with `stride` rows, a multiple of 8, and is overwritten.
 */
export function absorbRows(triangle: usize, block: usize, stride: usize, columns: usize): void {
  const columnBytes = stride << 3;
  for (let j: usize = 0; j < columns; j++) {
    const tail = block + j * columnBytes;
    const row = triangle + ((j * columns) << 3);
    const tailSquared = dot<f64>(tail, tail, columnBytes);
    if (tailSquared === 0) continue;
    const diagonal = load<f64>(row + (j << 3));
    const reflected = -copysign<f64>(sqrt<f64>(diagonal * diagonal + tailSquared), diagonal);
    const head = diagonal - reflected;
    store<f64>(row + (j << 3), reflected);
    for (let k = j + 1; k < columns; k++) {
      const other = block + k * columnBytes;
      const top = load<f64>(row + (k << 3));
      const step = (top + dot<f64>(tail, other, columnBytes) / head) / reflected;
      store<f64>(row + (k << 3), top + step * head);
      const steps = f64x2.splat(step);
      for (let at: usize = 0; at < columnBytes; at += 32) {
        addTo(other + at, f64x2.mul(steps, v128.load(tail + at)));
        addTo(other + at + 16, f64x2.mul(steps, v128.load(tail + at, 16)));
      }
    }
  }
}
