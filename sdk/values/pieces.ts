/**
 * An encoded value: bytes that own their buffer, or else pieces to be joined. Pieces borrow the value's memory, so they
 * must be used before it can change.
 */
export type Encoded = Uint8Array | readonly Uint8Array[];

export const sizeOf = (encoded: Encoded): number =>
  encoded instanceof Uint8Array ? encoded.length : encoded.reduce((total, { length }) => total + length, 0);

/** Bytes that own their buffer. */
export function joined(encoded: Encoded): Uint8Array {
  if (encoded instanceof Uint8Array) return encoded;
  const bytes = new Uint8Array(Buffer.allocUnsafeSlow(sizeOf(encoded)).buffer);
  encoded.reduce((offset, piece) => (bytes.set(piece, offset), offset + piece.length), 0);
  return bytes;
}
