// The SIMD kernel behind `sum`, `min` and `max` of typed arrays.
import { limits } from "../../base/limits.js";
import { viewBytes } from "../values/buffers.js";
import type { TypedArray } from "../values/format.js";
import { Arena } from "./arena.js";

/** The kernel takes an operation and an element type by their index in these lists. */
const operations = ["sum", "min", "max"] as const;
const kinds = [Int8Array, Uint8Array, Int16Array, Uint16Array, Int32Array, Uint32Array, Float32Array, Float64Array];

export type Operation = (typeof operations)[number];

/** The blocks of a small tree stay in the second-level cache between being copied in, combined and copied out. */
const blockBytes = 64 * 1024;
/** One for each level of the deepest tree that the limit on partitions allows, and one more. */
const blockCount = Math.log2(limits.partitions) + 1;

/** Arrays of one type and length, and the order in which to combine them. */
export type ArrayTree = TypedArray | [ArrayTree, ArrayTree];

let scratch: { arena: Arena; blocks: Uint8Array[] } | undefined;

function createScratch(): NonNullable<typeof scratch> {
  const arena = new Arena();
  const { start } = arena.keep({ start: blockCount * blockBytes });
  const { buffer } = arena.words(0, 0);
  const blockAt = (_: unknown, level: number): Uint8Array =>
    new Uint8Array(buffer, start + level * blockBytes, blockBytes);
  return { arena, blocks: Array.from({ length: blockCount }, blockAt) };
}

/**
 * Combines a whole tree into `target`, which may be one of its arrays. It goes a block at a time, so each array is read
 * from memory once. It returns false if there is no kernel for the arrays' type.
 */
export function combineArrays(operation: Operation, tree: ArrayTree, target: TypedArray): boolean {
  const kind = kinds.findIndex((type) => target instanceof type);
  if (kind < 0) return false;
  scratch ??= createScratch();
  const { arena, blocks } = scratch;
  const code = operations.indexOf(operation);

  function evaluate(node: ArrayTree, level: number, offset: number, length: number): void {
    const block = blocks[level]!;
    if (!Array.isArray(node)) return block.set(new Uint8Array(node.buffer, node.byteOffset + offset, length));
    evaluate(node[0], level, offset, length);
    evaluate(node[1], level + 1, offset, length);
    arena.kernels.elementwise(code, kind, block.byteOffset, blocks[level + 1]!.byteOffset, length);
  }

  const result = blocks[0]!;
  const targetBytes = viewBytes(target);
  for (let offset = 0; offset < target.byteLength; offset += blockBytes) {
    const length = Math.min(blockBytes, target.byteLength - offset);
    evaluate(tree, 0, offset, length);
    targetBytes.set(length === blockBytes ? result : result.subarray(0, length), offset);
  }
  return true;
}

/** Combines `b` into `a`, which has the same type and length. It returns false if there is no kernel for that type. */
export const combineElements = (operation: Operation, a: TypedArray, b: TypedArray): boolean =>
  combineArrays(operation, [a, b], a);
