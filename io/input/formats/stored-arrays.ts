// The arrays in which Parquet and Arrow give what a column stores: typed ones for numbers without nulls, else plain ones.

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

/** The parts end to end, in a typed array if all are of its kind. */
export function joined(parts: readonly ArrayLike<unknown>[]): ArrayLike<unknown> {
  if (parts.length === 1) return parts[0]!;
  const { constructor } = parts[0]!;
  const kind = parts.every((part) => part.constructor === constructor) ? (constructor as ArrayConstructor) : Array;
  const whole = new kind<unknown>(parts.reduce((sum, { length }) => sum + length, 0));
  let done = 0;
  for (const part of parts) {
    if (ArrayBuffer.isView(whole)) (whole as unknown as Float64Array).set(part as Float64Array, done);
    else for (let at = 0; at < part.length; at++) whole[done + at] = part[at];
    done += part.length;
  }
  return whole;
}
