import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { lockstep } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { freePort } from "../support/ports.js";
import { eventually } from "../support/processes.js";
import { clusterForTest } from "../support/test-cluster.js";

const services = new Set(["resource-manager", "application-master", "sync-barrier", "worker"]);

/** The length-delimited values of one field of a protobuf message, which is all that these checks need of OTLP. */
function field(message, wanted) {
  const values = [];
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1, byte = 128; byte >= 128; scale *= 128) value += ((byte = message[at++]) & 127) * scale;
    return value;
  };
  while (at < message.length) {
    const tag = varint();
    const length = [() => (varint(), 0), () => 8, varint, undefined, undefined, () => 4][tag & 7]();
    if (tag >> 3 === wanted) values.push(message.subarray(at, at + length));
    at += length;
  }
  return values;
}

const fromProtobuf = (request) =>
  field(request, 1).flatMap((group) => {
    const name = field(field(group, 1)[0], 1).find((attribute) => String(field(attribute, 1)) === "service.name");
    const service = String(field(field(name, 2)[0], 1));
    const hex = (span, number) => field(span, number)[0]?.toString("hex");
    return field(group, 2)
      .flatMap((scope) => field(scope, 2))
      .map((span) => ({
        service,
        traceId: hex(span, 1),
        spanId: hex(span, 2),
        parentSpanId: hex(span, 4),
        name: String(field(span, 5)),
      }));
  });

const fromJson = (request) =>
  JSON.parse(request).resourceSpans.flatMap(({ resource, scopeSpans }) => {
    const service = resource.attributes.find(({ key }) => key === "service.name").value.stringValue;
    return scopeSpans.flatMap(({ spans }) => spans.map((span) => ({ ...span, service })));
  });

async function startReceiver(protocol) {
  const spans = [];
  const paths = new Set();
  const server = (protocol === "grpc" ? createHttp2Server : createServer)(async (request, response) => {
    const body = await buffer(request);
    paths.add(request.url);
    spans.push(
      ...(protocol === "http/json" ? fromJson(body) : fromProtobuf(body.subarray(protocol === "grpc" ? 5 : 0))),
    );
    if (protocol !== "grpc") return void response.end();
    response.setHeader("content-type", "application/grpc");
    response.addTrailers({ "grpc-status": "0" });
    response.end(Buffer.alloc(5));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const env = {
    OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
  };
  return { spans, paths, env };
}

/** Returns the one span whose parent is not in the trace. */
function expectOneConnectedTrace(spans, traceId) {
  expect(new Set(spans.map((span) => span.traceId))).toEqual(new Set([traceId]));
  expect(new Set(spans.map(({ service }) => service))).toEqual(services);
  expect(spans.filter(({ name }) => name === "load")).toHaveLength(2);
  const roots = spans.filter(({ parentSpanId }) => !spans.some(({ spanId }) => spanId === parentSpanId));
  expect(roots).toMatchObject([{ name: "job", service: "resource-manager" }]);
  return roots[0];
}

test.for(["grpc", "http/protobuf", "http/json"])(
  "`run` has exported one connected trace over %s when it exits",
  async (protocol) => {
    const { spans, paths, env } = await startReceiver(protocol);
    const { json } = await lockstep(["run", jobWith(""), "--containers", 2, "--json"], { env });
    expect(expectOneConnectedTrace(spans, json.traceId).parentSpanId).toBeFalsy();
    expect([...paths]).toEqual([
      protocol === "grpc" ? "/opentelemetry.proto.collector.trace.v1.TraceService/Export" : "/v1/traces",
    ]);
  },
);

test("separate services continue the caller's trace", async () => {
  const { spans, env } = await startReceiver("http/json");
  const cluster = await clusterForTest({ lease: "2s", env: { ...env, OTEL_BSP_SCHEDULE_DELAY: "50" } });
  const [traceId, callerId] = ["ab".repeat(16), "cd".repeat(8)];
  const { json } = await cluster.lockstep(["submit", jobWith(""), "--containers", 2, "--wait", "--json"], {
    env: { TRACEPARENT: `00-${traceId}-${callerId}-01` },
  });
  expect(json.traceId).toBe(traceId);
  await eventually("the last spans", () =>
    ["job", "epoch", "barrier", "container"].every((name) => spans.some((span) => span.name === name)),
  );
  expect(expectOneConnectedTrace(spans, traceId).parentSpanId).toBe(callerId);
});

test("a collector that is down fails no job", async () => {
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${await freePort()}` };
  expect(await lockstep(["run", jobWith(""), "--containers", 1, "--json"], { env })).toMatchObject({
    status: 0,
    json: { result: 24 },
  });
});
