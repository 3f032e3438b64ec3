// Unpacks Snappy into memory that is reused. Measured numbers hardly compress, so their pages are mostly long literals,
// which this copies whole. The library's decoder copies them byte by byte, which takes twenty times as long.

/** Fills `output`, which has the size of the original. */
export function unsnappy(input: Uint8Array, output: Uint8Array): void {
  const from = new DataView(input.buffer, input.byteOffset, input.length);
  let at = 0;
  // The size comes first, as a varint.
  while (input[at++]! >= 0x80);
  let done = 0;
  while (at < input.length) {
    const tag = input[at++]!;
    const kind = tag & 3;
    let length = (tag >>> 2) + 1;
    if (kind === 0) {
      if (length > 60) {
        const lengthBytes = length - 60;
        length = 1;
        for (let byte = 0; byte < lengthBytes; byte++) length += from.getUint8(at++) * 2 ** (8 * byte);
      }
      if (at + length > input.length || done + length > output.length) break;
      output.set(input.subarray(at, at + length), done);
      at += length;
    } else {
      let distance: number;
      if (kind === 1) {
        length = ((tag >>> 2) & 7) + 4;
        distance = ((tag >>> 5) << 8) | from.getUint8(at);
      } else distance = kind === 2 ? from.getUint16(at, true) : from.getUint32(at, true);
      at += kind === 3 ? 4 : kind;
      if (distance === 0 || distance > done || done + length > output.length) break;
      for (let to = done; to < done + length; to++) output[to] = output[to - distance]!;
    }
    done += length;
  }
  if (at !== input.length || done !== output.length) throw new Error("a page's Snappy data is damaged");
}
