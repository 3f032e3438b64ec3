// The constants of the value encoding that docs/values.md describes. They are a stored format: one may be added, and
// none may change.

export const formatVersion = 1;

export const Tag = {
  undefined: 0,
  null: 1,
  false: 2,
  true: 3,
  integer: 4,
  negativeInteger: 5,
  float: 6,
  bigint: 7,
  negativeBigint: 8,
  string: 9,
  array: 10,
  hole: 11,
  object: 12,
  bareObject: 13,
  map: 14,
  set: 15,
  date: 16,
  typedArray: 17,
  reference: 18,
  timestamp: 19,
  decimal: 20,
} as const;

/** The kinds of `Timestamp`, by their number in the encoding. */
export const timestampKinds = ["date", "local", "utc"] as const;

/** Typed-array data starts at a multiple of this, so that it can be used where it lies. */
const alignmentBytes = 8;

export const maxVarint = 2 ** 32 - 1;
export const maxEncodedBytes = 2 ** 31 - 1;
export const maxDepth = 500;
/** Node's own limit on the size of a Map, which is what tracks shared references. */
export const maxObjects = 2 ** 24;
export const maxArrayLength = 2 ** 26;

export type TypedArray = ArrayBufferView & ArrayLike<number | bigint> & { readonly BYTES_PER_ELEMENT: number };

interface TypedArrayClass {
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): TypedArray;
  readonly BYTES_PER_ELEMENT: number;
  readonly prototype: object;
}

/** The classes by their number in the encoding. Older Node versions lack the last one. */
export const typedArrayClasses: readonly (TypedArrayClass | undefined)[] = [
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
  (globalThis as { Float16Array?: TypedArrayClass }).Float16Array,
];

/** The kind of a Buffer, whose elements are those of a Uint8Array. */
export const bufferKind = 12;

export const classOfKind = (kind: number): TypedArrayClass | undefined =>
  kind === bufferKind ? Uint8Array : typedArrayClasses[kind];

export function viewOfKind(kind: number, buffer: ArrayBufferLike, byteOffset: number, length: number): TypedArray {
  if (kind === bufferKind) return Buffer.from(buffer, byteOffset, length);
  return new typedArrayClasses[kind]!(buffer, byteOffset, length);
}

export function aligned(offset: number): number {
  return Math.ceil(offset / alignmentBytes) * alignmentBytes;
}
