import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { limits } from "../../../base/limits.js";
import { uploadLocalFiles } from "../../../client/transfer-files.js";
import { readSubmission } from "../../../cluster/records.js";
import { messageType } from "../../../proto/schema.js";
import { scratch } from "../../../test/support/scratch.js";
import { bundle, onDisk } from "./fixtures.js";
import { uploadsOf } from "./uploads.js";

const received = (name, message) => messageType(name).deserialize(messageType(name).serialize(message));

async function setUp() {
  const data = scratch({ "in.csv": "a\n1\n", "items/k=1/a.csv": "b\n1\n", "items/k=2/a.csv": "b\n2\n" });
  const { storage, lead } = await onDisk();
  const leader = lead();
  const submit = (spec, requestId) => leader.submit(received("SubmitJobRequest", { spec, requestId }));
  const stored = ({ jobId }) => readSubmission(storage, jobId);
  const table = (name, path) => ({ name, value: join(data, path) });
  return { data, leader, submit, stored, table };
}

const shapeOf = ({ tables }) => tables.map(({ name, files }) => [name, files.map(({ folders }) => folders.join())]);

describe("tables", () => {
  test("are pinned by name, also for a job that resumes", async () => {
    const { leader, submit, stored, table } = await setUp();
    const tables = [table("items", "items"), table("other", "in.csv"), table("items", "in.csv")];
    const job = await submit({ bundle, tables });
    expect(shapeOf(await stored(job))).toEqual([
      ["items", ["k=1", "k=2", ""]],
      ["other", [""]],
    ]);
    await leader.jobs.end(await leader.jobs.find(job.jobId), { state: "JOB_STATE_CANCELLED", error: "" });
    const resume = () => leader.resume(received("ResumeJobRequest", { jobId: job.jobId }));
    expect((await stored(await resume())).tables).toEqual((await stored(job)).tables);
    writeFileSync(tables[1].value, "changed");
    await expect(resume()).rejects.toThrow("in.csv has changed");
  });

  test("that the cluster cannot see are uploaded with the columns of their folders, and their uploads kept", async () => {
    const { leader, submit, stored, table } = await setUp();
    const spec = await uploadLocalFiles(
      { bundle, tables: [table("items", "items/*/*.csv")] },
      {
        statPaths: async (paths) => paths.map(() => ({ exists: false })),
        upload: async (chunks) => leader.uploads.store([{ chunk: await buffer(chunks()) }], ""),
      },
    );
    const submission = await stored(await submit(spec));
    expect(shapeOf(submission)).toEqual([["items", ["k=1", "k=2"]]]);
    expect(uploadsOf(submission)).toHaveLength(3);
  });

  test("that have gained a file make a repeated request id differ", async () => {
    const { data, submit, table } = await setUp();
    const spec = { bundle, tables: [table("items", "items")] };
    const { jobId } = await submit(spec, "nightly");
    expect((await submit(spec, "nightly")).jobId).toBe(jobId);
    writeFileSync(join(data, "items/k=2/b.csv"), "b\n3\n");
    await expect(submit(spec, "nightly")).rejects.toThrow("its table items did not hold");
  });

  test("are refused if too large, badly named, or overlapping the output", async () => {
    const { data, submit, table } = await setUp();
    const tables = [table("items", "items")];
    await expect(submit({ bundle, tables: [table("a b", "items")] })).rejects.toThrow("not a valid name for a table");
    await expect(submit({ bundle, tables, output: join(data, "items/out") })).rejects.toThrow("lies within the input");
    await expect(submit({ bundle, tables, output: data, overwrite: true })).rejects.toThrow("holds the input");
    truncateSync(join(data, "items/k=1/a.csv"), limits.tableBytes);
    await expect(submit({ bundle, tables })).rejects.toMatchObject({ code: "too-large" });
  });
});

test("a key needs an input, and neither a key nor a table is for built-ins or commands", async () => {
  const { data, submit, stored, table } = await setUp();
  const inputs = [join(data, "in.csv")];
  expect((await stored(await submit({ bundle, inputs, partitionBy: "a" }))).spec.partitionBy).toBe("a");
  await expect(submit({ bundle, partitionBy: "a" })).rejects.toThrow("--partition-by needs --input.");
  const commands = { groups: [{ name: "a", command: ["true"] }] };
  for (const more of [{ partitionBy: "a" }, { tables: [table("items", "items")] }]) {
    await expect(submit({ builtin: "k-means", inputs, ...more })).rejects.toThrow("k-means does not take");
    await expect(submit({ commands, ...more })).rejects.toThrow("command groups cannot have");
  }
});
