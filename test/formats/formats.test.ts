// What each release has stored must open, whole, in this one. record.ts made the folders.
import { cpSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { records } from "../../cluster/records.js";
import { loadModel } from "../../dist/index.js";
import { sha256 } from "../../io/storage/storage.js";
import { messageType } from "../../proto/schema.js";
import { scratch } from "../support/scratch.js";
import { startLocalCluster } from "./local-cluster.js";
import { releases, storedBy } from "./releases.js";

/** A job names its files by where they were. This points it at their copies in `folder`. */
function movePaths(folder, jobId) {
  const path = join(folder, "data/storage/jobs", jobId, "submission");
  const submission = records.submission.decode(readFileSync(path));
  for (const input of submission.inputs) {
    input.path = join(folder, "edges.txt");
    input.version = String(statSync(input.path, { bigint: true }).mtimeNs);
  }
  submission.spec.paramsJson = submission.spec.paramsJson.replace(
    /"folder":"[^"]*"/,
    `"folder":${JSON.stringify(folder)}`,
  );
  writeFileSync(path, records.submission.encode(submission));
}

describe.for(releases)("the formats of %s", (release) => {
  const stored = (name) => storedBy(release, name);
  const expected = JSON.parse(readFileSync(stored("expected.json"), "utf8"));

  test("a cluster's jobs are there, and those that were running or stopped go on from their commits", async () => {
    const folder = scratch();
    cpSync(stored(""), folder, { recursive: true });
    for (const { jobId } of [...expected.stopped, ...expected.running]) movePaths(folder, jobId);
    const { client, kill } = await startLocalCluster(join(folder, "data"));
    onTestFinished(kill);

    for (const final of expected.ended) {
      expect(await client.wait(final.jobId)).toMatchObject({ ...final, pageUrl: expect.any(String) });
      expect((await client.explain(final.jobId)).totalMs).toBeGreaterThan(0);
    }
    const withoutOutput = client.download(expected.ended[0].jobId, join(folder, "out"), { overwrite: true });
    // 0.1.0 kept no output without --output.
    expect(await withoutOutput.catch(({ code }) => code)).toBe(release === "0.1.0" ? "conflict" : undefined);
    const lines = [];
    for await (const { message } of client.logs(expected.ended.at(-1).jobId)) lines.push(message);
    expect(lines).toContain("Hello.");

    const resumed = [];
    for (const { jobId, like, options = { maxSupersteps: 10_000 } } of expected.stopped) {
      resumed.push({ like, jobId: (await client.resume(jobId, options)).jobId });
    }
    for (const { jobId, like } of [...expected.running, ...resumed]) {
      const { name, state, supersteps, rows, output, result, counters } = expected.ended.find(
        (final) => final.jobId === like,
      );
      // Another Node or processor may round otherwise.
      const roughly = (value) =>
        JSON.stringify(value, (_, each) => (typeof each === "number" ? each.toPrecision(9) : each));
      const final = await client.wait(jobId);
      // The supersteps of a map job depend on timing.
      expect(final).toMatchObject(rows ? { state, rows, output } : { state, supersteps });
      // The result of pagerank has gained a field since 0.1.0.
      const resultNow = name === "pagerank" ? { ...result, weighted: false } : result;
      expect(roughly([final.result, final.counters])).toBe(roughly([resultNow, counters]));
      const profile = records.profile.decode(readFileSync(join(folder, "data/storage/jobs", jobId, "profile")));
      expect(profile.timeline.at(-1).firstSuperstep).toBeGreaterThan(0);
    }
    expect(readFileSync(join(folder, "journal"), "utf8")).not.toContain('"superstep":4');
  });

  test.for(Object.entries(expected.models))("a model of %s predicts as it did", async ([kind, prediction]) => {
    const model = await loadModel(stored(`models/${kind}`));
    expect(model.predict({ x: 3.5, kind: "b" })).toEqual(
      JSON.parse(JSON.stringify(prediction), (_, each) => (typeof each === "number" ? expect.closeTo(each, 9) : each)),
    );
  });
});

test("a record of a newer format is refused by name", async () => {
  const body = messageType("Submission").serialize({ formatVersion: 2 });
  const record = Buffer.concat([body, Buffer.from(await sha256(body), "hex").subarray(0, 8)]);
  expect(() => records.submission.decode(record)).toThrow("has format 2, and this Lockstep reads up to 1. Upgrade it.");
});
