// The engine's view of the data plane. A small value travels inline in the barrier's messages. A large one stays in the
// container that made it, and whoever needs it pulls it by reference.
import { encodedSize, joinPieces, type Encoded } from "../values/buffers.js";

/** An encoded value of at least this size travels over the data plane, and not through the barrier. */
export const largeValueBytes = 64 * 1024;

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
}

/** Stands in a barrier message for a value that stayed with its producer. No encoded value is empty. */
const onDataPlane = new Uint8Array(0);

const partName = "part";
const releaseName = "release";

/** True for a reference to a partition's part. Within the master's container, only the master takes these. */
export const isPart = ({ name }: ValueRef): boolean => name === partName;

const partRef = (superstep: number, first: number): ValueRef => ({ producer: first, superstep, name: partName });

/** Returns what the arrival carries for the part that starts at partition `first`. A large part is offered instead. */
export function sendPart(exchange: Exchange | undefined, superstep: number, first: number, bytes: Encoded): Uint8Array {
  if (!exchange || encodedSize(bytes) < largeValueBytes) return joinPieces(bytes);
  exchange.offer(partRef(superstep, first), bytes);
  return onDataPlane;
}

/** Interprets what `sendPart` returned: the part itself, or a reference to it. */
export const partOrRef = (superstep: number, first: number, value: Uint8Array): InlineOrRef =>
  value.length > 0 ? value : partRef(superstep, first);

export const releaseRef = (superstep: number): ValueRef => ({ producer: masterProducer, superstep, name: releaseName });

export const isRelease = ({ producer, name }: ValueRef): boolean => producer === masterProducer && name === releaseName;

/** Returns what the barrier's release of `superstep` carries. A large value is published instead. */
export function sendRelease(exchange: Exchange | undefined, superstep: number, bytes: Encoded): Uint8Array {
  if (!exchange || encodedSize(bytes) < largeValueBytes) return joinPieces(bytes);
  exchange.publish(releaseRef(superstep), bytes);
  return onDataPlane;
}

export const takeBytes = async (exchange: Exchange | undefined, value: InlineOrRef): Promise<Uint8Array> =>
  value instanceof Uint8Array ? value : exchange!.take(value);
