import type { Ticket } from "../../../../sdk/engine/exchange.js";
import { LockstepError } from "../../../../sdk/errors.js";
import { childScope, Notifier } from "../../../common/scope.js";
import { allocate, free } from "./memory.js";

export const gone = (): LockstepError => new LockstepError("not-found", "The value is no longer held.");

/** One value's bytes. They may be asked for before they exist, and passed on while they are still arriving. */
export class Item {
  bytes: Uint8Array | undefined;
  /** How many of `bytes` are there. */
  filled = 0;
  /** True once someone has been set to make or fetch it. */
  isOrdered = false;
  /** A copy that this container's threads share. */
  shared: Promise<Uint8Array> | undefined;
  private readonly changes = new Notifier();
  private readonly scope = childScope();
  private users = 0;

  constructor(readonly superstep: number) {}

  /** Aborts when it is dropped. */
  get signal(): AbortSignal {
    return this.scope.signal;
  }

  get isWhole(): boolean {
    return this.filled === this.bytes?.length;
  }

  put(bytes: Uint8Array): void {
    if (this.signal.aborted) return free(bytes);
    this.bytes = bytes;
    this.grow(bytes.length);
  }

  /** Makes room for bytes that are about to arrive. */
  expect(size: number, isShared: boolean): void {
    this.bytes ??= allocate(size, isShared);
  }

  grow(byteLength: number): void {
    this.filled += byteLength;
    this.changes.notify();
  }

  /** Resolves once more than `offset` bytes are there. */
  async past(offset: number): Promise<void> {
    while (this.filled <= offset) {
      if (this.signal.aborted) throw gone();
      await this.changes.changed(this.signal);
    }
  }

  async whole(): Promise<Uint8Array> {
    while (!this.isWhole) await this.past(this.filled);
    return this.bytes!;
  }

  /** The bytes, which the shelf gives up. */
  async takeAway(): Promise<Uint8Array> {
    const bytes = await this.use(() => this.whole().then((whole) => ((this.bytes = undefined), whole)));
    this.drop();
    return bytes;
  }

  /** Keeps the bytes in memory for as long as `action` runs, also if the item is dropped. */
  async use<Value>(action: () => Promise<Value>): Promise<Value> {
    if (this.signal.aborted) throw gone();
    this.users++;
    try {
      return await action();
    } finally {
      if (--this.users === 0 && this.signal.aborted) this.drop();
    }
  }

  drop(): void {
    this.scope.abort();
    if (this.users > 0) return;
    // A socket may yet read into bytes that are not whole.
    if (this.isWhole) free(this.bytes);
    this.bytes = this.shared = undefined;
  }
}

/** The values that a container holds or awaits in one epoch. */
export class Shelf {
  private readonly items = new Map<string, Item>();
  private superstep = -1;

  /** An item of an earlier superstep comes dropped. */
  itemOf({ holder, superstep, name }: Ticket): Item {
    const key = `${holder} ${superstep} ${name}`;
    const item = this.items.get(key) ?? new Item(superstep);
    if (superstep < this.superstep) item.drop();
    else this.items.set(key, item);
    return item;
  }

  /** Drops what belongs to earlier supersteps. */
  advance(superstep: number): void {
    this.superstep = Math.max(this.superstep, superstep);
    for (const [key, item] of this.items) {
      if (item.superstep >= superstep) continue;
      this.items.delete(key);
      item.drop();
    }
  }
}
