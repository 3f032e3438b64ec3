import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
import { signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [3] });

const countingUsers = `
  async load(partition) {
    const users = new Set();
    for await (const { user } of partition.rows()) users.add(user);
    return users.size;
  },
  compute: (users) => users,`;

test("a recovery reads what was shuffled, and explain names the key that is too large", async () => {
  const lines = Array.from({ length: 60_000 }, (_, row) => `${row % 2 === 0 ? "bot" : `u${row % 1_000}`},${row}\n`);
  const folder = scratch({ "events.csv": `user,amount\n${lines.join("")}` });
  const job = jobWith(`${countingUsers}
    update: (users) => waitWhile(() => !fs.existsSync("${folder}/go")).then(() => ({ result: users })),`);
  const isInUpdate = ({ reason }) => reason?.startsWith("Superstep 0 is waiting for the master");
  const { jobId } = await cluster.client.submit(job, {
    inputs: [join(folder, "events.csv")],
    partitionBy: "user",
    containers: 3,
  });
  const { containers } = await cluster.until(jobId, isInUpdate);
  const prepared = join(cluster.storage, "work", jobId, "prepared");
  const inodes = () => readdirSync(prepared).map((name) => [name, statSync(join(prepared, name)).ino]);
  const before = inodes();

  signal(containers.find(({ isMaster }) => isMaster).pid, "SIGKILL");
  await cluster.until(jobId, (status) => status.epochs === 2 && isInUpdate(status));
  expect(inodes()).toEqual(before);
  writeFileSync(join(folder, "go"), "");
  expect((await cluster.client.wait(jobId)).result).toBe(501);
  expect((await cluster.client.explain(jobId)).advice).toMatch(
    /The key "bot" of "user" has about (4[89]|5[012])% of all rows/,
  );
});

test("one gzip file of more than the containers' memory is shuffled", async () => {
  const lines = Array.from({ length: 1_000 }, (_, user) => `{"user":${user},"note":"${"x".repeat(1_000)}"}\n`).join("");
  const members = Array(400).fill(gzipSync(lines));
  const inputs = [join(scratch({ "events.jsonl.gz": Buffer.concat(members) }), "events.jsonl.gz")];
  const final = await cluster.run(jobWith(countingUsers), {
    inputs,
    partitionBy: "user",
    containers: 1,
    memoryBytes: 320 * 2 ** 20,
  });
  expect(final).toMatchObject({ result: 3_000, epochs: 1 });
});

test("a column that the input lacks is refused at submission", async () => {
  const submitting = cluster.client.submit(jobWith(`${countingUsers} update: (users) => ({ result: users }),`), {
    rows: [{ user: 1 }],
    partitionBy: "usr",
  });
  await expect(submitting).rejects.toMatchObject({
    code: "invalid",
    message: expect.stringMatching(/^--partition-by: .*rows.jsonl has no column "usr"/),
  });
});
