// What one superstep costs, beside the same round trip in other systems.
import { startReceiver } from "../support/otlp.js";
import { containers, resultOf } from "./cluster.js";
import { beside } from "./peers.js";

const four = containers(4);

const supersteps =
  (name, job, targets, { count = 4, cluster = {} } = {}) =>
  async () =>
    beside(name, (await resultOf(job, containers(count), cluster)).medianMs, targets, job, `workers=${count}`);

/**
 * An empty superstep on two kinds of cluster, in the order B, A, A, B, so that a drift in the machine's speed cancels.
 */
async function inTurns(a, b) {
  const times = [];
  for (const options of [b, a, a, b]) times.push((await resultOf("empty", four, options)).medianMs);
  return [(times[1] + times[2]) / 2, (times[0] + times[3]) / 2];
}

async function traced() {
  const collector = await startReceiver("http/protobuf");
  const env = { ...collector.env, LOCKSTEP_HTTP_LISTEN: "127.0.0.1:0", OTEL_METRIC_EXPORT_INTERVAL: "5000" };
  const [ours, theirs] = await inTurns({ env }, {});
  collector.close();
  if (!collector.spans.some(({ name }) => name === "superstep")) throw new Error("Nothing was traced.");
  return [{ name: "empty with traces and metrics, ms", ours, peer: "without", theirs, target: 1.1 }];
}

const overTcp = { cluster: { workerEnv: { LOCKSTEP_TRANSPORT: "tcp" } } };

async function emptyOverGrpc() {
  const overGrpc = { workerEnv: { LOCKSTEP_SYNC_CARRIER: "grpc" } };
  const [ours, theirs] = await inTurns(overGrpc, {});
  return [{ name: "empty over gRPC alone, ms", ours, peer: "framed", theirs }];
}

export const superstepRaces = {
  empty: supersteps("empty", "empty", { "Ray compiled": 0.5, MPI: 2.5, "Ray actors": 0.5 }),
  "empty-16": supersteps("empty-16", "empty", { "Ray compiled": 0.5, MPI: 2 }, { count: 16 }),
  "empty-grpc": emptyOverGrpc,
  traced,
  vector: supersteps("vector", "vector", { "Ray compiled": 1, "Ray actors": 1 }),
  "vector-tcp": supersteps("vector-tcp", "vector", { "Spark, four JVMs": 0.5 }, overTcp),
  logreg: supersteps("logreg", "logreg", { "Ray actors": 1, "Spark, one JVM": 1 / 8 }),
};
