// Goes through every public method and every route of the page with another team's token. The methods come from the
// server's reflection and the routes from the page's table, so a new one fails this test until it has a case here.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { keys } from "../../cluster/storage-layout.js";
import { clusterService, jobService } from "../../proto/schema.js";
import { pageRoutes } from "../../services/resource-manager/page/routes.js";
import { lacks } from "../support/availability.js";
import { cleanEnv } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { findProgram } from "../support/programs.js";
import { clusterWithTeams } from "../support/teams.js";

const grpcurl = findProgram("grpcurl", { conda: ["grpcurl"] });
const missingJob = `job-${"0".repeat(16)}`;
const missingUpload = "0".repeat(64);
const rows = Buffer.from("x,y\n1,3\n2,5\n4,9\n");
const regression = { builtin: "linear-regression", paramsJson: '{"label":"y"}' };

async function reflectedMethods(address, token) {
  const flags = ["-plaintext", "-H", `authorization: Bearer ${token}`, address, "list"];
  const list = async (...more) =>
    (await promisify(execFile)(grpcurl, [...flags, ...more], { env: { ...cleanEnv(), no_proxy: "*" } })).stdout
      .trim()
      .split("\n");
  return (await Promise.all((await list()).map((service) => list(service))))
    .flat()
    .map((name) => name.split(".").at(-1));
}

/** A call's responses, or its error. */
async function outcomeOf(link, name, request) {
  const method = jobService[name] ?? clusterService[name];
  try {
    if (method.requestStream) return [await link.upload(method, () => [request])];
    if (!method.responseStream) return [await link.call(method, request)];
    const responses = [];
    for await (const response of link.stream(method, request)) responses.push(response);
    return responses;
  } catch ({ code, message }) {
    return { code, message };
  }
}

/** The requests that name a job, by method. */
const naming = (jobId) => ({
  SubmitJob: [
    { spec: { ...regression, inputs: [`job:${jobId}`] } },
    { spec: { ...regression, inputs: ["/none.csv"], after: [jobId] } },
    { spec: { builtin: "predict", inputs: ["/none.csv"], files: [{ name: "model", value: `job:${jobId}` }] } },
    { spec: { commands: { groups: [{ name: "a", command: ["true"] }] }, after: [jobId] } },
  ],
  ResumeJob: [{ jobId }],
  GetJob: [{ jobId }],
  WatchJob: [{ jobId }],
  WatchJobs: [{ jobIds: [jobId] }],
  GetLogs: [{ jobId }, { jobId, follow: true }],
  ExplainJob: [{ jobId }],
  CancelJob: [{ jobId }],
  DeleteJob: [{ jobId }, { jobId, allowMissing: true }],
  GetResult: [{ jobId }],
  Download: [{ jobId, name: "_SUCCESS" }],
  GetRecords: [{ jobId }],
});

const namingUpload = (id) => [
  { bundle: id },
  { ...regression, inputs: [`upload://${id}/rows.csv`] },
  { ...regression, inputs: ["/none.csv"], interceptors: [{ bundle: id }] },
  { commands: { groups: [{ name: "a", command: ["true"], files: [{ name: "a", upload: id }] }] } },
];

const withId = (outcome, from, to) => JSON.parse(JSON.stringify(outcome).replaceAll(from, to));

