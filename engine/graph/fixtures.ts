import fc from "fast-check";
import { join } from "node:path";
import { RetryableError } from "../../base/errors.js";
import { runLocal } from "../../sdk/run-local.js";
import { scratch } from "../../test/support/scratch.js";
import { runPlaced } from "../peers/fixtures.js";
import { checkpointKey, sparseAllToAllKey } from "../peers/internals.js";

const edgeText = (edges) => edges.map((edge) => `${edge.join(" ")}\n`).join("");

/** The `[id, value]` pairs of saved files, in the order of their names. */
export const pairsIn = (saved) =>
  Object.keys(saved)
    .sort()
    .flatMap((name) => Buffer.from(saved[name]).toString().slice(0, -1).split("\n"))
    .map((line) => line.split("\t"));

/** Runs a graph job on edges, given as text or as arrays of cells, and on any list of vertices. */
export async function runGraph(job, edges, { vertices, ...options } = {}) {
  const folder = scratch({
    "edges.txt": typeof edges === "string" ? edges : edgeText(edges),
    "vertices.txt": vertices?.join("\n") ?? "",
  });
  const files = vertices ? { vertices: join(folder, "vertices.txt") } : {};
  const outcome = await runLocal(job, { inputs: [join(folder, "edges.txt")], files, partitions: 3, ...options });
  const pairs = pairsIn(outcome.saved);
  return { ...outcome, pairs, values: Object.fromEntries(pairs) };
}

/** A job that fails once, in the exchange after its first checkpoint. `restarts` has each run's first superstep. */
export function interrupted(job) {
  const restarts = [];
  let untilFailure = Infinity;
  const run = (peer) => {
    if (peer.rank > 0) return job.run(peer);
    const isFirstRun = restarts.push(peer.superstep) === 1;
    const checkpoint = (state, common) => {
      untilFailure = isFirstRun ? 1 : Infinity;
      return peer[checkpointKey](state, common);
    };
    const exchange = (outgoing) => {
      if (--untilFailure === 0) throw new RetryableError("interrupted");
      return peer[sparseAllToAllKey](outgoing);
    };
    return job.run(
      Object.create(peer, { [checkpointKey]: { value: checkpoint }, [sparseAllToAllKey]: { value: exchange } }),
    );
  };
  return { job: { ...job, run }, restarts };
}

/** Edges `[from, to, weight]` with repeats and self-loops, and a partition count. */
export const smallGraphs = fc.record({
  edges: fc
    .integer({ min: 1, max: 25 })
    .chain((most) =>
      fc.array(fc.tuple(fc.nat(most), fc.nat(most), fc.nat(40)), { minLength: 1, maxLength: 90, size: "max" }),
    )
    .map((edges) => edges.map(([from, to, weight]) => [7 * from - 30, 7 * to - 30, weight / 10])),
  directed: fc.boolean(),
  partitions: fc.integer({ min: 1, max: 9 }),
});

/** Loads a graph job's partitions. The result runs it, or a wrapper of it, under the placements of `runPlaced`. */
export async function loadGraph(job, edges, options) {
  const given = { data: [], params: undefined };
  function keep(peer) {
    given.data[peer.rank] = peer.data;
    given.params = peer.params;
  }
  await runGraph({ ...job, run: keep }, edges, options);
  return (placements, wrapper = job) => runPlaced(wrapper, placements, given);
}
