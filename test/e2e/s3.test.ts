import { createServer } from "node:http";
import { once } from "node:events";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { serviceToken, startCluster } from "../support/cluster.js";
import { lockstep } from "../support/command.js";
import { createProbe, filesIn, probeJob } from "../support/probe.js";
import { openRelay } from "../support/relay.js";
import { lacksS3, startS3 } from "../support/s3.js";
import { scratch } from "../support/scratch.js";

const table = (from, rows) =>
  `x,y,label\n${Array.from({ length: rows }, (_, at) => `${Math.sin(from + at)},${Math.cos(3 * at)},${(at * 7) % 3 ? 1 : 0}\n`).join("")}`;
const files = { "a b.csv": table(0, 60_000), "deep/c.csv.gz": gzipSync(table(5, 500)), _SUCCESS: "{}" };

const serve = (service, env) =>
  lockstep(["serve", service, "--listen", "127.0.0.1:0"], {
    env: { LOCKSTEP_SERVICE_TOKEN: serviceToken, LOCKSTEP_TOKEN: "a-token-for-the-clients", ...env },
  });

describe.skipIf(lacksS3())("with S3", () => {
  let s3, relay, cluster;
  const put = (Key, Body) => s3.api.putObject({ Bucket: s3.bucket, Key, Body });
  const keysBelow = async (Prefix) =>
    ((await s3.api.listObjectsV2({ Bucket: s3.bucket, Prefix })).Contents ?? []).map(({ Key }) => Key);

  beforeAll(async () => {
    s3 = await startS3();
    relay = await openRelay(s3.address);
    for (const [name, content] of Object.entries(files)) await put(`data/${name}`, content);
    const env = {
      ...s3.env,
      LOCKSTEP_S3_ENDPOINT: `http://${relay.address}`,
      LOCKSTEP_STORAGE: "s3://lockstep/cluster",
    };
    cluster = await startCluster({ env });
  });
  afterAll(async () => {
    await cluster?.stop();
    relay?.close();
    await s3?.stop();
  });

  test("a model is trained from S3 into S3, and used from there, with the bytes that local files give", async () => {
    const local = scratch(files);
    const options = { params: { label: "label" }, containers: 2 };
    const trained = await cluster.run("logistic-regression", {
      ...options,
      inputs: ["S3A://lockstep/data/"],
      output: "s3://lockstep/model",
    });
    const expected = await lockstep([
      "run",
      "logistic-regression",
      "--input",
      local,
      "--param",
      "label=label",
      "--json",
    ]);
    expect(trained.result).toEqual(expected.json.result);
    expect(trained.result.rows).toBe(60_500);
    expect(await keysBelow("model")).toEqual(["model/_SUCCESS", "model/model.json"]);

    // `run` has a folder for its storage, and needs S3 for these paths alone.
    const output = join(scratch(), "out");
    const flags = ["--file", "model=s3://lockstep/model/model.json", "--input", "s3://lockstep/data/**/*.gz"];
    const { json } = await lockstep(["run", "predict", ...flags, "--output", output, "--json"], { env: s3.env });
    expect(json).toMatchObject({ state: "SUCCEEDED", result: { rows: 500 } });
  });

  test("a chain runs from rows to records, and its jobs are deleted without their --output", async () => {
    const { client } = cluster;
    const rows = [0, 1, 2, 3].map((x) => ({ x, y: 2 * x }));
    const model = await client.submit("linear-regression", { rows, params: { label: "y" }, containers: 1 });
    const options = { rows, files: { model: `job:${model.jobId}` }, containers: 1 };
    const scores = await client.submit("predict", {
      ...options,
      output: "s3://lockstep/scores",
      outputFormat: "parquet",
    });
    const predictions = [];
    for await (const { prediction } of client.records(scores.jobId)) predictions.push(Number(prediction));
    expect(predictions).toEqual(rows.map(({ y }) => expect.closeTo(y)));
    for (const { jobId } of [scores, model]) {
      await client.delete(jobId);
      expect((await keysBelow("cluster")).filter((key) => key.includes(jobId))).toEqual([]);
    }
    expect(await keysBelow("scores")).toContain("scores/_SUCCESS");
  });

  test("a command's files are kept in S3, and reach an --output there", async () => {
    const yaml = 'groups: [{ name: a, command: [sh, -c, "mkdir deep; echo weights > deep/model.pt"] }]';
    const job = join(scratch({ "job.yaml": yaml }), "job.yaml");
    for (const output of [undefined, "s3://lockstep/made"]) {
      const folder = scratch();
      await cluster.client.download((await cluster.run(job, { output })).jobId, folder);
      expect(filesIn(folder)["a-0/deep/model.pt"]).toBe("weights\n");
    }
    expect(await keysBelow("made/")).toEqual(["made/_SUCCESS", "made/a-0/deep/model.pt"]);
  });

  test("--output in S3 follows the rules of a folder", async () => {
    await put("out/old", "old");
    await put("out-2/other", "other");
    const probe = createProbe({ containers: 1, output: "s3://lockstep/out" });
    const refusals = [
      [{}, "is not empty: it holds old"],
      [{ output: "s3://lockstep/cluster/x" }, "lies in the cluster's storage"],
      [{ output: "s3://lockstep", overwrite: true }, "holds the cluster's storage"],
      [{ output: "s3://lockstep/data", overwrite: true, inputs: ["s3://lockstep/data"] }, "holds the input"],
      [{ output: "s3://lockstep/data/out", inputs: ["s3://lockstep/data"] }, "would read it as data"],
      [{ output: "s3://lockstep/data/out", inputs: ["s3://lockstep/data/**/*.csv"] }, "would read it as data"],
      [{ output: "s3://absent/out" }, "bucket does not exist"],
      [{ inputs: ["s3://lockstep/dat"] }, "s3://lockstep/dat does not exist."],
      [{ inputs: ["s3://lockstep/data/*.tsv"] }, "matches no files"],
      [{ inputs: ["s3://lockstep/a/../b"] }, "is not of the form s3://BUCKET/PATH"],
      [{ inputs: ["gs://lockstep/a"] }, "is neither a path nor an s3:// URL"],
    ];
    for (const [options, message] of refusals) {
      await expect(cluster.client.submit(probeJob, { ...probe.options, ...options })).rejects.toThrow(message);
    }
    const final = await cluster.run(probeJob, { ...probe.options, overwrite: true });
    await cluster.client.download(final.jobId, probe.output);
    await probe.expectFaultFreeBits(final);
    const expected = Object.keys(filesIn(probe.output)).map((name) => `out/${name}`);
    expect((await keysBelow("out")).sort()).toEqual([...expected, "out-2/other"].sort());
    expect(await keysBelow(`cluster/work/${final.jobId}`)).toEqual([]);
  });

  test("an object that changes after the submission fails the job by name", async () => {
    await put("changing.csv", table(0, 100));
    const inputs = ["s3://lockstep/changing.csv"];
    const probe = createProbe({ holds: ["load-0"], inputs, containers: 1, params: { column: "x" } });
    const { jobId } = await cluster.client.submit(probeJob, probe.options);
    await probe.entered("load");
    await put("changing.csv", table(0, 100).replace("x,y", "y,x"));
    probe.release("load-0");
    expect((await cluster.client.wait(jobId)).error).toContain("s3://lockstep/changing.csv has changed");
  });

  test("a job waits while S3 is away, says so, and gives the same bits", async () => {
    const probe = createProbe({ holds: ["compute-5"], containers: 1 });
    const { jobId } = await cluster.client.submit(probeJob, probe.options);
    await cluster.until(jobId, ({ supersteps }) => supersteps === 5);
    relay.close();
    probe.release("compute-5");
    await cluster.until(jobId, ({ reason }) => reason?.includes("Waiting for storage. S3 is away"));
    relay = await openRelay(s3.address, { port: Number(relay.address.split(":")[1]) });
    await probe.expectFaultFreeBits(await cluster.client.wait(jobId));
  });

  test.for([
    ["worker", { LOCKSTEP_S3_SECRET_ACCESS_KEY: "wrong" }, "Check LOCKSTEP_S3_ACCESS_KEY_ID and"],
    ["resource-manager", { LOCKSTEP_S3_SECRET_ACCESS_KEY: "wrong" }, "--storage cannot be used"],
    ["application-master", { LOCKSTEP_S3_SECRET_ACCESS_KEY: "" }, "go together"],
    ["worker", { LOCKSTEP_S3_ENDPOINT: "minio:9000" }, "LOCKSTEP_S3_ENDPOINT must begin with"],
    ["worker", { LOCKSTEP_STORAGE: "s3:///a" }, "LOCKSTEP_STORAGE"],
  ])("a %s with %j does not start", async ([service, env, message]) => {
    const ended = await serve(service, { ...s3.env, LOCKSTEP_STORAGE: "s3://lockstep/cluster", ...env });
    expect(ended).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  });

  test("a server that ignores If-None-Match is refused", async () => {
    const careless = createServer((request, response) => request.resume().on("end", () => response.end()));
    await once(careless.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void careless.close());
    const env = { LOCKSTEP_S3_ENDPOINT: `http://127.0.0.1:${careless.address().port}`, LOCKSTEP_STORAGE: "s3://ab" };
    expect((await serve("resource-manager", { ...s3.env, ...env })).stderr).toContain("ignores If-None-Match");
  });
});
