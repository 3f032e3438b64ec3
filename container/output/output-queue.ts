// Output on its way to storage. `ctx.write` cannot wait, and in a loop that never awaits nothing is stored until the
// loop ends. So what does not fit a small budget of memory waits on the worker's disk.
import { discard } from "../../engine/values/buffers.js";
import type { StoredBytes } from "../../io/storage/storage.js";

/** Puts bytes on the worker's disk, and returns a function that takes them back. That must be called once. */
export type Spill = (bytes: Uint8Array) => () => Uint8Array;

const maxHeldBytes = 8 * 2 ** 20;
/** How many spilled pieces are stored at once. */
const lanes = 2;

export class OutputQueue {
  private heldBytes = 0;
  private readonly tails: Promise<unknown>[] = Array.from({ length: lanes }, () => Promise.resolve());

  constructor(private readonly spill: Spill) {}

  /** Passes the bytes to `store`, now or later. The caller gives them up. */
  add(bytes: Uint8Array, store: (bytes: Uint8Array) => Promise<StoredBytes>): Promise<StoredBytes> {
    const { length } = bytes;
    const storeAndFree = (own: Uint8Array): Promise<StoredBytes> =>
      store(own).then((stored) => {
        discard(own);
        return stored;
      });
    if (this.heldBytes === 0 || this.heldBytes + length <= maxHeldBytes) {
      this.heldBytes += length;
      return storeAndFree(bytes).finally(() => {
        this.heldBytes -= length;
      });
    }
    const takeBack = this.spill(bytes);
    discard(bytes);
    const stored = this.tails.shift()!.then(() => storeAndFree(takeBack()));
    this.tails.push(stored.catch(() => undefined));
    return stored;
  }
}
