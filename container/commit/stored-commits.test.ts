import { expect, test } from "vitest";
import { records } from "../../cluster/records.js";
import { openOutput } from "../../io/storage/open-storage.js";
import { scratch } from "../../test/support/scratch.js";
import { findLatestCommit, listCopies, storeCopy } from "./stored-commits.js";

const commitAt = (supersteps, rank?) => records.commit.encode({ progress: { supersteps }, rank });

async function restoredFrom(storage, znode) {
  return (await findLatestCommit(storage, { jobId: "a", resumes: [] }, znode)).commit.progress.supersteps;
}

test("the copies of a later adoption are kept and restored, though its epochs count from 1 again", async () => {
  const storage = openOutput(scratch({ "work/a/commits/000000000009-000000000050": commitAt(50) }));
  await storeCopy(storage, "a", [1, 4, 98], commitAt(98));
  for (const sequence of [9, 10]) await storeCopy(storage, "a", [2, 1, sequence], commitAt(180 + sequence));
  expect((await listCopies(storage, "a")).map(({ rank }) => rank.join())).toEqual(["2,1,10", "2,1,9"]);
  expect(await restoredFrom(storage, Buffer.alloc(0))).toBe(190);
});

test("the store's commit is restored unless it has rolled back behind a copy", async () => {
  const storage = openOutput(scratch());
  await storeCopy(storage, "a", [1, 2, 7], commitAt(70));
  expect(await restoredFrom(storage, commitAt(80, [1, 2, 8]))).toBe(80);
  expect(await restoredFrom(storage, commitAt(30, [1, 1, 30]))).toBe(70);
});
