// Dot products, axpy and matrix products on ordinary typed arrays. The operands pass through the kernels' memory in blocks
// that fit the processor's cache. Blocks are cut by the shapes alone, so equal operands give equal bits on any machine.
import { typeName } from "../../base/type-name.js";
import { Arena } from "./arena.js";
import { checkShape, packedValues, type Floats, type Matrix, type PackedMatrix } from "./matrix.js";

export interface MatvecOptions {
  /**
   * Multiplies by the transpose of the matrix.
   * @default false
   */
  readonly transpose?: boolean;
}

export interface MatmulOptions {
  /**
   * Takes the transpose of the first matrix.
   * @default false
   */
  readonly transposeA?: boolean;
  /**
   * Takes the transpose of the second matrix.
   * @default false
   */
  readonly transposeB?: boolean;
}

/** How many numbers of an operand that is read once stay in the first-level cache. */
const streamBlock = 2_048;
/** The rows of a product's block, its columns, and the terms of its sums. A power of two as the width would crowd few cache sets. */
const productBlock = { m: 256, n: 240, k: 256 };
const blockBytes = 8 * productBlock.m * productBlock.k;

type Kernel = (...words: number[]) => number;

/** Room for four blocks, and the kernels, in one precision. */
type Workspace = Record<"a" | "b" | "c" | "spare", Floats> &
  Record<"axpy" | "dotRows" | "multiply" | "transpose", Kernel> & { readonly sums: Float64Array };

let workspaces: Record<32 | 64, Workspace> | undefined;

const viewIn = (arena: Arena, bits: 32 | 64, address: number, length: number): Floats =>
  bits === 32 ? arena.floats(address, length) : arena.doubles(address, length);

/** The arena is their own and never grows again, so the views last. */
function createWorkspaces(): Record<32 | 64, Workspace> {
  const arena = new Arena();
  const at = arena.keep({ a: blockBytes, b: blockBytes, c: blockBytes, spare: blockBytes });
  function workspace(bits: 32 | 64): Workspace {
    const view = (address: number): Floats => viewIn(arena, bits, address, blockBytes / 8);
    return {
      a: view(at.a),
      b: view(at.b),
      c: view(at.c),
      spare: view(at.spare),
      sums: arena.doubles(at.c, 1),
      axpy: arena.kernels[`axpy${bits}`],
      dotRows: arena.kernels[`dotRows${bits}`],
      multiply: arena.kernels[`multiply${bits}`],
      transpose: arena.kernels[`transpose${bits}`],
    };
  }
  return { 32: workspace(32), 64: workspace(64) };
}

/** `a` and `b` are the names of the operands' types. */
function precisionOf(name: string, a: string, b: string): 32 | 64 {
  if (a === b && a === "Float64Array") return 64;
  if (a === b && a === "Float32Array") return 32;
  throw new TypeError(`${name} takes two Float64Arrays or two Float32Arrays, not ${a} and ${b}.`);
}

function workspaceFor(name: string, a: Floats, b: Floats): Workspace {
  workspaces ??= createWorkspaces();
  return workspaces[precisionOf(name, typeName(a), typeName(b))];
}

function checkLengths(name: string, a: Floats, b: Floats): void {
  if (a.length !== b.length) throw new RangeError(`${name} got vectors of ${a.length} and ${b.length} numbers.`);
}

const zerosLike = <Values extends Floats>(values: Values, length: number): Values =>
  (values.BYTES_PER_ELEMENT === 4 ? new Float32Array(length) : new Float64Array(length)) as Values;

/** A range of a vector, without the cost of a view where that is all of it. */
const rangeOf = (values: Floats, first: number, count: number): Floats =>
  count === values.length ? values : values.subarray(first, first + count);

/** The sum of the products of two vectors' entries. */
export function dot<Values extends Floats>(a: Values, b: Values): number {
  const space = workspaceFor("dot", a, b);
  checkLengths("dot", a, b);
  space.sums[0] = 0;
  for (let first = 0; first < a.length; first += streamBlock) {
    const count = Math.min(streamBlock, a.length - first);
    space.a.set(rangeOf(a, first, count));
    space.b.set(rangeOf(b, first, count));
    space.dotRows(space.a.byteOffset, count, space.b.byteOffset, space.sums.byteOffset, 1, count);
  }
  return space.sums[0];
}

/** Adds `alpha` times `x` to `y`, in place, and returns `y`. They may be one vector, but must not overlap in part. */
export function axpy<Values extends Floats>(alpha: number, x: Floats, y: Values): Values {
  if (typeof alpha !== "number") throw new TypeError(`axpy takes a number first, not ${typeName(alpha)}.`);
  const space = workspaceFor("axpy", x, y);
  checkLengths("axpy", x, y);
  for (let first = 0; first < x.length; first += streamBlock) {
    const count = Math.min(streamBlock, x.length - first);
    space.a.set(rangeOf(x, first, count));
    space.b.set(rangeOf(y, first, count));
    space.axpy(alpha, space.a.byteOffset, space.b.byteOffset, count * x.BYTES_PER_ELEMENT);
    y.set(space.b.subarray(0, count), first);
  }
  return y;
}

