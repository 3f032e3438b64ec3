import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { mapFiles } from "./listing.js";

const numbers = Array.from({ length: 100 }, (_, index) => index);

test("mapFiles keeps the order of the files, and a slow one does not hold up the others", async () => {
  let finishFirst;
  const first = new Promise((resolve) => {
    finishFirst = resolve;
  });
  const values = await mapFiles(numbers, async (file) => {
    if (file === 0) await first;
    if (file === 99) finishFirst();
    return 2 * file;
  });
  expect(values).toEqual(numbers.map((file) => 2 * file));
});

test("mapFiles stops after a failure, waits for the files under way, and names the earliest that failed", async () => {
  let started = 0;
  let running = 0;
  const mapping = mapFiles(numbers, async (file) => {
    started++;
    if (file === 5) throw new Error("file 5");
    running++;
    await nextTurn();
    running--;
    if (file === 2) throw new Error("file 2");
  });
  await expect(mapping).rejects.toThrow("file 2");
  expect(running).toBe(0);
  expect(started).toBeLessThan(32);
});
