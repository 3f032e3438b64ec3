import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { lacks } from "../support/availability.js";
import { lockstep } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { startReceiver } from "../support/otlp.js";
import { freePort } from "../support/ports.js";
import { probeInMidJob } from "../support/probe.js";
import { eventually, signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { findJaeger, startJaeger } from "../support/servers.js";
import { clusterForTest } from "../support/test-cluster.js";

const services = new Set(["resource-manager", "application-master", "sync-barrier", "worker"]);

async function receiverForTest(protocol = "http/json") {
  const receiver = await startReceiver(protocol);
  onTestFinished(receiver.close);
  return receiver;
}

const named = (spans, ...names) => spans.filter(({ name }) => names.includes(name));
const childrenOf = (spans, { spanId }) => spans.filter(({ parentSpanId }) => parentSpanId === spanId);
const attribute = (span, name) => Object.values(span.attributes.find(({ key }) => key === name)?.value ?? {})[0];
const msOf = (span) => Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)) / 1e6;

/** Returns the one span whose parent is not in the trace. */
function expectOneConnectedTrace(spans, traceId) {
  expect(new Set(spans.map((span) => span.traceId))).toEqual(new Set([traceId]));
  expect(new Set(spans.map(({ service }) => service))).toEqual(services);
  const ids = new Set(spans.map(({ spanId }) => spanId));
  expect(ids.size).toBe(spans.length);
  const roots = spans.filter(({ parentSpanId }) => !ids.has(parentSpanId));
  expect(roots).toMatchObject([{ name: "job", service: "resource-manager" }]);
  return roots[0];
}

/** A job whose `compute` starts a span inside another. `more` adds to its functions. */
const tracedJob = (more = "") =>
  jobWith(
    `compute: (_data, _model, ctx) => tracer.startActiveSpan("outer", async (outer) => {
      if (ctx.superstep === ctx.params.slowAt && ctx.partition === 3) await delay(1500);
      tracer.startSpan("inner", { attributes: { key: process.env.KEY } }).end();
      outer.end();
      return 1;
    }),
    update: (_total, position, ctx) => (ctx.isLast ? { result: 0 } : position), ${more}`,
    `import { trace } from "@opentelemetry/api";
     import { setTimeout as delay } from "node:timers/promises";
     const tracer = trace.getTracer("own");`,
  );

test.for(["grpc", "http/protobuf", "http/json"])(
  "`run` has exported one connected trace over %s when it exits",
  async (protocol) => {
    const { spans, paths, env } = await receiverForTest(protocol);
    const { json } = await lockstep(["run", jobWith(""), "--containers", 2, "--json"], { env });
    expect(expectOneConnectedTrace(spans, json.traceId).parentSpanId).toBeFalsy();
    const counts = {
      queue: 1,
      allocate: 1,
      launch: 2,
      load: 2,
      init: 1,
      superstep: 3,
      compute: 6,
      update: 3,
      finish: 1,
    };
    expect(Object.fromEntries(Object.keys(counts).map((name) => [name, named(spans, name).length]))).toEqual(counts);
    expect([...paths]).toEqual([
      protocol === "grpc" ? "/opentelemetry.proto.collector.trace.v1.TraceService/Export" : "/v1/traces",
    ]);
  },
);

test("separate services continue the caller's trace, and export metrics", async () => {
  const { spans, metrics, env } = await receiverForTest();
  const cluster = await clusterForTest({ lease: "2s", env: { ...env, OTEL_METRIC_EXPORT_INTERVAL: "500" } });
  const [traceId, callerId] = ["ab".repeat(16), "cd".repeat(8)];
  const { json } = await cluster.lockstep(["submit", jobWith(""), "--containers", 2, "--wait", "--json"], {
    env: { TRACEPARENT: `00-${traceId}-${callerId}-01` },
  });
  expect(json.traceId).toBe(traceId);
  await eventually("the last spans", () => named(spans, "job", "finish", "barrier", "container").length === 5);
  expect(expectOneConnectedTrace(spans, traceId).parentSpanId).toBe(callerId);
  // A job as short as that one may end before its first commit is stored, and then it has no lag to report.
  await probeInMidJob(cluster);
  for (const name of ["ended_jobs_total", "superstep_seconds", "commit_lag_seconds", "container_exits_total"]) {
    await eventually(name, () => metrics.some((request) => request.includes(`"lockstep_${name}"`)));
  }
});

test("a job's own spans nest under its calls, with secrets hidden, and a checkpoint has a span", async () => {
  const { spans, env } = await receiverForTest();
  // A job's end does not wait for a checkpoint that is on its way, so this job ends only once the test has seen one.
  const mayEnd = join(scratch(), "may-end");
  const job = tracedJob(`load: () => tracer.startSpan("read").end(),
    init: () => ({ model: 0, state: new Float64Array(50_000) }),
    async update(_total, position, ctx) {
      await waitWhile(() => ctx.isLast && !fs.existsSync(${JSON.stringify(mayEnd)}));
      return ctx.isLast ? { result: 0 } : position;
    },`);
  const flags = ["--containers", 2, "--threads", 2, "--partitions", 4, "--max-supersteps", 3, "--secret", "KEY"];
  const run = lockstep(["run", job, ...flags, "--json"], { env: { ...env, KEY: "hush-hush" } });
  await eventually("a checkpoint's span", () => named(spans, "checkpoint")[0]).finally(() => writeFileSync(mayEnd, ""));
  const { json } = await run;
  expectOneConnectedTrace(spans, json.traceId);
  const namesBelow = (span) => childrenOf(spans, span).map(({ name }) => name);
  expect(named(spans, "load").map(namesBelow)).toEqual(Array(2).fill(["read", "read"]));
  expect(named(spans, "compute").map(namesBelow)).toEqual(Array(6).fill(["outer", "outer"]));
  expect(named(spans, "outer").map(namesBelow)).toEqual(Array(12).fill(["inner"]));
  expect(attribute(named(spans, "inner")[0], "key")).toBe("[KEY]");
  expect(attribute(named(spans, "checkpoint")[0], "lockstep.size_bytes")).toBeGreaterThan(400_000);
});

