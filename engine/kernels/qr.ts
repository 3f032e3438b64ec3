// The kernel for the QR factorisation.
import { Arena } from "./arena.js";
import { blockStride, type RowSource } from "./row-source.js";

/**
 * The R of the QR factorisation of `source`, as a square matrix stored by rows. With `above`, an earlier R, it is that
 * of the two stacked.
 */
export function triangleOf(source: RowSource, above?: Float64Array): Float64Array {
  const { rows, width } = source;
  const stride = blockStride(source);
  const arena = Arena.forScratch();
  const at = arena.borrow({ triangle: 8 * width * width, block: 8 * stride * width });
  const triangle = arena.doubles(at.triangle, width * width);
  const block = arena.doubles(at.block, stride * width);
  if (above) triangle.set(above);
  for (let first = 0; first < rows; first += stride) {
    source.fill(block.fill(0), stride, first, Math.min(stride, rows - first));
    arena.kernels.absorbRows(at.triangle, at.block, stride, width);
  }
  return triangle.slice();
}
