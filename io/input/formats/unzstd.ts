// Decompresses zstd of a known size into memory that is reused, for the pages of Parquet and the buffers of Arrow.
import { decompress } from "fzstd";

/** Fills `output`, which has the size of the original. */
export function unzstd(input: Uint8Array, output: Uint8Array): void {
  // The library compares its target with a number, which without `valueOf` would spell out all its bytes.
  const target = Object.assign(output.fill(0).subarray(), { valueOf: () => 0 });
  if (decompress(input, target) === target) return;
  // It fills a target only from a single frame, which is what writers make.
  const joined = decompress(input);
  if (joined.length !== output.length) throw new Error("its zstd data is damaged");
  output.set(joined);
}
