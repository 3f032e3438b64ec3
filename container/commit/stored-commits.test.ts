import { expect, test } from "vitest";
import { records } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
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

test("what a job has spilled is restored for it, and not for one that resumes it", async () => {
  const storage = openOutput(scratch());
  const commit = { progress: { supersteps: 4, spill: { spilledBytes: 5, neededMemoryBytes: 9 } } };
  await storage.write(keys.final("a"), records.final.encode({ job: {}, commit }));
  const own = await findLatestCommit(storage, { jobId: "a", resumes: [] }, records.commit.encode(commit));
  const resumed = await findLatestCommit(storage, { jobId: "b", resumes: ["a"] }, Buffer.alloc(0));
  expect(own.commit.progress).toMatchObject(commit.progress);
  expect(resumed.commit.progress).toMatchObject({ supersteps: 4, spill: undefined });
});
