// The SIMD kernel behind `sum`, `min` and `max` of typed arrays.
import type { TypedArray } from "../values/format.js";
import { Arena } from "./arena.js";

/** The kernel takes an operation and an element type by their index in these lists. */
const operations = ["sum", "min", "max"] as const;
const kinds = [Int8Array, Uint8Array, Int16Array, Uint16Array, Int32Array, Uint32Array, Float32Array, Float64Array];

export type Operation = (typeof operations)[number];

/** Both blocks stay in the first-level cache between being copied in, combined and copied out. */
const blockBytes = 16 * 1024;

let scratch: { arena: Arena; left: Uint8Array; right: Uint8Array } | undefined;

function createScratch(): NonNullable<typeof scratch> {
  const arena = new Arena();
  const { left, right } = arena.keep({ left: blockBytes, right: blockBytes });
  const { buffer } = arena.words(0, 0);
  return { arena, left: new Uint8Array(buffer, left, blockBytes), right: new Uint8Array(buffer, right, blockBytes) };
}

/** Combines `b` into `a`, which has the same type and length. It returns false if there is no kernel for that type. */
export function combineElements(operation: Operation, a: TypedArray, b: TypedArray): boolean {
  const kind = kinds.findIndex((type) => a instanceof type);
  if (kind < 0) return false;
  scratch ??= createScratch();
  const { arena, left, right } = scratch;
  const code = operations.indexOf(operation);
  for (let offset = 0; offset < a.byteLength; offset += blockBytes) {
    const length = Math.min(blockBytes, a.byteLength - offset);
    const block = new Uint8Array(a.buffer, a.byteOffset + offset, length);
    left.set(block);
    right.set(new Uint8Array(b.buffer, b.byteOffset + offset, length));
    arena.kernels.elementwise(code, kind, left.byteOffset, right.byteOffset, length);
    block.set(length === blockBytes ? left : left.subarray(0, length));
  }
  return true;
}
