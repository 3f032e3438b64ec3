// Dot products, axpy and matrix products on ordinary typed arrays. The operands pass through the kernels' memory in blocks
// that fit the processor's cache. Blocks are cut by the shapes alone, so equal operands give equal bits on any machine.
import { Arena } from "./arena.js";

/** The operands of one call must all be of one of these types, which is also the precision of its arithmetic. */
export type Floats = Float64Array | Float32Array;

/** A dense matrix. It is plain data, so it may be a job's model, a part or a message. */
export interface Matrix<Values extends Floats = Float64Array> {
  readonly rows: number;
  readonly columns: number;
  /** The rows end to end: the entry in row `i` and column `j` is at `i * columns + j`. */
  readonly values: Values;
}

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

/** The arena is their own and never grows again, so the views last. */
function createWorkspaces(): Record<32 | 64, Workspace> {
  const arena = new Arena();
  const at = arena.keep({ a: blockBytes, b: blockBytes, c: blockBytes, spare: blockBytes });
  function workspace(bits: 32 | 64): Workspace {
    const view = (address: number): Floats => arena[bits === 32 ? "floats" : "doubles"](address, blockBytes / 8);
    return {
      a: view(at.a),
      b: view(at.b),
      c: view(at.c),
      spare: view(at.spare),
      sums: arena.doubles(at.c, streamBlock),
      axpy: arena.kernels[`axpy${bits}`],
      dotRows: arena.kernels[`dotRows${bits}`],
      multiply: arena.kernels[`multiply${bits}`],
      transpose: arena.kernels[`transpose${bits}`],
    };
  }
  return { 32: workspace(32), 64: workspace(64) };
}

const typeName = (value: unknown): string => Object.prototype.toString.call(value).slice("[object ".length, -1);

function workspaceFor(name: string, a: Floats, b: Floats): Workspace {
  workspaces ??= createWorkspaces();
  const type = (a as Floats | undefined)?.[Symbol.toStringTag];
  const isSame = type === (b as Floats | undefined)?.[Symbol.toStringTag];
  if (isSame && type === "Float64Array") return workspaces[64];
  if (isSame && type === "Float32Array") return workspaces[32];
  throw new TypeError(`${name} takes two Float64Arrays or two Float32Arrays, not ${typeName(a)} and ${typeName(b)}.`);
}

function checkLengths(name: string, a: Floats, b: Floats): void {
  if (a.length !== b.length) throw new RangeError(`${name} got vectors of ${a.length} and ${b.length} numbers.`);
}

function checkShape(name: string, matrix: Matrix<Floats>): void {
  const { rows, columns, values } = Object(matrix) as Matrix<Floats>;
  if (!ArrayBuffer.isView(values)) {
    throw new TypeError(`${name} takes a matrix as { rows, columns, values }, with a typed array of values.`);
  }
  const areCounts = [rows, columns].every((count) => Number.isInteger(count) && count >= 0);
  if (areCounts && rows * columns === values.length) return;
  throw new RangeError(`${name} got a matrix of ${rows} rows and ${columns} columns with ${values.length} values.`);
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
    space.dotRows(space.a.byteOffset, space.b.byteOffset, space.sums.byteOffset, 1, count);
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

/** A matrix times a vector, as a new vector. */
export function matvec<Values extends Floats>(
  matrix: Matrix<Values>,
  vector: Values,
  { transpose = false }: MatvecOptions = {},
): Values {
  checkShape("matvec", matrix);
  const space = workspaceFor("matvec", matrix.values, vector);
  const [outputs, inputs] = transpose ? [matrix.columns, matrix.rows] : [matrix.rows, matrix.columns];
  if (vector.length !== inputs) {
    throw new RangeError(`matvec cannot multiply a ${outputs} x ${inputs} matrix by ${vector.length} numbers.`);
  }
  const product = zerosLike(vector, outputs);
  const width = Math.min(matrix.columns, streamBlock);
  const height = Math.floor((2 * streamBlock) / Math.max(2, width));
  const [a, b, c] = [space.a.byteOffset, space.b.byteOffset, space.c.byteOffset];
  const sums = transpose ? space.c : space.sums;
  for (const output of spansOf(outputs, transpose ? width : height)) {
    sums.fill(0, 0, output.count);
    for (const input of spansOf(inputs, transpose ? height : width)) {
      space.b.set(rangeOf(vector, input.first, input.count));
      copyBlock(matrix, transpose ? input : output, transpose ? output : input, space.a);
      if (transpose) space.multiply(b, 0, 1, a, c, 1, input.count, output.count);
      else space.dotRows(a, b, c, output.count, input.count);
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
