import type { Arrival } from "./dial.js";
import type { ContainerTiming } from "../../../proto/generated/index.js";
import type { Delivery, Timed } from "./thread/protocol.js";

/** The process's processor time since the last call. */
export function processorClock(): () => number {
  let lastMs = 0;
  return () => {
    const { user, system } = process.cpuUsage();
    return -lastMs + (lastMs = (user + system) / 1000);
  };
}

/** The arrival of a container that has one thread. */
export function arrivalOf({ superstep, parts, reports, lap }: Timed<Delivery>, processorMs: number): Arrival {
  const { computeMs, pulledBytes, partitionMs, partitionRows = [], spans } = lap;
  const own: ContainerTiming = {
    placement: 0,
    arrivedMs: 0,
    computeMs,
    processorMs,
    pulledBytes,
    partitionMs,
    partitionRows,
    spans,
  };
  return { superstep, parts, reports, timings: [own] };
}

/** A view of a socket's bytes would keep all of them in memory, and take them along to another thread. */
export const compact = (bytes: Uint8Array): Uint8Array =>
  bytes.buffer.byteLength > 2 * bytes.length
    ? new Uint8Array(bytes)
    : new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length);

export const deliveryOf = ({ superstep, parts, reports }: Arrival): Delivery => ({
  superstep,
  parts: parts.map(({ first, count, value }) => ({ first, count, value: compact(value) })),
  reports: reports.map(compact),
});
