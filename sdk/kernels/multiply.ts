import { Arena } from "./arena.js";

/** A product of an m x k and a k x n matrix. All are stored by rows; a transposed one is stored as its transpose. */
export interface Product {
  readonly m: number;
  readonly k: number;
  readonly n: number;
  readonly transpose?: "a" | "b";
}

/** Adds `a` times `b` to `sums`, with the bits of a plain loop. */
export function addProduct(sums: Float64Array, a: Float64Array, b: Float64Array, product: Product): void {
  const { m, k, n, transpose } = product;
  const arena = Arena.forScratch();
  const at = arena.borrow({ a: 8 * m * k, b: 8 * k * n, sums: 8 * m * n });
  const right = arena.doubles(at.b, k * n);
  const result = arena.doubles(at.sums, m * n);
  arena.doubles(at.a, m * k).set(a);
  result.set(sums);
  if (transpose === "b") {
    for (let j = 0; j < n; j++) for (let p = 0; p < k; p++) right[p * n + j] = b[j * k + p]!;
  } else {
    right.set(b);
  }
  const [rowStep, columnStep] = transpose === "a" ? [1, m] : [k, 1];
  arena.kernels.multiply(at.a, rowStep, columnStep, at.b, at.sums, m, k, n);
  sums.set(result);
}
