import fc from "fast-check";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { CheckpointSchedule } from "../../engine/graph/checkpoint-schedule.js";
import { interrupted, runGraph, smallGraphs } from "../../engine/graph/fixtures.js";
import { checkParams } from "../../engine/runtime/params.js";
import { pinInputs } from "../../io/input/files/pin.js";
import { checkInputOptions } from "../../io/input/records/options.js";
import { scratch } from "../../test/support/scratch.js";
import { loadBuiltin } from "../registry.js";

const run = async (name, edges, options) => runGraph((await loadBuiltin(name)).job, edges, options);

const reversed = (edges) => edges.filter(([from, to]) => from !== to).map(([from, to, weight]) => [to, from, weight]);
const byId = (ids, value) => new Map(ids.map((id) => [id, value(id)]));

function leastOverPaths(start, arcs, cost) {
  for (let pass = 0; pass < start.size; pass++) {
    for (const [from, to, weight] of arcs) start.set(to, Math.min(start.get(to), start.get(from) + cost(weight)));
  }
  return start;
}

/** Each algorithm straight from its definition. `arcs` follow `directed`, and `both` has every edge both ways. */
const definitions = {
  bfs: ({ ids, arcs, source }) =>
    leastOverPaths(
      byId(ids, (id) => (id === source ? 0 : Infinity)),
      arcs,
      () => 1,
    ),
  sssp: ({ ids, arcs, source }) =>
    leastOverPaths(
      byId(ids, (id) => (id === source ? 0 : Infinity)),
      arcs,
      (weight) => weight,
    ),
  wcc: ({ ids, both }) =>
    leastOverPaths(
      byId(ids, (id) => id),
      both,
      () => 0,
    ),
  pagerank({ ids, arcs }) {
    const degree = byId(ids, (id) => arcs.filter(([from]) => from === id).length);
    let ranks = byId(ids, () => 1 / ids.length);
    for (let iteration = 0; iteration < 4; iteration++) {
      const dangling = ids.reduce((sum, id) => sum + (degree.get(id) ? 0 : ranks.get(id)), 0);
      const next = byId(ids, () => (0.15 + 0.85 * dangling) / ids.length);
      for (const [from, to] of arcs) next.set(to, next.get(to) + (0.85 * ranks.get(from)) / degree.get(from));
      ranks = next;
    }
    return ranks;
  },
  cdlp({ ids, both }) {
    let labels = byId(ids, (id) => id);
    for (let iteration = 0; iteration < 4; iteration++) {
      labels = byId(ids, (id) => {
        const seen = both.filter(([from]) => from === id).map(([, to]) => labels.get(to));
        const count = (label) => seen.filter((other) => other === label).length;
        return seen.toSorted((a, b) => count(b) - count(a) || a - b)[0] ?? id;
      });
    }
    return labels;
  },
  lcc: ({ ids, arcs, both }) =>
    byId(ids, (id) => {
      const around = new Set(both.filter(([from, to]) => from === id && to !== id).map(([, to]) => to));
      const links = arcs.filter(([from, to]) => from !== to && around.has(from) && around.has(to));
      return new Set(links.map(([from, to]) => `${from} ${to}`)).size / (around.size * (around.size - 1)) || 0;
    }),
};

const paramsFor = (name, source, iterations) =>
  ({ bfs: { source }, sssp: { source }, pagerank: { iterations }, cdlp: { iterations } })[name];

test.for(Object.keys(definitions))("%s follows its definition on random graphs", async (name) => {
  const property = fc.asyncProperty(smallGraphs, async ({ edges, directed, partitions }) => {
    const ids = [...new Set([...edges.flatMap(([from, to]) => [from, to]), 1])].sort((a, b) => a - b);
    const both = [...edges, ...reversed(edges)];
    const [[source]] = edges;
    const expected = definitions[name]({ ids, arcs: directed ? edges : both, both, source });
    const params = { directed, ...paramsFor(name, source, 4) };
    const { pairs, result } = await run(name, edges, { vertices: [1, source], params, partitions });
    expect(result).toMatchObject({ vertices: ids.length, edges: edges.length });
    expect(pairs.map((pair) => pair.map(Number))).toEqual(
      [...expected].map(([id, value]) => [id, expect.closeTo(value, 12)]),
    );
  });
  await fc.assert(property, { seed: 4, numRuns: 40 });
});

