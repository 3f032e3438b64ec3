// Memory for large values, which is allocated, shared and freed with care: a superstep may go through gigabytes of it.
import { setImmediate as nextTurn } from "node:timers/promises";
import { MessageChannel } from "node:worker_threads";

/** The main thread has heartbeats to send, so it copies no more than this at a time. */
const copyBytes = 16 * 2 ** 20;

const ballast = new WeakMap<ArrayBufferLike, Buffer>();
const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * V8 does not count shared memory when it decides to collect garbage, so dead models would pile up. This ties to the
 * buffer one of the same size that does count and, never being touched, takes no memory.
 */
export function countedByGc(bytes: Uint8Array): Uint8Array {
  if (bytes.buffer instanceof SharedArrayBuffer) ballast.set(bytes.buffer, Buffer.allocUnsafeSlow(bytes.length));
  return bytes;
}

/** The largest block that moves glibc's thresholds. */
const maxHintBytes = 31 * 2 ** 20;
let hintedBytes = 2 ** 20;

/**
 * glibc gives free memory back to the kernel once there is twice as much as the largest block it has seen freed. The
 * garbage collector frees several values at once, and their successors would each fault in new pages, which costs more
 * than filling them. So this shows glibc a block of several values, which is never touched.
 */
function keepPagesFor(length: number): void {
  const hintBytes = Math.min(4 * length, maxHintBytes);
  if (hintBytes <= hintedBytes) return;
  hintedBytes = hintBytes;
  free(Buffer.allocUnsafeSlow(hintBytes));
}

/** The caller must write every byte. */
export function allocate(length: number, isShared: boolean): Uint8Array {
  keepPagesFor(length);
  return countedByGc(new Uint8Array(isShared ? new SharedArrayBuffer(length) : Buffer.allocUnsafeSlow(length).buffer));
}

/** What to transfer with these bytes, so that a thread gets them without a copy. */
export const transferOf = (bytes: Uint8Array | undefined): ArrayBuffer[] =>
  bytes?.buffer instanceof ArrayBuffer ? [bytes.buffer] : [];

/** Frees the buffer now, so that the next superstep's reuses its pages. No socket may still be writing from it. */
export const free = (bytes: Uint8Array | undefined): void => nowhere.postMessage(undefined, transferOf(bytes));

/** New bytes, which `write` gets slice by slice. */
export async function fill(
  length: number,
  isShared: boolean,
  write: (slice: Uint8Array, offset: number) => void,
): Promise<Uint8Array> {
  const target = allocate(length, isShared);
  for (let offset = 0; offset < length; offset += copyBytes) {
    if (offset > 0) await nextTurn();
    write(target.subarray(offset, offset + copyBytes), offset);
  }
  return target;
}

export const copy = (bytes: Uint8Array, isShared: boolean): Promise<Uint8Array> =>
  fill(bytes.length, isShared, (slice, offset) => slice.set(bytes.subarray(offset, offset + slice.length)));
