import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { CheckpointSchedule } from "../../engine/graph/checkpoint-schedule.js";
import { runGraph, smallGraphs } from "../../engine/graph/fixtures.js";
import { builtin } from "./cdlp.js";

const run = (edges, options) => runGraph(builtin.job, edges, options);
const range = (length, item) => Array.from({ length }, (_, at) => item(at));
const clique = (first, size) => range(size, (a) => range(a, (b) => [first + a, first + b])).flat();

test.for([
  ["a lone edge", [[1, 2]], 1, 2],
  ["a star", range(9, (at) => [0, at + 1]), 1, 10],
  ["a star whose hub has the greatest id", range(9, (at) => [at, 99]), 1, 10],
  ["fifty lone edges", range(50, (at) => [at, at + 50]), 50, 2],
  ["twenty stars", range(100, (at) => [at % 20, at + 20]), 20, 6],
  ["two triangles with a bridge, and a lone edge", [...clique(0, 3), ...clique(3, 3), [2, 3], [8, 9]], 3, 3],
  ["three buyers of the same five things", range(15, (at) => [at % 3, 10 + (at % 5)]), 1, 8],
])("without a count, it finds the communities of %s", async ([, edges, communities, largest]) => {
  expect((await run(edges)).result).toMatchObject({ settled: true, communities, largest });
});

test("without a count, each vertex ends with a commonest label of its neighbours, at any partition count", async () => {
  const property = fc.asyncProperty(smallGraphs, fc.integer({ min: 1, max: 30 }), async (graph, most) => {
    // Sparse graphs are those that flip.
    const edges = graph.edges.slice(0, most);
    const { values, result } = await run(edges, { partitions: graph.partitions });
    expect(await run(edges, { partitions: 1 })).toMatchObject({ values, result });
    expect(result.settled).toBe(true);
    for (const [id, own] of Object.entries(values)) {
      const ends = edges.flatMap(([from, to]) => (from === Number(id) ? [to] : to === Number(id) ? [from] : []));
      const count = (label) => ends.filter((end) => values[end] === label).length;
      expect(count(own)).toBe(Math.max(...ends.map((end) => count(values[end]))));
    }
  });
  await fc.assert(property, { seed: 6, numRuns: 60 });
});

test("the iterations that a path takes do not grow with its length", async () => {
  const { result } = await run(range(5_000, (at) => [at, at + 1]));
  expect(result).toMatchObject({ settled: true, iterations: expect.toSatisfy((iterations) => iterations < 30) });
});

test("with a count, a lone edge flips, and the result says that it has not settled", async () => {
  for (const iterations of [0, 11, 12]) {
    const { values, result } = await run("1 2\n", { params: { iterations } });
    expect(values).toEqual(iterations % 2 === 0 ? { 1: "1", 2: "2" } : { 1: "2", 2: "1" });
    expect(result).toMatchObject({ iterations, settled: false, communities: 2 });
  }
});

test("with a count, it has settled once an iteration has changed no label on any partition", async () => {
  const settledAfter = async (iterations, edges) => (await run(edges, { params: { iterations } })).result.settled;
  expect(await settledAfter(2, clique(0, 3))).toBe(false);
  expect(await settledAfter(3, clique(0, 3))).toBe(true);
  expect(await settledAfter(50, clique(0, 3))).toBe(true);
  expect(await settledAfter(3, [...clique(0, 3), [8, 9]])).toBe(false);
});

test("without a count, it gives the same bits under chaos, from checkpoints of both kinds of iteration", async () => {
  const isDue = vi.spyOn(CheckpointSchedule.prototype, "isDue").mockReturnValue(true);
  onTestFinished(() => isDue.mockRestore());
  const path = range(200, (at) => [at, at + 1]);
  const clean = await run(path);
  expect(clean.result.iterations).toBeGreaterThan(11);
  expect(await run(path, { chaos: 0.3 })).toEqual(clean);
});
