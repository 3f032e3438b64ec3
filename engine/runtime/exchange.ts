// The engine's view of the data plane. A small value travels inline in the barrier's messages. A large one stays in the
// container that made it, and whoever needs it pulls it by reference.
import { encodedSize, joinPieces, type Encoded } from "../values/buffers.js";

/** An encoded value of at least this size never travels through the barrier. */
export const largeValueBytes = 64 * 1024;

/** Bytes that one superstep's models, or its parts, may add to the barrier's messages, over all containers. */
const inlineBudgetBytes = 128 * 1024;
/** A pull's own messages would take about as much. */
const alwaysInlineBytes = 512;

/** An `Exchange.largeBytes` that keeps what rides the barrier from growing with the containers. */
export const largeBytesAmong = (containers: number): number =>
  Math.max(alwaysInlineBytes, Math.min(largeValueBytes, inlineBudgetBytes / containers));

/** The `producer` of the master's values. Any other producer is the number of a partition. */
export const masterProducer = -1;

/** A reference to encoded bytes that a container holds, or soon will. */
export interface ValueRef {
  readonly producer: number;
  /** The superstep in which the bytes are pulled. They are dropped when the next one starts. */
  readonly superstep: number;
  /** The name is unique for one producer and superstep. */
  readonly name: string;
  /** How the producer computes the bytes, if they are the result of combining other values. */
  readonly plan?: ReductionPlan;
  /** What `Exchange.share` gave for the bytes. */
  readonly location?: Uint8Array;
}

/** An encoded value, or where to get it. */
export type InlineOrRef = Uint8Array | ValueRef;

/** A node of the combine tree: a value, or two nodes to combine. */
export type ReductionPlan = InlineOrRef | [ReductionPlan, ReductionPlan];

/** A thread's access to the data plane of one epoch. A pull waits until its bytes have been offered or published. */
export interface Exchange {
  /**
   * True if a pull is only a copy within one machine. The same release can then also be received more than once. The
   * containers of one job may differ in this.
   */
  readonly isNear?: boolean;
  /**
   * The size from which a release, or a part that is combined on its way, does not ride the barrier.
   * @default largeValueBytes
   */
  readonly largeBytes?: number;
  /** Identifies the container of a producer. */
  containerOf(producer: number): number;
  /** Makes bytes available for one `take`. The caller gives up their whole buffer, unless they come in pieces. */
  offer(ref: ValueRef, bytes: Encoded): void;
  /** Pulls offered bytes, which the caller then owns. */
  take(ref: ValueRef): Promise<Uint8Array>;
  /** Like `offer`, but for any number of `receive` calls. */
  publish(ref: ValueRef, bytes: Encoded): void;
  /** Pulls published bytes along a tree of containers. The caller owns them, unless their buffer is a shared one. */
  receive(ref: ValueRef): Promise<Uint8Array>;
  /**
   * In place of `offer` or `publish`: copies bytes to where the other containers can read them in `superstep` without
   * asking, and returns that location for their references. Undefined if it cannot, or they are too few to gain by it.
   */
  share?(superstep: number, bytes: Encoded): Uint8Array | undefined;
  /**
   * In place of `take`: the bytes where they lie, if they can be had so. The caller may change them, but they last only
   * for this superstep, so a job's own code must never see them.
   */
  borrow?(ref: ValueRef): Uint8Array | undefined;
}

/**
 * A barrier message stands for a value that stayed with its producer by no bytes at all, or by a 0 and the value's
 * location. An encoded value begins with its format's version, which is never 0.
 */
const onDataPlane = new Uint8Array(0);

export const isInline = (carried: Uint8Array): boolean => carried.length > 0 && carried[0] !== 0;

function standInFor(location: Uint8Array): Uint8Array {
  const carried = new Uint8Array(1 + location.length);
  carried.set(location, 1);
  return carried;
}

const locationIn = (carried: Uint8Array | undefined): Uint8Array | undefined =>
  carried && carried.length > 1 ? carried.subarray(1) : undefined;

const partName = "part";
const releaseName = "release";

/** True for a reference to a partition's part. Within the master's container, only the master takes these. */
export const isPart = ({ name }: ValueRef): boolean => name === partName;

const partRef = (superstep: number, first: number, location?: Uint8Array): ValueRef => ({
  producer: first,
  superstep,
  name: partName,
  location,
});

/** Returns what the arrival carries for the part that starts at partition `first`. A large part stays here. */
export function sendPart(
  exchange: Exchange | undefined,
  superstep: number,
  first: number,
  bytes: Encoded,
  largeBytes = largeValueBytes,
): Uint8Array {
  const location = exchange?.share?.(superstep, bytes);
  if (location) return standInFor(location);
  if (!exchange || encodedSize(bytes) < largeBytes) return joinPieces(bytes);
  exchange.offer(partRef(superstep, first), bytes);
  return onDataPlane;
}

/** Interprets what `sendPart` returned: the part itself, or a reference to it. */
export const partOrRef = (superstep: number, first: number, carried: Uint8Array): InlineOrRef =>
  isInline(carried) ? carried : partRef(superstep, first, locationIn(carried));

/** `carried` is what `sendRelease` returned. */
export const releaseRef = (superstep: number, carried?: Uint8Array): ValueRef => ({
  producer: masterProducer,
  superstep,
  name: releaseName,
  location: locationIn(carried),
});

export const isRelease = ({ producer, name }: ValueRef): boolean => producer === masterProducer && name === releaseName;

/** Returns what the barrier's release of `superstep` carries. A large value stays here. */
export function sendRelease(exchange: Exchange | undefined, superstep: number, bytes: Encoded): Uint8Array {
  const location = exchange?.share?.(superstep, bytes);
  if (location) return standInFor(location);
  if (!exchange || encodedSize(bytes) < (exchange.largeBytes ?? largeValueBytes)) return joinPieces(bytes);
  exchange.publish(releaseRef(superstep), bytes);
  return onDataPlane;
}

export const takeBytes = async (exchange: Exchange | undefined, value: InlineOrRef): Promise<Uint8Array> =>
  value instanceof Uint8Array ? value : exchange!.take(value);
