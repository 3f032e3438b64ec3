/** An array of `capacity` elements that starts with the first `used` of `array`. */
export function resized<T extends Float64Array | Float32Array | Uint32Array | Uint8Array>(
  array: T,
  used: number,
  capacity: number,
): T {
  const copy = new (array.constructor as new (length: number) => T)(capacity);
  copy.set(array.subarray(0, used));
  return copy;
}
