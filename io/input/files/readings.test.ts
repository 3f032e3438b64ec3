import { chmodSync, copyFileSync, linkSync, renameSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { peers, runLocal, sum } from "../../../sdk/index.js";
import { scratch } from "../../../test/support/scratch.js";

const rowsOf = (digit, header = "n") => `${header}\n${`${digit}\n`.repeat(100_000)}`;

function write(path, content) {
  writeFileSync(path, content);
  utimesSync(path, 1_000, 1_000);
  return path;
}

/** Sums a file of ones in two partitions, and calls `between` once the first has loaded. */
async function sumAround(between) {
  const path = write(join(scratch(), "data.csv"), rowsOf(1));
  const job = peers({
    async load(partition) {
      if (partition.index === 1) between(path);
      return (await partition.columns(["n"])).n.reduce(sum);
    },
    run: (peer) => peer.allReduce(peer.data, sum),
  });
  return (await runLocal(job, { inputs: [path], partitions: 2 })).result;
}

test.for([
  ["replaced", (path) => renameSync(write(`${path}.new`, rowsOf(2)), path)],
  ["overwritten", (path) => write(path, rowsOf(2))],
])("a file that is %s between two partitions, with its size and time kept, fails the job", async ([, swap]) => {
  await expect(sumAround(swap)).rejects.toThrow("data.csv has changed since the job was submitted");
});

test.for([
  ["a chmod", (path) => chmodSync(path, 0o400)],
  ["a new link", (path) => linkSync(path, `${path}.link`)],
  [
    "a restored copy",
    (path) => {
      copyFileSync(path, `${path}.copy`);
      utimesSync(`${path}.copy`, 1_000, 1_000);
      renameSync(`${path}.copy`, path);
    },
  ],
])("%s is no change", async ([, touch]) => {
  expect(await sumAround(touch)).toBe(100_000);
});

test("a later job does not get the header that an earlier one found under the same size and time", async () => {
  const path = join(scratch(), "data.csv");
  const job = peers({ load: (partition) => partition.describe(), run: (peer) => peer.data.columns });
  for (const header of ["a", "b"]) {
    expect((await runLocal(job, { inputs: [write(path, rowsOf(1, header))] })).result).toEqual([header]);
  }
});
