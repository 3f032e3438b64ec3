import { expect, test } from "vitest";
import { records } from "../../cluster/records.js";
import { openOutput } from "../../io/storage/open-storage.js";
import { storeBytes } from "../../io/storage/storage.js";
import { scratch } from "../../test/support/scratch.js";
import { OutputList } from "./output-list.js";

test("a map job's pieces are put in the order of their rows, also when they do not fit in memory together", async () => {
  const storage = openOutput(scratch());
  const lineOf = (row) => `${String(row).padEnd(20_000)}\n`;
  const rows = Array.from({ length: 4_000 }, (_, at) => (at * 1_237) % 4_000);
  let previous;
  for (let first = 0; first < rows.length; first += 100) {
    const pieces = rows.slice(first, first + 100).flatMap((row) => [
      { partition: 0, row, inline: Buffer.from(lineOf(row)) },
      { name: "failures.jsonl", row, inline: Buffer.from(`${row} `) },
    ]);
    previous = await storeBytes(storage, String(first), records.segment.encode({ previous, pieces }));
  }
  const numbers = {};
  for await (const { name, chunks } of (await OutputList.read(storage, previous, "jsonl")).files()) {
    numbers[name] = [];
    for await (const chunk of chunks) numbers[name].push(Number(chunk.toString()));
  }
  const ascending = rows.toSorted((a, b) => a - b);
  expect(numbers).toEqual({ "failures.jsonl": ascending, "part-00000.jsonl": ascending });
});
