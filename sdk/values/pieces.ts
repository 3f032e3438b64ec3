/**
 * An encoded value: bytes that own their buffer, or else pieces to be joined. Pieces borrow the value's memory, so they
 * must be used before it can change.
 */
export type Encoded = Uint8Array | readonly Uint8Array[];

export const sizeOf = (encoded: Encoded): number =>
  encoded instanceof Uint8Array ? encoded.length : encoded.reduce((total, { length }) => total + length, 0);

/** True if the bytes fill a buffer that is not a shared one. */
export const ownsBuffer = ({ buffer, length }: Uint8Array): boolean =>
  buffer instanceof ArrayBuffer && length === buffer.byteLength;

/** True if `target` can take the pieces without any of them being overwritten before it is read. */
function canHold(target: Uint8Array, pieces: readonly Uint8Array[]): boolean {
  let offset = 0;
  for (const piece of pieces) {
    if (piece.buffer === target.buffer && piece.byteOffset !== offset) return false;
    offset += piece.length;
  }
  return offset === target.length && ownsBuffer(target);
}

/** Bytes that own their buffer. They overwrite `spare` if they fit it, and pieces already in place there are not copied. */
export function joined(encoded: Encoded, spare?: Uint8Array): Uint8Array {
  if (encoded instanceof Uint8Array) return encoded;
  const bytes =
    spare && canHold(spare, encoded) ? spare : new Uint8Array(Buffer.allocUnsafeSlow(sizeOf(encoded)).buffer);
  let offset = 0;
  for (const piece of encoded) {
    if (piece.buffer !== bytes.buffer) bytes.set(piece, offset);
    offset += piece.length;
  }
  return bytes;
}
