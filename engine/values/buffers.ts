// The memory of large values: encodings that borrow it, joining those without a copy, and freeing it early.
import { MessageChannel } from "node:worker_threads";

/**
 * An encoded value: bytes that own their buffer, or else pieces to be joined. Pieces borrow the value's memory, so they
 * must be used before it can change.
 */
export type Encoded = Uint8Array | readonly Uint8Array[];

export const encodedSize = (encoded: Encoded): number =>
  encoded instanceof Uint8Array ? encoded.length : encoded.reduce((total, { length }) => total + length, 0);

export const viewBytes = (view: ArrayBufferView): Uint8Array =>
  new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

/** Buffers over a mapped file. They belong to whoever mapped it, and are neither taken over nor freed here. */
export const mappedBuffers = new WeakSet<ArrayBuffer>();

const isPrivate = (buffer: ArrayBufferLike): buffer is ArrayBuffer =>
  buffer instanceof ArrayBuffer && !mappedBuffers.has(buffer);

/** True if the bytes fill a buffer that is neither shared nor mapped. */
export const ownsBuffer = ({ buffer, length }: Uint8Array): boolean =>
  isPrivate(buffer) && length === buffer.byteLength;

/** True if `target` can take the pieces without any of them being overwritten before it is read. */
function canHold(target: Uint8Array, pieces: readonly Uint8Array[]): boolean {
  let offset = 0;
  for (const piece of pieces) {
    if (piece.buffer === target.buffer && piece.byteOffset !== offset) return false;
    offset += piece.length;
  }
  return offset === target.length && ownsBuffer(target);
}

/**
 * Joins the pieces into bytes that own their buffer. `reusable` is overwritten if they fit it exactly, and pieces that
 * already lie in place there are not copied.
 */
export function joinPieces(encoded: Encoded, reusable?: Uint8Array): Uint8Array {
  if (encoded instanceof Uint8Array) return encoded;
  const bytes =
    reusable && canHold(reusable, encoded)
      ? reusable
      : new Uint8Array(Buffer.allocUnsafeSlow(encodedSize(encoded)).buffer);
  let offset = 0;
  for (const piece of encoded) {
    if (piece.buffer !== bytes.buffer) bytes.set(piece, offset);
    offset += piece.length;
  }
  return bytes;
}

/** Smaller buffers are not worth a call. */
const minDiscardedBytes = 64 * 1024;

// Transferring a buffer to a closed port frees it at once.
const { port1: closedPort } = new MessageChannel();
closedPort.close();

function collectBuffers(value: unknown, buffers: Set<ArrayBuffer>): void {
  if (typeof value !== "object" || value === null) return;
  if (!ArrayBuffer.isView(value)) for (const member of Object.values(value)) collectBuffers(member, buffers);
  else if (isPrivate(value.buffer) && value.buffer.byteLength >= minDiscardedBytes) buffers.add(value.buffer);
}

/**
 * Frees the whole buffer of each typed array in these arrays and objects, so nothing else may still view one. V8 would
 * let dead buffers pile up to about the size of the live ones before it collected them.
 */
export function discard(...values: unknown[]): void {
  const buffers = new Set<ArrayBuffer>();
  collectBuffers(values, buffers);
  if (buffers.size > 0) closedPort.postMessage(undefined, [...buffers]);
}
