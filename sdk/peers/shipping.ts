import type { Exchange, Parcel } from "../engine/exchange.js";

/** Whatever rides the barrier reaches every container, so a thread may put only this much on it in a superstep. */
const inlineBytes = 16 * 1024;
/** A ticket would be no smaller. */
const alwaysInlineBytes = 48;
const concurrentPulls = 8;

/** Decides which of a thread's values ride the barrier in one superstep, and hands the rest to the data plane. */
export class Shipping {
  private inlineLeft = inlineBytes;
  private count = 0;

  /** @param superstep The one in which the values arrive. */
  constructor(
    readonly exchange: Exchange | undefined,
    /** The thread's ranks, ascending. */
    readonly ranks: ReadonlySet<number>,
    readonly superstep: number,
  ) {}

  /** The caller gives up the bytes. */
  ship(bytes: Uint8Array, how: "offer" | "publish"): Parcel {
    if (!this.exchange || bytes.length <= Math.max(this.inlineLeft, alwaysInlineBytes)) {
      this.inlineLeft -= bytes.length;
      return bytes;
    }
    const [holder] = this.ranks;
    const ticket = { holder: holder!, superstep: this.superstep, name: String(this.count++) };
    this.exchange[how](ticket, bytes);
    return ticket;
  }

  /** The bytes of the parcels, in order. Only a few are on their way at a time. */
  async collect(parcels: readonly Parcel[], how: "take" | "receive"): Promise<Uint8Array[]> {
    const collected = [...parcels];
    const away = parcels.flatMap((parcel, index) => (parcel instanceof Uint8Array ? [] : [{ parcel, index }]));
    // Threads start at different senders, so that no sender has them all at once.
    const [own] = this.ranks;
    const start = away.findIndex(({ parcel }) => parcel.holder >= own!);
    const queue = [...away.splice(Math.max(start, 0)), ...away].values();
    const pull = async (): Promise<void> => {
      for (const { parcel, index } of queue) collected[index] = await this.exchange![how](parcel);
    };
    await Promise.all(Array.from({ length: Math.min(concurrentPulls, parcels.length) }, pull));
    return collected as Uint8Array[];
  }
}
