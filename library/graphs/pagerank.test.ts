import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { CheckpointSchedule } from "../../engine/graph/checkpoint-schedule.js";
import { runGraph, smallGraphs } from "../../engine/graph/fixtures.js";
import { builtin } from "./pagerank.js";

const run = (edges, params, options) => runGraph(builtin.job, edges, { params, ...options });

/** The limit of the power iteration, straight from its definition. */
function definedRanks(ids, arcs, seeds) {
  const totalOf = (id) => arcs.reduce((sum, [from, , weight]) => sum + (from === id ? weight : 0), 0);
  const totals = new Map(ids.map((id) => [id, totalOf(id)]));
  let ranks = new Map(ids.map((id) => [id, 1 / ids.length]));
  for (let iteration = 0; iteration < 250; iteration++) {
    const dangling = ids.reduce((sum, id) => sum + (totals.get(id) > 0 ? 0 : ranks.get(id)), 0);
    const next = new Map(ids.map((id) => [id, seeds.includes(id) ? (0.15 + 0.85 * dangling) / seeds.length : 0]));
    for (const [from, to, weight] of arcs) {
      if (weight > 0) next.set(to, next.get(to) + (0.85 * ranks.get(from) * weight) / totals.get(from));
    }
    ranks = next;
  }
  return ranks;
}

test("with and without weights and seeds, each rank is within 1e-9 of its limit", async () => {
  const property = fc.asyncProperty(smallGraphs, fc.boolean(), fc.nat(3), async (graph, weighted, seedCount) => {
    const { directed, partitions } = graph;
    const edges = graph.edges.map(([from, to, weight]) => [from, to, weight < 1 ? 0 : weight]);
    const ids = [...new Set(edges.flatMap(([from, to]) => [from, to]))];
    const seeds = seedCount > 0 ? ids.slice(0, seedCount) : undefined;
    const arcs = edges.flatMap(([from, to, given]) => {
      const weight = weighted ? given : 1;
      return [[from, to, weight], ...(directed || from === to ? [] : [[to, from, weight]])];
    });
    const { values, result } = await run(edges, { directed, weighted, seeds }, { partitions });
    expect(result).toMatchObject({ converged: true, weighted });
    for (const [id, rank] of definedRanks(ids, arcs, seeds ?? ids))
      expect(Math.abs(values[id] - rank)).toBeLessThan(1e-9);
  });
  await fc.assert(property, { seed: 7, numRuns: 40 });
});

test("a rank that creeps towards its limit is within 1e-9 of it too", async () => {
  const { values } = await run("1 1 999\n1 2 1\n2 2 1\n", { weighted: true, damping: 0.95 }, { partitions: 1 });
  expect(Math.abs(values[1] - 0.025 / (1 - 0.95 * 0.999))).toBeLessThan(1e-9);
});

test("what no seed reaches has a rank of 0, and seeds may be text with commas", async () => {
  const edges = "from,to\nann,bob\nbob,ann\ncy,dee\ndee,cy\neve,ann\n";
  const { values } = await run(edges, { seeds: "ann,bob" });
  expect(values).toEqual({ ann: "0.5", bob: "0.5", cy: "0", dee: "0", eve: "0" });
  expect((await run(edges, { seeds: "ann, bob" })).values).toEqual(values);
  expect((await run("1 2\n", { seeds: 2, damping: 0 })).values).toEqual({ 1: "0", 2: "1" });
});

test("weights and seeds are in its checkpoints", async () => {
  const isDue = vi.spyOn(CheckpointSchedule.prototype, "isDue").mockReturnValue(true);
  onTestFinished(() => isDue.mockRestore());
  const edges = Array.from({ length: 90 }, (_, at) => [at % 31, (at * at) % 37, at % 4]);
  const params = { weighted: true, seeds: [3, 30] };
  expect(await run(edges, params, { chaos: 0.1 })).toEqual(await run(edges, params));
});

test.for([
  ["1 2\n", { seeds: [1, 3] }, 'The seed "3" is not a vertex of the graph.'],
  ["1 2\n", { seeds: ["one"] }, 'The seed "one" is not a vertex of the graph.'],
  ["1 2\n", { seeds: [1, 2, "1"] }, 'The seed "1" is given twice.'],
  ["1 2\n", { seeds: [] }, "give at least one id"],
  ["1 2\n", { seeds: "[]" }, "give at least one id"],
  ["1 2\n", { seeds: "" }, "give at least one id"],
  ["1 2\n", { seeds: '{"1":0.5}' }, "give a list of ids"],
  ["a,b,c,d\n1,2,3,4\n", {}, "For example, pass --param from=NAME --param to=NAME."],
  ["1 2\n", { seeds: { 1: 0.5 } }, "give a list of ids"],
  ["1 2\n", { seeds: [2 ** 53] }, 'Parameter "seeds.0"'],
  ["1 2\n", { weighted: true }, "The input has no column that is known to hold weights."],
  ["1 2 3\n", { weighted: true, weight: false }, "Give one of the two."],
  ["1 2 1\n2 3 -0.5\n", { weighted: true }, "the weight is -0.5, and this job needs weights of 0 or more."],
  ["from,to,weight\n1,2,1\n2,3,\n", { weighted: true }, /line 3, column "weight": .*missing/],
  ["1 2 1e308\n1 3 1e308\n", { weighted: true }, 'The weights of the edges from "1" add up to Infinity'],
])("it refuses %j with %j", async ([edges, params, message]) => {
  await expect(run(edges, params)).rejects.toThrow(message);
});
