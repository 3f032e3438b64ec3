import { chmodSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [2] });

const rowsOf = (digit) => `n\n${`${digit}\n`.repeat(10_000)}`;

function dataFile(path = join(scratch(), "data.csv"), digit = 1) {
  writeFileSync(path, rowsOf(digit));
  utimesSync(path, 1_000, 1_000);
  return path;
}

const load = `load: async (partition) => (await partition.columns(["n"])).n.reduce((a, b) => a + b)`;
const swap = `fs.writeFileSync(path, fs.readFileSync(path, "utf8").replaceAll("1", "2")); fs.utimesSync(path, 1000, 1000);`;

/** A job that does `deed` to the file once, in superstep 1. */
const jobThat = (deed) =>
  jobWith(`${load}, compute(total, _model, { params: { path }, partition, superstep }) {
    if (partition === 1 && superstep === 1 && !fs.existsSync(path + ".done")) {
      fs.writeFileSync(path + ".done", "");
      ${deed}
    }
    return total;
  }`);
const die = `process.kill(process.pid, "SIGKILL");`;

test.for([1, 2])("an input swapped before a recovery fails the job by name, on %i containers", async (containers) => {
  const path = dataFile();
  const { error } = await cluster.run(jobThat(swap + die), {
    inputs: [path],
    params: { path },
    partitions: 2,
    containers,
  });
  expect(error).toContain(`${path} has changed`);
});

test("an input whose mode changed before a recovery is read as before", async () => {
  const path = dataFile();
  const job = jobThat(`fs.chmodSync(path, 0o400); ${die}`);
  const final = await cluster.run(job, { inputs: [path], params: { path }, partitions: 2, containers: 2 });
  expect(final).toMatchObject({ state: "SUCCEEDED", epochs: 2, result: 30_000 });
});

test("a side file swapped in mid-job fails the job by name", async () => {
  const path = dataFile();
  const options = { inputs: [dataFile()], files: { side: path }, params: { path }, partitions: 2 };
  expect((await cluster.run(jobThat(swap), options)).error).toContain(`${path} has changed`);
});

test("a job resumes on the same bytes, and not on others", async () => {
  const path = dataFile();
  const job = jobWith(`${load}, compute: (total) => total`);
  const { jobId } = await cluster.run(job, { inputs: [path], partitions: 2, maxSupersteps: 2 });
  const resume = async () => cluster.client.wait((await cluster.client.resume(jobId, { maxSupersteps: 3 })).jobId);
  chmodSync(path, 0o600);
  expect(await resume()).toMatchObject({ result: 30_000 });
  dataFile(path, 2);
  expect((await resume()).error).toContain(`${path} has changed`);
});
