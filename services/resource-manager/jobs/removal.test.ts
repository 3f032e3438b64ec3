import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { keys, znodes } from "../../../cluster/storage-layout.js";
import { filesIn } from "../../../test/support/probe.js";
import { scratch } from "../../../test/support/scratch.js";
import { bundle, cancelled, failed, onDisk } from "./fixtures.js";

const written = { "master.jsonl": "1\n" };
const stored = (location) => Object.keys(filesIn(location)).filter((name) => name !== "lockstep-storage");
const upload = (leader, text) => leader.uploads.store([{ chunk: Buffer.from(text) }], "");

test("a deleted job leaves nothing but its output folder", async () => {
  const { storage, storageLocation, lead } = await onDisk();
  const leader = lead();
  const output = scratch();
  const inputs = [`upload://${await upload(leader, "a\n1\n")}/a.csv`];
  const jobs = [await leader.add({ inputs }), await leader.add({ inputs, output }), await leader.add()];
  await leader.succeed(jobs[0], written);
  await leader.succeed(jobs[1], written);
  await storage.write(`${keys.commits(jobs[2])}/1`, "");
  await leader.end(jobs[2], failed);

  expect(await leader.removal.delete(jobs[0], "")).toBe(true);
  expect(await storage.list(keys.upload())).toHaveLength(2);
  await leader.removal.delete(jobs[1], "");
  expect(await storage.list(keys.upload())).toEqual([bundle]);
  await leader.removal.delete(jobs[2], "");
  expect([stored(storageLocation), leader.jobs.ended.size, leader.znodePaths.has(znodes.job(jobs[2]))]).toEqual([
    [],
    0,
    false,
  ]);
  expect(readdirSync(output).sort()).toEqual(["_SUCCESS", "master.jsonl"]);
  for (const jobId of [jobs[0], "..", ""]) expect(await leader.removal.delete(jobId, "")).toBe(false);
});

test("an upload stays if it has been sent again for a job that is yet to come", async () => {
  const leader = (await onDisk()).lead();
  const id = await upload(leader, "other code");
  const jobId = await leader.add({ bundle: id });
  await upload(leader, "other code");
  await leader.succeed(jobId);
  await leader.removal.delete(jobId, "");
  await leader.add({ bundle: id });
});

test("a job is refused while it has not ended, or one that has not ended needs it", async () => {
  const leader = (await onDisk()).lead();
  const refusal = (jobId, text) =>
    expect(leader.removal.delete(jobId, "")).rejects.toMatchObject({
      code: "conflict",
      message: expect.stringContaining(text),
    });
  const a = await leader.add();
  await refusal(a, "has not ended");
  await leader.succeed(a, written);
  const b = await leader.add({ inputs: [`job:${a}`] });
  await refusal(a, b);
  await leader.end(b, cancelled);
  const { jobId: resumed } = await leader.resume({ jobId: b, requestId: "", env: [] });
  await refusal(a, resumed);
  await refusal(b, resumed);
  await leader.succeed(resumed);
  expect([await leader.removal.delete(a, ""), await leader.removal.delete(b, "")]).toEqual([true, true]);
});

test.for([0, 1, 2, 4, 8, 16])(
  "of a deletion and a submission that needs the job, one wins: %i steps apart",
  async (steps) => {
    const { storage, lead } = await onDisk();
    const leader = lead();
    const a = await leader.add();
    await leader.succeed(a, written);
    const deleting = leader.removal.delete(a, "").catch(({ code }) => code);
    for (let step = 0; step < steps; step++) await storage.has("any");
    const submitted = await leader.add({ inputs: [`job:${a}`] }).then(
      () => true,
      ({ code }) => code,
    );
    expect([
      ["conflict", true],
      [true, "not-found"],
      [true, "invalid"],
    ]).toContainEqual([await deleting, submitted]);
  },
);

test.for(["a retry", "the next leader", "a new job with its id"])(
  "wherever a leader dies, %s completes the deletion",
  async (who) => {
    for (let changesLeft = 1, hasDied = true; hasDied; changesLeft++) {
      const { storage, storageLocation, lead } = await onDisk();
      const first = lead();
      const jobId = await first.add({}, "nightly");
      await first.succeed(jobId, written);
      let changes = 0;
      const dying = lead({ beforeChange: (_key, die) => ++changes === changesLeft && die() });
      hasDied = await dying.removal.delete(jobId, "").then(
        () => false,
        () => true,
      );
      if (await storage.has(keys.submission(jobId))) {
        expect(await storage.has(`${keys.output(jobId)}/master.jsonl`)).toBe(true);
        continue;
      }
      const next = lead();
      await expect(next.jobs.find(jobId)).rejects.toMatchObject({ code: "not-found" });
      const left = () =>
        stored(storageLocation)
          .filter((name) => name.includes(jobId))
          .sort();
      if (who === "a retry") await next.removal.delete(jobId, "");
      else if (who === "the next leader") await next.retention.start();
      else await storage.write(keys.upload(bundle), "code").then(() => next.add({}, "nightly"));
      expect(left()).toEqual(who.startsWith("a new") ? [keys.active(jobId), keys.submission(jobId)] : []);
    }
  },
);
