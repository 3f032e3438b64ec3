// The messages of barrier_service.proto as a container's threads use them, with each contribution decoded. Their bytes
// need not be Buffers here.
import type { Subtree } from "../../engine/runtime/combine-tree.js";
import type { Report } from "../../engine/runtime/report.js";
import type { ReleaseFlags } from "../../engine/runtime/roles.js";
import { decodeValue } from "../../engine/values/decode.js";
import type { JobReading } from "../../io/input/files/readings.js";
import type * as Proto from "../../proto/generated/index.js";
import { messageType } from "../../proto/schema.js";

export interface Release extends ReleaseFlags {
  readonly superstep: number;
  readonly value: Uint8Array;
}

export interface Arrival {
  readonly superstep: number;
  readonly parts: Subtree<Uint8Array>[];
  readonly reports: Uint8Array[];
  readonly timing: Proto.ContainerTiming;
}

/** All arrivals of one superstep, with the parts in partition order. */
export interface Delivery extends Omit<Arrival, "timing"> {
  readonly timings: { placement: number; arrivedMs: number; timing: Proto.ContainerTiming }[];
}

/**
 * Bytes that came in a message, as a plain array. A small view of a socket's buffer is copied, since it would keep all of
 * that in memory, and take it along to another thread.
 */
export function ownBytes(bytes: Uint8Array): Uint8Array {
  const { buffer, byteOffset, length } = bytes;
  return buffer.byteLength > 2 * length ? new Uint8Array(bytes) : new Uint8Array(buffer, byteOffset, length);
}

const contribution = messageType<Proto.ContributionInit, Proto.Contribution>("Contribution");

export const encodeArrival = (arrival: Arrival): Proto.Arrival => ({
  superstep: arrival.superstep,
  contribution: contribution.serialize(arrival),
});

export function decodeDelivery({ superstep, contributions, placements, arrivedMs }: Proto.Delivery): Delivery {
  const delivery: Delivery = { superstep, parts: [], reports: [], timings: [] };
  contributions.forEach((bytes, at) => {
    const { parts, reports, timing } = contribution.deserialize(bytes);
    for (const { first, count, value } of parts) delivery.parts.push({ first, count, value: ownBytes(value) });
    for (const report of reports) delivery.reports.push(ownBytes(report));
    delivery.timings.push({ placement: placements[at]!, arrivedMs: arrivedMs[at]!, timing: timing! });
  });
  delivery.parts.sort((a, b) => a.first - b.first);
  return delivery;
}

/** When a thread has loaded, it sends the checksums of what it has read along with its partitions' reports. */
export type Reported = Report | { readonly readings: JobReading[] };

const reportedIn = ({ reports }: Delivery): Reported[] => reports.flatMap((list) => decodeValue(list) as Reported[]);

/** In partition order. */
export const reportsOf = (delivery: Delivery): Report[] =>
  delivery.reports.length === 0
    ? []
    : reportedIn(delivery)
        .flatMap((each) => ("readings" in each ? [] : [each]))
        .sort((a, b) => a.partition! - b.partition!);

export const readingsIn = (loaded: Delivery): JobReading[] =>
  reportedIn(loaded).flatMap((each) => ("readings" in each ? each.readings : []));