test.skipIf(lacks("grpcurl", grpcurl))(
  "another team's job looks like one that does not exist, everywhere",
  async () => {
    const cluster = await clusterWithTeams({ search: { cores: 2 }, ads: { cores: 1 } }, { workers: [3] });
    const [owner, stranger] = [cluster.as("search"), cluster.as("ads")];
    const call = (name, request) => outcomeOf(stranger.link, name, request);
    const options = { containers: 1, partitions: 1, labels: { kind: "private" } };
    const talking = "init: (ctx) => (ctx.log.info('private'), ctx.write({ x: 1, y: 2 }), { model: 0 })";
    const succeeded = await owner.run(jobWith(talking), { ...options, requestId: "nightly" });
    const failed = await owner.run(jobWith("compute() { throw new Error('private'); }"), options);
    const running = await owner.client.submit(jobWith("compute: () => waitWhile(() => true)"), options);
    const waiting = await owner.client.submit(jobWith(""), { ...options, after: [running.jobId] });
    const operators = await cluster.run(jobWith(talking), options);
    await owner.until(running.jobId, ({ state }) => state === "RUNNING");
    const jobIds = [succeeded, failed, running, waiting, operators].map(({ jobId }) => jobId);
    const [{ id: upload }] = await outcomeOf(owner.link, "Upload", { chunk: rows });
    const states = () => Promise.all(jobIds.map(async (jobId) => (await cluster.client.status(jobId)).state));
    const before = await states();
    expect(before).toEqual(["SUCCEEDED", "FAILED", "RUNNING", "PENDING", "SUCCEEDED"]);

    for (const [name, requests] of Object.entries(naming(missingJob))) {
      for (const [at, request] of requests.entries()) {
        const aboutMissing = await call(name, request);
        if (!request.allowMissing) expect(JSON.stringify(aboutMissing), name).toMatch(/There is no job|unknownJobId/);
        for (const jobId of jobIds)
          expect(await call(name, naming(jobId)[name][at]), name).toEqual(withId(aboutMissing, missingJob, jobId));
      }
    }

    const others = {
      async ListJobs() {
        for (const filter of [
          {},
          { team: "search" },
          { labels: [{ name: "kind", value: "private" }] },
          { pageSize: 1 },
        ]) {
          expect(await call("ListJobs", filter)).toEqual([{ jobs: [], nextPageToken: "" }]);
        }
      },
      async StatPaths() {
        const paths = [join(cluster.storage, keys.result(succeeded.jobId)), cluster.file.path];
        expect((await call("StatPaths", { paths }))[0].paths).toMatchObject([{ exists: false }, { exists: false }]);
        for (const path of [...paths, join(cluster.storage, keys.result(missingJob))]) {
          expect(await call("SubmitJob", { spec: { ...regression, inputs: [path] } })).toMatchObject({
            code: "forbidden",
          });
        }
      },
      async Upload() {
        for (const [at, spec] of namingUpload(upload).entries()) {
          const aboutMissing = await call("SubmitJob", { spec: namingUpload(missingUpload)[at] });
          expect(aboutMissing.message).toContain("There is no upload");
          expect(await call("SubmitJob", { spec })).toEqual(withId(aboutMissing, missingUpload, upload));
        }
        expect(await call("Upload", { chunk: rows })).toEqual([{ id: upload }]);
      },
      ListTeams: async () =>
        expect((await call("ListTeams", {}))[0].teams).toMatchObject([{ name: "ads", usedCores: 0 }]),
      ListWorkers: async () => expect(JSON.stringify(await call("ListWorkers", {}))).not.toMatch(/job-|search/),
      DrainWorker: async () =>
        expect(await call("DrainWorker", { name: "worker-1" })).toMatchObject({ code: "forbidden" }),
    };
    for (const check of Object.values(others)) await check();
    expect((await reflectedMethods(cluster.clientEnv.LOCKSTEP_ADDRESS, stranger.token)).sort()).toEqual(
      Object.keys({ ...naming(missingJob), ...others }).sort(),
    );

    async function page(route, jobId, token = stranger.token) {
      const [method, path] = route.replace("ID", jobId).split(" ");
      const response = await fetch(new URL(path, running.pageUrl), {
        method,
        headers: { authorization: `Bearer ${token}` },
      });
      return { status: response.status, body: await response.json() };
    }
    for (const route of pageRoutes.keys()) {
      const aboutMissing = await page(route, missingJob);
      if (route.includes("ID")) {
        expect(aboutMissing, route).toEqual({
          status: 404,
          body: { code: "not-found", error: `There is no job ${missingJob}.` },
        });
        for (const jobId of jobIds)
          expect(await page(route, jobId), route).toEqual(withId(aboutMissing, missingJob, jobId));
      } else {
        expect(aboutMissing.status, route).toBe(200);
        expect(JSON.stringify(aboutMissing.body), route).not.toMatch(/job-|search|private/);
      }
      // A job that has succeeded cannot be resumed.
      expect((await page(route, succeeded.jobId, owner.token)).status, route).toBe(
        route.endsWith("resume") ? 409 : 200,
      );
    }
    for (const query of ["", "?team=search", "?team=search&page=9999999999999:z"])
      expect((await page(`GET /api/jobs${query}`)).body).toMatchObject({ jobs: [], matching: 0 });

    const sameRequestId = await stranger.run(jobWith(""), { containers: 1, requestId: "nightly" });
    expect(sameRequestId).toMatchObject({ state: "SUCCEEDED", team: "ads" });
    expect(await states()).toEqual(before);
  },
);
