import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { clusterService, jobService } from "../../proto/schema.js";
import { lacks } from "../support/availability.js";
import { cleanEnv, inCheckout, lockstep } from "../support/command.js";
import { textFile } from "../support/datasets.js";
import { jobWith } from "../support/job-files.js";
import { findProgram } from "../support/programs.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [2] });
const grpcurl = findProgram("grpcurl", { conda: ["grpcurl"] });
const python = findProgram("python-with-grpc", { conda: ["python=3.12", "grpcio", "grpcio-tools"], program: "python" });

const line = "x,y\n1,3\n2,5\n4,9\n";
const fitted = { coefficients: [expect.closeTo(2)], intercept: expect.closeTo(1), rows: 3 };

const run = (program, args) =>
  promisify(execFile)(program, args, {
    env: { ...cleanEnv(), ...cluster.clientEnv, no_proxy: "*", PYTHONDONTWRITEBYTECODE: "1" },
  });

describe.skipIf(lacks("grpcurl", grpcurl))("grpcurl, through reflection", () => {
  async function curl(flags, ...verb) {
    const { LOCKSTEP_ADDRESS, LOCKSTEP_TOKEN } = cluster.clientEnv;
    const token = ["-H", `authorization: Bearer ${LOCKSTEP_TOKEN}`];
    return (await run(grpcurl, ["-plaintext", ...token, ...flags, LOCKSTEP_ADDRESS, ...verb])).stdout;
  }
  const call = async (method, request) =>
    (await curl(["-d", JSON.stringify(request)], `lockstep.v1.JobService/${method}`))
      .split(/^(?=\{)/m)
      .map((message) => JSON.parse(message));

  test("uploads a file, submits a built-in, watches it and reads its result", async () => {
    const [{ id }] = await call("Upload", { chunk: btoa(line) });
    const spec = { builtin: "linear-regression", paramsJson: '{"label":"y"}', inputs: [`upload://${id}/line.csv`] };
    const [{ job }] = await call("SubmitJob", { spec });
    const updates = await call("WatchJob", { jobId: job.jobId });
    expect(updates.at(-1).job.state).toBe("JOB_STATE_SUCCEEDED");
    const [{ chunk }] = await call("GetResult", { jobId: job.jobId });
    expect(JSON.parse(atob(chunk))).toMatchObject(fitted);
  });

  test("follows several jobs on one stream, with one end for each, also when it asks again", async () => {
    const [{ id }] = await call("Upload", { chunk: btoa(line) });
    const spec = { builtin: "linear-regression", paramsJson: '{"label":"y"}', inputs: [`upload://${id}/line.csv`] };
    const [[{ job: first }], [{ job: second }]] = [
      await call("SubmitJob", { spec }),
      await call("SubmitJob", { spec }),
    ];
    const jobIds = [first.jobId, second.jobId].sort();
    const succeededIn = (news) =>
      news.flatMap(({ job }) => (job?.state === "JOB_STATE_SUCCEEDED" ? job.jobId : [])).sort();

    const news = await call("WatchJobs", { jobIds: ["absent", ...jobIds] });
    expect(news.filter(({ job }) => !job)).toEqual([{ unknownJobId: "absent" }]);
    expect(succeededIn(news)).toEqual(jobIds);
    expect(succeededIn(await call("WatchJobs", { jobIds }))).toEqual(jobIds);
  });

  test("lists the public services alone, and can call each of their methods", async () => {
    expect((await curl([], "list")).trim().split("\n")).toEqual([
      "lockstep.v1.ClusterService",
      "lockstep.v1.JobService",
    ]);
    for (const { path } of [...Object.values(jobService), ...Object.values(clusterService)]) {
      // A watch of no jobs ends without a message.
      const request = path.endsWith("/WatchJobs") ? { jobIds: ["absent"] } : {};
      const answer = await curl(["-d", JSON.stringify(request)], path.slice(1)).catch(({ stderr }) => stderr);
      expect(answer, path).toMatch(/^\{|Code: (InvalidArgument|NotFound)\n/);
    }
  });

  test("is refused without a token", async () => {
    await expect(run(grpcurl, ["-plaintext", cluster.clientEnv.LOCKSTEP_ADDRESS, "list"])).rejects.toThrow(
      /Unauthenticated/,
    );
  });
});

describe.skipIf(lacks("Python with grpcio-tools", python))("the Python example", () => {
  const example = (...args) => run(python, [inCheckout("examples/python-client.py"), ...args]);

  test("runs a built-in on a file that it uploads", async () => {
    const { stdout, stderr } = await example("linear-regression", '{"label":"y"}', textFile("line.csv", line));
    expect(stderr).toMatch(/JOB_STATE_SUCCEEDED 2/);
    expect(JSON.parse(stdout)).toMatchObject(fitted);
  });

  test("prints the records that a job has written", async () => {
    const job = jobWith("init: (ctx) => (ctx.write({ a: 1 }), ctx.write({ a: 2 }), { model: 0 })");
    const { json } = await lockstep(["bundle", job, "--json"], { cwd: scratch() });
    expect((await example(json.path, "{}")).stdout).toBe('24\n{"a":1}\n{"a":2}\n');
  });

  test("runs what `lockstep bundle` made", async () => {
    const folder = scratch();
    const { json } = await lockstep(["bundle", jobWith("compute: (_d, _m, ctx) => ctx.params.n"), "--json"], {
      cwd: folder,
    });
    expect(json.path).toBe(join(folder, "job.bundle.mjs"));
    expect((await example(json.path, '{"n":2}')).stdout).toBe("48\n");
  });
});