/** A path that changes partition at nearly every step, and a dense corner. */
const winding = [
  ...Array.from({ length: 60 }, (_, at) => [(at * 37) % 101, ((at + 1) * 37) % 101, 0.1 * at]),
  ...Array.from({ length: 25 }, (_, at) => [200 + (at % 5), 200 + Math.floor(at / 5), 1]),
];
/** It takes `lcc` several supersteps to send this one's rows. */
const band = Array.from({ length: 300_000 }, (_, at) => [Math.floor(at / 10), Math.floor(at / 10) + 1 + (at % 10)]);

test.for(Object.keys(definitions))("%s resumes from a checkpoint with the same bits", async (name) => {
  const isDue = vi.spyOn(CheckpointSchedule.prototype, "isDue").mockReturnValue(true);
  try {
    const { job } = await loadBuiltin(name);
    const edges = name === "lcc" ? band : winding;
    const options = { params: paramsFor(name, 0, 9), partitions: name === "lcc" ? 1 : 3 };
    const failing = interrupted(job);
    const outcomeOf = async (job) => JSON.stringify({ ...(await runGraph(job, edges, options)), saved: undefined });
    expect(await outcomeOf(failing.job)).toBe(await outcomeOf(job));
    expect(failing.restarts).toEqual([0, expect.toSatisfy((superstep) => superstep > 5)]);
  } finally {
    isDue.mockRestore();
  }
});

describe("ids", () => {
  test("of 64 bits are exact, and ordered as numbers", async () => {
    const [low, a, b, high] = ["-9223372036854775808", "9007199254740992", "9007199254740993", "18446744073709551615"];
    const edges = [
      [high, b],
      [a, 10],
      [10, 9],
      [low, -3],
    ];
    expect((await run("wcc", edges)).pairs).toEqual([
      [low, low],
      ["-3", low],
      ["9", "9"],
      ["10", "9"],
      [a, "9"],
      [b, b],
      [high, b],
    ]);
    expect((await run("bfs", edges, { params: { source: a } })).values).toMatchObject({ 9: "2", [b]: "Infinity" });
  });

  test("are all strings if one is, with a warning where most are integers", async () => {
    const { pairs, warnings } = await run("wcc", "9 10\n1 2\n7 007\n");
    expect(pairs).toEqual([
      ["007", "007"],
      ["1", "1"],
      ["10", "10"],
      ["2", "1"],
      ["7", "007"],
      ["9", "10"],
    ]);
    expect(warnings).toEqual(['Most ids are integers, but "007" is not, so all are compared as strings.']);
  });

  test("may be names from a CSV file", async () => {
    const csv = 'km,end,start\n5,"Den Haag, HS",Zürich\n2,Åre,"Den Haag, HS"\n';
    const params = { from: "start", to: "end", weight: "km", source: "Zürich" };
    const { pairs, result, warnings } = await run("sssp", csv, { params });
    expect(pairs).toEqual([
      ["Den Haag, HS", "5"],
      ["Zürich", "0"],
      ["Åre", "7"],
    ]);
    expect({ result, warnings }).toEqual({
      result: { vertices: 3, edges: 2, reached: 3, maxDistance: 7 },
      warnings: [],
    });
  });
});

test("pagerank runs until it converges, and lists the highest", async () => {
  const { result } = await run("pagerank", "1 2\n2 1\n3 1\n");
  const first = 0.135 / (1 - 0.85 ** 2);
  expect(result.converged).toBe(true);
  expect(result.top).toEqual(
    [first, 0.95 - first, 0.05].map((rank, at) => ({ id: at + 1, rank: expect.closeTo(rank, 8) })),
  );
  expect((await run("pagerank", "1 2\n", { params: { iterations: 0 } })).values).toEqual({ 1: "0.5", 2: "0.5" });
});

test.for([false, true])("pagerank gives what it has at the superstep limit (checkpoints: %s)", async (isDue) => {
  const schedule = vi.spyOn(CheckpointSchedule.prototype, "isDue").mockReturnValue(isDue);
  onTestFinished(() => schedule.mockRestore());
  for (const maxSupersteps of [11, 12]) {
    const { result, values, warnings } = await run("pagerank", winding, { maxSupersteps });
    const { iterations } = result;
    expect(result.converged).toBe(false);
    expect(warnings).toEqual([`PageRank stopped at --max-supersteps after ${iterations} iterations. Raise the limit.`]);
    expect(await run("pagerank", winding, { params: { iterations } })).toMatchObject({ result, values });
    const ranked = Object.entries(values).map(([id, rank]) => ({ id: Number(id), rank: Number(rank) }));
    expect(result.top).toEqual(ranked.sort((a, b) => b.rank - a.rank).slice(0, 10));
  }
});

