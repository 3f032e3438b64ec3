import { MessageChannel } from "node:worker_threads";
import type { GraphPeer } from "./graph.js";

/** Smaller buffers are not worth a call. */
const leastBytes = 64 * 1024;

const { port1: nowhere } = new MessageChannel();
nowhere.close();

function collect(value: unknown, buffers: Set<ArrayBuffer>): void {
  if (typeof value !== "object" || value === null) return;
  if (!ArrayBuffer.isView(value)) for (const member of Object.values(value)) collect(member, buffers);
  else if (value.buffer instanceof ArrayBuffer && value.buffer.byteLength >= leastBytes) buffers.add(value.buffer);
}

/**
 * Frees the whole buffer of each typed array in these arrays and objects, so nothing else may view one. V8 would let
 * dead buffers pile up to about the size of the graph before it collected them.
 */
export function discard(...values: unknown[]): void {
  const buffers = new Set<ArrayBuffer>();
  collect(values, buffers);
  if (buffers.size > 0) nowhere.postMessage(undefined, [...buffers]);
}

/** `allToAll` for values that the caller gives up. */
export function handOver<Value>(peer: GraphPeer, values: readonly Value[]): Promise<Value[]> {
  const arrival = peer.allToAll(values);
  discard(values);
  return arrival;
}
