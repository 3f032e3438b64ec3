// How a reader of many columns side by side reads its file. A request to S3 takes tens of milliseconds whatever its
// size, so those are larger, and several are under way at once.
import { isS3Url } from "../../storage/location.js";
import type { PinnedFile } from "./pinned-file.js";

export interface ReadLimits {
  /** How much is read ahead of the decoding, for all columns together. */
  readonly bufferBytes: number;
  readonly readsAtOnce: number;
}

export const readLimitsOf = ({ path }: PinnedFile): ReadLimits =>
  isS3Url(path) ? { bufferBytes: 16 * 2 ** 20, readsAtOnce: 8 } : { bufferBytes: 8 * 2 ** 20, readsAtOnce: 1 };

/** Maps items, `atOnce` at a time. If some fail, it throws the error of the first, once no call is under way. */
export async function mapAtOnce<Item, Result>(
  items: readonly Item[],
  atOnce: number,
  map: (item: Item, index: number) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const errors = new Map<number, unknown>();
  let next = 0;
  async function work(): Promise<void> {
    while (next < items.length && errors.size === 0) {
      const index = next++;
      try {
        results[index] = await map(items[index]!, index);
      } catch (error) {
        errors.set(index, error);
      }
    }
  }
  await Promise.all(Array.from({ length: atOnce }, work));
  if (errors.size > 0) throw errors.get(Math.min(...errors.keys()));
  return results;
}
