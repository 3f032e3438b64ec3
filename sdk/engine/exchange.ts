import { joined, sizeOf, type Encoded } from "../values/pieces.js";

/** A value of at least this size, encoded, does not ride the barrier. */
export const largeValueBytes = 64 * 1024;

/** The holder that stands for the master. Any other is the number of a partition. */
export const masterHolder = -1;

/** Names encoded bytes that lie in a container, or soon will. */
export interface Ticket {
  readonly holder: number;
  /** The superstep in which they are pulled. They are dropped when the next one starts. */
  readonly superstep: number;
  /** Unique for the holder and the superstep. */
  readonly name: string;
  /** How the holder makes them, if they are the result of combining others. */
  readonly recipe?: Recipe;
}

/** An encoded value, or where to get it. */
export type Parcel = Uint8Array | Ticket;

/** A part of the combining tree: a value, or the two to combine. */
export type Recipe = Parcel | [Recipe, Recipe];

/** A thread's way to the data plane of one epoch. A pull waits until its bytes have been put up. */
export interface Exchange {
  /**
   * True if a pull is only a copy within one machine, where the same release can also be received more than once. A
   * job's containers may differ on this.
   */
  readonly isNear?: boolean;
  /** Equal for holders in one container. */
  homeOf(holder: number): number;
  /** Puts bytes up for one `take`. The caller gives up their whole buffer, unless they come in pieces. */
  offer(ticket: Ticket, bytes: Encoded): void;
  /** The bytes are the caller's own. */
  take(ticket: Ticket): Promise<Uint8Array>;
  /** As `offer`, for any number of `receive` calls. */
  publish(ticket: Ticket, bytes: Encoded): void;
  /** Pulls along a tree of containers. The bytes are the caller's own, unless their buffer is a shared one. */
  receive(ticket: Ticket): Promise<Uint8Array>;
}

/** No encoded value is empty, so on the barrier this stands for one that stayed with its holder. */
const heldBack = new Uint8Array(0);

const partName = "part";
const releaseName = "release";

/** Only the master takes a part that lies in its own container. */
export const isPart = ({ name }: Ticket): boolean => name === partName;

const partTicket = (superstep: number, first: number): Ticket => ({ holder: first, superstep, name: partName });

/** What to bring to the barrier for the part that starts at partition `first`. */
export function handInPart(
  exchange: Exchange | undefined,
  superstep: number,
  first: number,
  bytes: Encoded,
): Uint8Array {
  if (!exchange || sizeOf(bytes) < largeValueBytes) return joined(bytes);
  exchange.offer(partTicket(superstep, first), bytes);
  return heldBack;
}

/** The other end of `handInPart`. */
export const parcelOfPart = (superstep: number, first: number, value: Uint8Array): Parcel =>
  value.length > 0 ? value : partTicket(superstep, first);

export const releaseTicket = (superstep: number): Ticket => ({ holder: masterHolder, superstep, name: releaseName });

export const isRelease = ({ holder, name }: Ticket): boolean => holder === masterHolder && name === releaseName;

/** What the master gives the barrier to start `superstep` with. */
export function handOutRelease(exchange: Exchange | undefined, superstep: number, bytes: Encoded): Uint8Array {
  if (!exchange || sizeOf(bytes) < largeValueBytes) return joined(bytes);
  exchange.publish(releaseTicket(superstep), bytes);
  return heldBack;
}

export const takeParcel = async (exchange: Exchange | undefined, parcel: Parcel): Promise<Uint8Array> =>
  parcel instanceof Uint8Array ? parcel : exchange!.take(parcel);
