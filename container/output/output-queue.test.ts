import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { SpillFile } from "../../engine/spill/spill-file.js";
import { openNamelessFile } from "../../io/storage/nameless-file.js";
import { scratch } from "../../test/support/scratch.js";
import { OutputQueue } from "./output-queue.js";

const piece = (number) => new Uint8Array(3 * 2 ** 20).fill(number);
const descriptors = () => readdirSync("/dev/fd").length;

test("a burst of pieces waits on disk, and each is stored whole, also after one has failed", async () => {
  const folder = scratch();
  const queue = new OutputQueue(new SpillFile({ open: () => openNamelessFile(folder), name: "", remedy: "" }, ""));
  const before = descriptors();
  let storing = 0;
  let mostStoring = 0;
  async function store(bytes) {
    mostStoring = Math.max(mostStoring, ++storing);
    await new Promise(setImmediate);
    storing--;
    if (bytes[0] === 5) throw new Error("refused");
    return Buffer.compare(bytes, piece(bytes[0])) === 0 ? bytes[0] : "damaged";
  }
  const pieces = Array.from({ length: 12 }, (_, number) => piece(number));
  const stored = pieces.map((bytes) => queue.add(bytes, store).catch(({ message }) => message));
  expect(pieces.filter(({ length }) => length > 0)).toHaveLength(2);
  expect(readdirSync(folder)).toEqual([]);
  expect(await Promise.all(stored)).toEqual([0, 1, 2, 3, 4, "refused", 6, 7, 8, 9, 10, 11]);
  expect(mostStoring).toBeLessThanOrEqual(4);
  expect(descriptors()).toBe(before);
});