/** Some rows, or some columns. */
interface Span {
  readonly first: number;
  readonly count: number;
}

function* spansOf(length: number, most: number): Generator<Span> {
  for (let first = 0; first < length; first += most) yield { first, count: Math.min(most, length - first) };
}

/** Copies a block of a matrix to the start of `to`. */
function copyBlock({ columns: width, values }: Matrix<Floats>, rows: Span, columns: Span, to: Floats): void {
  if (columns.count === width) return to.set(rangeOf(values, rows.first * width, rows.count * width));
  for (let row = 0; row < rows.count; row++) {
    to.set(rangeOf(values, (rows.first + row) * width + columns.first, columns.count), row * columns.count);
  }
}

/** A matrix times a vector, as a new vector. A packed matrix gives the same bits as the plain one. */
export function matvec<Values extends Floats>(
  matrix: Matrix<Values> | PackedMatrix,
  vector: Values,
  { transpose = false }: MatvecOptions = {},
): Values {
  const plain = matrix as Matrix<Values>;
  const packed = packedValues.get(matrix);
  if (!packed) checkShape("matvec", plain);
  const bits = precisionOf("matvec", packed?.type ?? typeName(plain.values), typeName(vector));
  const [outputs, inputs] = transpose ? [matrix.columns, matrix.rows] : [matrix.rows, matrix.columns];
  if (vector.length !== inputs) {
    throw new RangeError(`matvec cannot multiply a ${outputs} x ${inputs} matrix by ${vector.length} numbers.`);
  }
  const arena = packed?.region.arena ?? Arena.forScratch();
  const at = arena.borrow({ block: 16 * streamBlock, factors: 8 * streamBlock, sums: 8 * streamBlock }, false);
  const block = viewIn(arena, bits, at.block, 2 * streamBlock);
  const factors = viewIn(arena, bits, at.factors, streamBlock);
  const sums = viewIn(arena, transpose ? bits : 64, at.sums, streamBlock);
  const kernel = arena.kernels[`${transpose ? "addRows" : "dotRows"}${bits}`];

  function addBlock(rows: Span, columns: Span): void {
    if (!packed) copyBlock(plain, rows, columns, block);
    const offset = (rows.first * matrix.columns + columns.first) * vector.BYTES_PER_ELEMENT;
    const [address, stride] = packed ? [packed.region.address + offset, matrix.columns] : [at.block, columns.count];
    kernel(address, stride, at.factors, at.sums, rows.count, columns.count);
  }

  const product = zerosLike(vector, outputs);
  const width = Math.min(matrix.columns, streamBlock);
  const height = packed ? streamBlock : Math.floor(block.length / Math.max(2, width));
  for (const output of spansOf(outputs, transpose ? width : height)) {
    sums.fill(0, 0, output.count);
    for (const input of spansOf(inputs, transpose ? height : width)) {
      factors.set(rangeOf(vector, input.first, input.count));
      if (transpose) addBlock(input, output);
      else addBlock(output, input);
    }
    product.set(sums.subarray(0, output.count), output.first);
  }
  return product;
}

/** The product of two matrices, as a new matrix. Each entry adds its terms in the order of a plain loop. */
export function matmul<Values extends Floats>(
  a: Matrix<Values>,
  b: Matrix<Values>,
  { transposeA = false, transposeB = false }: MatmulOptions = {},
): Matrix<Values> {
  checkShape("matmul", a);
  checkShape("matmul", b);
  const space = workspaceFor("matmul", a.values, b.values);
  const [m, k] = transposeA ? [a.columns, a.rows] : [a.rows, a.columns];
  const [kOfB, n] = transposeB ? [b.columns, b.rows] : [b.rows, b.columns];
  if (k !== kOfB) throw new RangeError(`matmul cannot multiply a ${m} x ${k} matrix by a ${kOfB} x ${n} one.`);
  const values = zerosLike(a.values, m * n);

  function addBlock(rows: Span, terms: Span, columns: Span): void {
    copyBlock(a, transposeA ? terms : rows, transposeA ? rows : terms, space.a);
    if (transposeB) {
      copyBlock(b, columns, terms, space.spare);
      space.transpose(
        space.spare.byteOffset,
        terms.count,
        space.b.byteOffset,
        columns.count,
        columns.count,
        terms.count,
      );
    } else copyBlock(b, terms, columns, space.b);
    const steps = transposeA ? [1, rows.count] : [terms.count, 1];
    const sizes = [rows.count, terms.count, columns.count];
    space.multiply(space.a.byteOffset, ...steps, space.b.byteOffset, space.c.byteOffset, ...sizes);
  }

  for (const rows of spansOf(m, productBlock.m)) {
    for (const columns of spansOf(n, productBlock.n)) {
      space.c.fill(0, 0, rows.count * columns.count);
      for (const terms of spansOf(k, productBlock.k)) addBlock(rows, terms, columns);
      if (columns.count === n) values.set(space.c.subarray(0, rows.count * n), rows.first * n);
      for (let row = 0; columns.count < n && row < rows.count; row++) {
        values.set(rangeOf(space.c, row * columns.count, columns.count), (rows.first + row) * n + columns.first);
      }
    }
  }
  return { rows: m, columns: n, values };
}
