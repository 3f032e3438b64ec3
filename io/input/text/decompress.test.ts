import zlib from "node:zlib";
import { Decompress } from "fzstd";
import { expect, test, vi } from "vitest";
import { decompressorFor } from "./decompress.js";

const MiB = 2 ** 20;

async function* once(bytes) {
  yield bytes;
}

const decompressed = (bytes) => decompressorFor(bytes.subarray(0, 4))(once(bytes));

test("gzip that compresses a thousandfold is decompressed little ahead of its reader", async () => {
  const bytes = zlib.gzipSync(Buffer.alloc(32 * MiB));
  let made = 0;
  const { push } = zlib.Gunzip.prototype;
  const pushing = vi.spyOn(zlib.Gunzip.prototype, "push").mockImplementation(function (chunk) {
    made += chunk?.length ?? 0;
    return push.call(this, chunk);
  });
  let taken = 0;
  for await (const chunk of decompressed(bytes)) {
    expect(made - taken).toBeLessThanOrEqual(MiB);
    taken += chunk.length;
  }
  pushing.mockRestore();
  expect([made, taken]).toEqual([32 * MiB, 32 * MiB]);
});

test("zstd's decoder does not keep the blocks that it has decoded", async () => {
  // A frame with a window of 1 KiB, raw blocks of "abc" and repeats of "z" by turns, and an empty last block.
  const bytes = Buffer.from(`28b52ffd0000${"1800006162632200007a".repeat(500)}010000`, "hex");
  const pushing = vi.spyOn(Decompress.prototype, "push");
  let text = "";
  for await (const chunk of decompressed(bytes)) {
    text += chunk;
    const piecesKept = Object.values(pushing.mock.contexts[0]).find(Array.isArray);
    expect(piecesKept.length).toBeLessThan(10);
  }
  pushing.mockRestore();
  expect(text).toBe("abczzzz".repeat(500));
});
