// Output on its way to storage. `ctx.write` cannot wait, and in a loop that never awaits nothing is stored until the
// loop ends. So what does not fit a small budget of memory waits on the worker's disk.
import type { SpillFile } from "../../engine/spill/spill-file.js";
import { discard } from "../../engine/values/buffers.js";
import type { StoredBytes } from "../../io/storage/storage.js";

const maxHeldBytes = 8 * 2 ** 20;
/** How many spilled pieces are stored at once. */
const lanes = 2;

export class OutputQueue {
  private heldBytes = 0;
  private readonly tails: Promise<unknown>[] = Array.from({ length: lanes }, () => Promise.resolve());

  constructor(private readonly file: SpillFile) {}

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
    const position = this.file.add(bytes);
    discard(bytes);
    const stored = this.tails.shift()!.then(async () => storeAndFree(await this.takeBack(position, length)));
    this.tails.push(stored.catch(() => undefined));
    return stored;
  }

  private async takeBack(position: number, length: number): Promise<Uint8Array> {
    const bytes = new Uint8Array(length);
    await this.file.read(bytes, position).finally(() => this.file.remove(position, length));
    return bytes;
  }
}
