// The matrices that the public kernels take: plain ones, and copies that lie in the kernels' own memory.
import { typeName } from "../../base/type-name.js";
import { viewBytes } from "../values/buffers.js";
import { allocateInMemory, type Region } from "./arena.js";

/** The operands of one call must all be of one of these types, which is also the precision of its arithmetic. */
export type Floats = Float64Array | Float32Array;

/** A dense matrix. It is plain data, so it may be a job's model, a part or a message. */
export interface Matrix<Values extends Floats = Float64Array> {
  readonly rows: number;
  readonly columns: number;
  /** The rows end to end: the entry in row `i` and column `j` is at `i * columns + j`. */
  readonly values: Values;
}

/** What `packMatrix` returns. It is no plain data, so it stays on the thread that made it. */
export class PackedMatrix {
  /** This keeps other objects with rows and columns from passing for one. */
  declare private readonly brand: undefined;

  constructor(
    readonly rows: number,
    readonly columns: number,
  ) {
    Object.freeze(this);
  }
}

/** Where the values of each packed matrix lie, and the name of their array's type. */
export const packedValues = new WeakMap<object, { readonly region: Region; readonly type: string }>();

/** One memory of the kernels has 4 GiB, which must also hold other data. */
const maxPackedBytes = 2 * 2 ** 30;

export function checkShape(name: string, matrix: Matrix<Floats>): void {
  const { rows, columns, values } = Object(matrix) as Matrix<Floats>;
  if (!ArrayBuffer.isView(values)) {
    throw new TypeError(`${name} takes a matrix as { rows, columns, values }, with a typed array of values.`);
  }
  const areCounts = [rows, columns].every((count) => Number.isInteger(count) && count >= 0);
  if (areCounts && rows * columns === values.length) return;
  throw new RangeError(`${name} got a matrix of ${rows} rows and ${columns} columns with ${values.length} values.`);
}

/** Copies a matrix into the kernels' memory, where `matvec` reads it in place. It is for data that lasts, as from `load`. */
export function packMatrix(matrix: Matrix<Floats>): PackedMatrix {
  checkShape("packMatrix", matrix);
  const { rows, columns, values } = matrix;
  const type = typeName(values);
  if (type !== "Float64Array" && type !== "Float32Array") {
    throw new TypeError(`packMatrix takes a Float64Array or a Float32Array of values, not ${type}.`);
  }
  if (values.byteLength > maxPackedBytes) {
    throw new RangeError("packMatrix takes at most 2 GiB of values. Cut the matrix into several.");
  }
  const region = allocateInMemory(values.byteLength);
  region.arena.bytes(region.address, values.byteLength).set(viewBytes(values));
  const packed = new PackedMatrix(rows, columns);
  packedValues.set(packed, { region, type });
  return packed;
}
