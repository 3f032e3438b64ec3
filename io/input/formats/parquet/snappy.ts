// Unpacks Snappy into memory that is reused, where the library's decoder would leave a dead buffer for each page.
// Measured numbers hardly compress, so their pages are mostly long literals, which this copies whole. The library copies
// them byte by byte, which takes twenty times as long.

/** Below this length, a loop copies faster than a call of `set`. */
const minSetBytes = 64;

/** Fills `output`, which has the size of the original. */
export function unsnappy(input: Uint8Array, output: Uint8Array): void {
  const from = new DataView(input.buffer, input.byteOffset, input.length);
  const to = new DataView(output.buffer, output.byteOffset, output.length);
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
      // Copying four bytes at a time may write past the end, where later bytes will go.
      if (length < minSetBytes && at + length + 3 <= input.length && done + length + 3 <= output.length) {
        for (let byte = 0; byte < length; byte += 4) to.setInt32(done + byte, from.getInt32(at + byte, true), true);
      } else output.set(input.subarray(at, at + length), done);
      at += length;
    } else {
      let distance: number;
      if (kind === 1) {
        length = ((tag >>> 2) & 7) + 4;
        distance = ((tag >>> 5) << 8) | from.getUint8(at);
      } else distance = kind === 2 ? from.getUint16(at, true) : from.getUint32(at, true);
      at += kind === 3 ? 4 : kind;
      if (distance === 0 || distance > done || done + length > output.length) break;
      const end = done + length;
      if (distance >= 4 && end + 3 <= output.length) {
        for (let byte = done; byte < end; byte += 4) to.setInt32(byte, to.getInt32(byte - distance, true), true);
      } else for (let byte = done; byte < end; byte++) output[byte] = output[byte - distance]!;
    }
    done += length;
  }
  if (at !== input.length || done !== output.length) throw new Error("a page's Snappy data is damaged");
}