test("a long job's trace is short, covers every superstep once, and names the slow one's straggler", async () => {
  const { spans, env } = await receiverForTest();
  const [supersteps, slowAt] = [3_000, 2_345];
  const flags = ["--containers", 2, "--partitions", 4, "--max-supersteps", supersteps, "--param", `slowAt=${slowAt}`];
  const { json } = await lockstep(["run", tracedJob(), ...flags, "--json"], { env });
  const root = expectOneConnectedTrace(spans, json.traceId);
  expect(spans.length).toBeLessThan(4_000);

  const firstOf = (span) => attribute(span, "lockstep.superstep");
  const steps = named(spans, "superstep", "supersteps").sort((a, b) => firstOf(a) - firstOf(b));
  const ends = steps.map((span) => firstOf(span) + (attribute(span, "lockstep.supersteps") ?? 1));
  expect([0, ...ends]).toEqual([...steps.map(firstOf), supersteps]);
  const phases = [...steps, ...named(spans, "queue", "allocate", "loading", "finish")];
  expect(phases.reduce((sum, span) => sum + msOf(span), 0) / msOf(root)).toBeCloseTo(1, 1);

  const slow = named(steps, "superstep").find((span) => firstOf(span) === slowAt);
  expect(attribute(slow, "lockstep.straggler.partition")).toBe(3);
  expect(named(childrenOf(spans, slow), "compute", "wait").filter((span) => msOf(span) > 1_000)).toHaveLength(2);
  expect(named(spans, "outer")).toHaveLength(4 * named(spans, "superstep").length);
});

test.skipIf(lacks("Jaeger", findJaeger()))(
  "Jaeger has one whole trace of a job whose container and application-master were killed",
  async () => {
    const jaeger = await startJaeger();
    const cluster = await clusterForTest({ lease: "2s", env: jaeger.env });
    const probe = await probeInMidJob(cluster, { holds: ["compute-7"] });
    const { traceId, containers } = probe.status;
    const namesIn = (trace) => trace?.spans.map(({ operationName }) => operationName) ?? [];
    signal(containers.find(({ isMaster }) => isMaster).pid, "SIGKILL");
    await probe.until(({ epochs }) => epochs === 2);
    probe.release("compute-5");
    await probe.until(({ supersteps }) => supersteps === 7);
    await eventually("the recovery's span", async () => namesIn(await jaeger.trace(traceId)).includes("recover"));
    await cluster.applicationMasters[0].restart();
    await cluster.logged(({ msg }) => msg.startsWith("Adopted the job"));
    probe.release("compute-7");
    await probe.finished();

    const trace = await eventually("the job's end", async () => {
      const found = await jaeger.trace(traceId);
      return ["job", "finish", "barrier"].every((name) => namesIn(found).includes(name)) && found;
    });
    const ids = new Set(trace.spans.map(({ spanID }) => spanID));
    const roots = trace.spans.filter(({ references }) => !references.some(({ spanID }) => ids.has(spanID)));
    expect(roots).toMatchObject([{ operationName: "job", references: [] }]);
    expect(new Set(Object.values(trace.processes).map(({ serviceName }) => serviceName))).toEqual(services);
    const tag = (span, name) => span.tags.find(({ key }) => key === name)?.value;
    const shown = trace.spans.filter(({ operationName }) => operationName === "superstep");
    expect(shown.map((span) => Number(tag(span, "lockstep.superstep")))).toEqual(expect.arrayContaining([0, 4, 5, 8]));
    expect(
      tag(
        trace.spans.find(({ operationName }) => operationName === "recover"),
        "otel.status_code",
      ),
    ).toBe("ERROR");
  },
);

test("the root span outlasts a resource-manager that dies before it is exported", async () => {
  const { spans, env } = await receiverForTest();
  // This one takes spans and never answers.
  const stuck = createServer((socket) => socket.on("error", () => undefined).resume()).listen(0, "127.0.0.1");
  await once(stuck, "listening");
  onTestFinished(() => void stuck.close());
  const cluster = await clusterForTest({ lease: "2s", env });
  const [manager] = cluster.resourceManagers;
  await manager.restart({ OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${stuck.address().port}` });
  const { state, traceId } = await cluster.run(jobWith(""), { containers: 1 });
  await manager.kill();
  expect({ state, roots: named(spans, "job") }).toEqual({ state: "SUCCEEDED", roots: [] });
  await manager.start();
  expect(await eventually("the root", () => named(spans, "job")[0])).toMatchObject({ traceId });
  await eventually("its mark to go", () => readdirSync(join(cluster.storage, "untraced")).length === 0);
});

test("a collector that is down fails no job", async () => {
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${await freePort()}` };
  expect(await lockstep(["run", jobWith(""), "--containers", 1, "--json"], { env })).toMatchObject({
    status: 0,
    json: { result: 24 },
  });
});
