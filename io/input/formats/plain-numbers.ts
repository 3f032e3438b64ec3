// Turns the typed arrays in which Parquet and Arrow store numbers into doubles.

/** Each integer as its low and its high half, which are far quicker to read than a bigint. */
export const wordsOf = ({ buffer, byteOffset, length }: BigInt64Array): Int32Array =>
  new Int32Array(buffer, byteOffset, 2 * length);

/** The nearest double. */
export const int64At = (words: Int32Array, index: number): number =>
  words[2 * index + 1]! * 2 ** 32 + (words[2 * index]! >>> 0);

/** True for a typed array that `copyNumbers` takes. */
export const arePlainNumbers = (stored: ArrayLike<unknown>): boolean =>
  ArrayBuffer.isView(stored) && !(stored instanceof BigUint64Array);

export function copyNumbers(stored: ArrayLike<unknown>, target: Float64Array): void {
  if (!(stored instanceof BigInt64Array)) return target.set(stored as ArrayLike<number>);
  const words = wordsOf(stored);
  for (let at = 0; at < stored.length; at++) target[at] = int64At(words, at);
}