test("ids that are fractions are compared as strings, with a warning", async () => {
  expect((await run("wcc", "1.5 2.0\n")).warnings).toEqual([expect.stringContaining('"1.5" has a decimal point')]);
});

test("a matrix that is cut off is refused, and a source is spelled as the ids are", async () => {
  const matrix = "%%MatrixMarket matrix coordinate pattern general\n4 4 5\n1 2\n2 3\n";
  await expect(run("wcc", matrix)).rejects.toThrow("3 fewer entries than its size line says");
  expect((await run("bfs", "1e+05 2\n", { params: { source: "1e+05" } })).result.reached).toBe(2);
  await expect(run("bfs", "% bip\n1 2\n", { params: { source: 1 }, partitions: 1 })).rejects.toThrow("left:1");
});

test("each edge of Gephi's has its own direction", async () => {
  const mixed = "Source,Target,Type\n1,2,Directed\n3,2,Undirected\n3,1,Undirected\n";
  const spelledOut = "1 2\n3 2\n2 3\n3 1\n1 3\n";
  for (const job of ["pagerank", "lcc"])
    expect((await run(job, mixed)).values).toEqual((await run(job, spelledOut)).values);
  expect((await run("bfs", mixed, { params: { source: 2 } })).values).toEqual({ 1: "2", 2: "0", 3: "1" });
});

test("pagerank tells apart more than 2^16 sources in one partition", async () => {
  const pairs = Array.from({ length: 70_000 }, (_, at) => [at, at < 2 ** 16 ? at : at + 1]);
  const { values } = await run("pagerank", pairs, { params: { iterations: 2, damping: 1 }, partitions: 1 });
  const share = 1 / 70_001;
  expect(values[2 ** 16 + 1] / share).toBeCloseTo(2 * share, 8);
  expect(values[2 ** 16 + 2] / share).toBeCloseTo(1 + 2 * share, 8);
});

test("a graph may have vertices and no edges", async () => {
  const { result } = await run("wcc", "# none\n", { vertices: ["id", 5, "# gone", 6] });
  expect(result).toEqual({ vertices: 2, edges: 0, components: 2, largest: 1 });
});

test("a weight that is not used, or not there, gets a warning", async () => {
  expect((await run("pagerank", "1 2 -3\n", { params: { weight: 3 } })).warnings).toEqual([
    expect.stringContaining("only sssp"),
  ]);
  expect((await run("sssp", "1 2\n", { params: { source: 1 } })).warnings).toEqual([
    expect.stringContaining("counts as 1"),
  ]);
});

test.for([
  ["bfs", "1 2\n", { source: 3 }, 'The source "3" is not a vertex of the graph.'],
  ["bfs", "1 2\n", { source: "one" }, 'The source "one" is not a vertex of the graph.'],
  ["bfs", "1 2\n", {}, 'Parameter "source" is missing'],
  ["sssp", "1 2 1\n2 3 -0.5\n", { source: 1 }, 'edges.txt line 2, column "column3": the weight is -0.5'],
  ["wcc", "# nothing\n", {}, "The input has no edges."],
  ["pagerank", "1 2\n", { damping: 1 }, "Give iterations."],
  ["lcc", "1 2\n", { source: 1 }, 'Unknown parameter "source"'],
])("%s refuses %j with %j", async ([name, edges, params, message]) => {
  await expect(run(name, edges, { params })).rejects.toThrow(message);
});

test("an unknown column or side file is refused before the job starts", async () => {
  const { job, check } = await loadBuiltin("wcc");
  const files = await pinInputs([join(scratch({ "e.csv": "a,b\n1,2\n" }), "e.csv")]);
  const submission = { input: { files, options: checkInputOptions({}) }, files: new Map() };
  await expect(check(await checkParams(job.params, '{"to":"c"}'), submission)).rejects.toThrow(
    'has no column "c". Its columns are: "a", "b".',
  );
  await expect(check({}, { ...submission, files: new Map([["vertex", "v.txt"]]) })).rejects.toThrow("vertices=PATH");
});

test.for([
  ["pagerank", /^vertex +rank\n3 +0\.\d+\n[^]*converged +no\nweighted +no$/],
  ["bfs", /reached +3\ngreatest distance +1$/],
  ["wcc", /components +1\nlargest +3$/],
  ["cdlp", /communities +1\nlargest +3$/],
  ["lcc", /mean coefficient +0.5$/],
])("%s has a summary", async ([name, pattern]) => {
  const { result } = await run(name, "1 2\n2 3\n1 3\n", { params: paramsFor(name, 1, 2) });
  expect((await loadBuiltin(name)).summarize(result)).toMatch(pattern);
});
