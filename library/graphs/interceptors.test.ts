// Graph jobs that an interceptor ends early, in any of their supersteps.
import { expect, test } from "vitest";
import { runGraph } from "../../engine/graph/fixtures.js";
import { interceptor, vertexProgram } from "../../sdk/index.js";
import { loadBuiltin } from "../registry.js";

/** A path whose every edge leads to another rank, so that each takes a superstep. */
const path = [0, 10, 1, 11, 2, 12, 3, 13, 4, 14, 5, 15];
const edges = path.slice(1).map((to, at) => [path[at], to]);

const stopAt = (superstep) =>
  interceptor({
    name: "stopper",
    needs: ["stop"],
    master: { beforeSuperstep: (ctx) => ctx.superstep === superstep && ctx.stop("Enough.") },
  });

/** The outcomes of a stop in each of the first `count` supersteps. */
async function stoppedRuns(job, params, count, chaos = 0) {
  const outcomes = [];
  for (let superstep = 0; superstep < count; superstep++) {
    const outcome = await runGraph(job, edges, { params, chaos, partitions: 2, interceptors: [stopAt(superstep)] });
    expect(outcome.endedEarly).toEqual({ interceptor: "stopper", reason: "Enough." });
    outcomes.push(outcome);
  }
  return outcomes;
}

const builtin = async (name) => (await loadBuiltin(name)).job;

test.each([
  ["pagerank", { converged: false }],
  ["cdlp", { settled: false }],
])("%s gives what as many iterations would, also under chaos", async (name, shortfall) => {
  const job = await builtin(name);
  const outcomes = await stoppedRuns(job, {}, 9, 0.1);
  for (const { result, values } of outcomes) {
    expect(result).toMatchObject(shortfall);
    expect(values).toEqual(
      (await runGraph(job, edges, { partitions: 2, params: { iterations: result.iterations } })).values,
    );
  }
  expect(outcomes.at(-1).result.iterations).toBeGreaterThan(outcomes[0].result.iterations);
});

test.each([
  ["bfs", { source: 0 }],
  ["wcc", {}],
])("%s gives every vertex at least its true value, and warns", async (name, params) => {
  const job = await builtin(name);
  const whole = await runGraph(job, edges, { params, partitions: 2 });
  const numberOf = (text) => (Number.isFinite(Number(text)) ? Number(text) : Infinity);
  for (const { values, warnings } of await stoppedRuns(job, params, 8)) {
    expect(values).not.toEqual(whole.values);
    expect(Object.keys(values)).toEqual(Object.keys(whole.values));
    for (const id of path) expect(numberOf(values[id])).toBeGreaterThanOrEqual(Number(whole.values[id]));
    expect(warnings).toEqual(["The job was ended early, before it had followed every path."]);
  }
});

test("a vertex program that never halts, and keeps adding vertices, gives its values so far", async () => {
  const job = vertexProgram({
    initial: () => 100,
    compute(vertex, _messages, ctx) {
      vertex.value++;
      if (vertex.id === 0) ctx.addVertex(100 + ctx.superstep);
    },
  });
  const outcomes = await stoppedRuns(job, {}, 12);
  for (const { result, values } of outcomes) {
    const rounds = result.supersteps;
    const added = Array.from({ length: rounds - 1 }, (_, round) => [100 + round, 99 + rounds - round]);
    const expected = [...path.map((id) => [id, 100 + rounds]), ...added];
    expect(values).toEqual(Object.fromEntries(expected.map(([id, value]) => [id, String(value)])));
  }
  expect(outcomes.at(-1).result.supersteps).toBeGreaterThan(2);
});

test("lcc has nothing to give before its end, and refuses", async () => {
  await expect(stoppedRuns(await builtin("lcc"), {}, 1)).rejects.toThrow(/"stopper" needs to end the job early/);
});
