import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { runLocal, vertexProgram } from "../../sdk/index.js";
import { CheckpointSchedule } from "../graph/checkpoint-schedule.js";
import { runGraph, smallGraphs } from "../graph/fixtures.js";
import { EdgeStore } from "./edge-store.js";
import { restless, runByDefinition } from "./fixtures.js";

function checkpointEvery(rounds) {
  const isDue = vi.spyOn(CheckpointSchedule.prototype, "isDue").mockImplementation(function () {
    this.calls = (this.calls ?? 0) + 1;
    return this.calls % rounds === 0;
  });
  onTestFinished(() => isDue.mockRestore());
}

const idStyles = { integers: (n) => 7 * n - 30, text: (n) => `v${7 * n}` };

/** A random graph with or without weights, and a program that changes it. */
const cases = (idOf) =>
  fc.tuple(smallGraphs, fc.boolean()).map(([{ edges, directed, partitions }, hasWeights]) => {
    const renamed = edges.map(([from, to, weight]) => [idOf((from + 30) / 7 + 2), idOf((to + 30) / 7 + 2), weight]);
    const input = renamed.map((edge) => edge.slice(0, hasWeights ? 3 : 2));
    const definition = restless({ directed, rounds: 8, idCount: 32, idOf });
    const text = [hasWeights ? "from,to,weight" : "from,to", ...input].join("\n");
    const { pairs, result } = runByDefinition(definition, input);
    return { definition, text, partitions, expected: { pairs, result } };
  });

describe.for(Object.entries(idStyles))("random changes to a graph whose ids are %s", ([, idOf]) => {
  test("follow the rules at any partition count", async () => {
    const property = fc.asyncProperty(cases(idOf), async ({ definition, text, partitions, expected }) => {
      expect(await runGraph(vertexProgram(definition), text, { partitions })).toMatchObject(expected);
    });
    await fc.assert(property, { seed: 8, numRuns: 30 });
  });

  test.for([2, 1000])("give the same bits under chaos, with a checkpoint every %i rounds", async (rounds) => {
    checkpointEvery(rounds);
    let restarts = 0;
    const property = fc.asyncProperty(cases(idOf), fc.nat(), async ({ definition, text, expected }, seed) => {
      const job = vertexProgram(definition);
      function run(peer) {
        restarts += Number(rounds === 2 ? peer.restored?.changed !== undefined : peer.rank === 0);
        return job.run(peer);
      }
      const chaotic = await runGraph({ ...job, run }, text, { seed, chaos: 0.06 });
      expect(chaotic).toMatchObject(expected);
      expect(chaotic).toEqual(await runGraph(job, text, { seed }));
    });
    await fc.assert(property, { seed: 9, numRuns: 6 });
    expect(restarts).toBeGreaterThan(12);
  });
});

test("a combiner gets the messages along added edges in their order", async () => {
  const property = fc.asyncProperty(cases(idStyles.integers), async ({ definition, text, partitions, expected }) => {
    // The program joins its messages with commas.
    const job = vertexProgram({ ...definition, combine: (a, b) => `${a},${b}` });
    expect(await runGraph(job, text, { partitions })).toMatchObject(expected);
  });
  await fc.assert(property, { seed: 10, numRuns: 20 });
});

/** Each vertex calls `change` in superstep 0, and then shows its value, its edges and its messages. */
const changing = (change, members) =>
  vertexProgram({
    initial: (_vertex, ctx) => `initial@${ctx.superstep}`,
    compute(vertex, messages, ctx) {
      if (ctx.superstep === 0) return change(ctx, vertex);
      const edges = Array.from(vertex.edges, ({ target, weight }) => `${target}:${weight}`);
      vertex.value = [vertex.value, ...edges, ...messages].join(" ");
      vertex.halt();
    },
    ...members,
  });

test("removals come before additions, whatever the order of the calls", async () => {
  const job = changing((ctx, vertex) => {
    if (vertex.id !== 1) return;
    ctx.addEdge(1, 3, 9);
    ctx.addVertex(2, "new");
    vertex.send(2, "hello");
    ctx.removeVertex(2);
    ctx.removeEdges(1, 3);
  });
  const { values, result } = await runGraph(job, "1 2\n1 3\n1 3\n2 3\n3 2\n3 1\n");
  expect(values).toEqual({ 1: "initial@0 3:9", 2: "new hello", 3: "initial@0 1:1" });
  expect(result).toMatchObject({ vertices: 3, edges: 2 });
});

test("the first to add a vertex gives its value, and an edge adds the ends that it lacks", async () => {
  const job = changing((ctx, { id }) => {
    ctx.addEdge(-5, 2n ** 63n, id);
    ctx.addVertex(9, `by ${id}`);
    ctx.addVertex(1, "ignored");
  });
  expect((await runGraph(job, "2 1\n")).pairs).toEqual([
    ["-5", `initial@1 ${2n ** 63n}:1 ${2n ** 63n}:2`],
    ["1", "initial@0"],
    ["2", "initial@0 1:1"],
    ["9", "by 1"],
    [String(2n ** 63n), "initial@1"],
  ]);
});

test("a message to a removed vertex is dropped, and one to an id that never was a vertex fails the job", async () => {
  const sendingTo = (to) =>
    changing((ctx, vertex) => {
      ctx.removeVertex(to);
      vertex.send(to, "hello");
    });
  expect((await runGraph(sendingTo(2), "1 2\n")).values).toEqual({ 1: "initial@0" });
  await expect(runGraph(sendingTo(3), "1 2\n")).rejects.toThrow("sent to 3, which is not a vertex of the graph.");
});

test.for([
  ["says that it is undirected", "% sym\n1 2\n2 3\n", { 2: "initial@0 3:1", 3: "initial@0 2:1 1:1" }, 2],
  [
    "has both kinds",
    "Source,Target,Type\n1,2,Undirected\n2,3,Directed\n",
    { 2: "initial@0 1:1 3:1", 3: "initial@0" },
    3,
  ],
])("changes follow the direction of a file that %s", async ([, text, expected, edges]) => {
  const job = changing((ctx, { id }) => (id === 1 ? ctx.removeEdges(1, 2) : id === 2 && ctx.addEdge(1, 3)));
  expect(await runGraph(job, text, { partitions: 8 })).toMatchObject({ values: expected, result: { edges } });
});

test("each added vertex has its own copy of a value, and a large one stays whole", async () => {
  const job = vertexProgram({
    initial: () => [],
    compute(vertex, _messages, ctx) {
      if (ctx.superstep === 0 && vertex.id === 1) {
        const cells = new Float64Array(20_000);
        for (const id of [3, 4]) ctx.addVertex(id, cells);
        cells[0] = 100;
        vertex.sendToNeighbors(0);
      }
      if (vertex.id > 2) vertex.value[0] += vertex.id;
      if (ctx.superstep < 3) return;
      vertex.value = vertex.value[0] ?? 0;
      vertex.halt();
    },
  });
  expect((await runGraph(job, "1 2\n", { partitions: 1 })).values).toEqual({ 1: "0", 2: "0", 3: "9", 4: "12" });
});

test("a graph may end empty, and a round with changes takes one more superstep", async () => {
  const run = (compute) => runLocal(vertexProgram({ initial: () => 0, compute }), { rows: [{ from: 1, to: 2 }] });
  const emptied = await run(({ id }, _messages, ctx) => ctx.removeVertex(id));
  expect([emptied.result, emptied.saved]).toEqual([{ vertices: 0, edges: 0, supersteps: 1, aggregated: {} }, {}]);
  expect(emptied.supersteps).toBe((await run((vertex) => vertex.halt())).supersteps + 1);
});

test("a change touches only the rows that it concerns", async () => {
  const remove = vi.spyOn(EdgeStore.prototype, "remove");
  const copyRows = vi.spyOn(EdgeStore.prototype, "copyRows");
  const indexSources = vi.spyOn(EdgeStore.prototype, "indexSources");
  onTestFinished(() => vi.restoreAllMocks());
  const job = vertexProgram({
    initial: () => 0,
    compute(vertex, _messages, ctx) {
      if (vertex.id !== 0 || ctx.superstep === 100) return vertex.halt();
      ctx.removeVertex(10 * ctx.superstep + 5);
      ctx.addEdge(0, -1 - ctx.superstep);
    },
  });
  const path = Array.from({ length: 3_000 }, (_, at) => [at, at + 1]);
  expect((await runGraph(job, path, { partitions: 1 })).result).toMatchObject({ vertices: 3_001, edges: 2_900 });
  expect([remove, copyRows, indexSources].map(({ mock }) => mock.calls.length)).toEqual([200, 1, 1]);
});

test.for([
  [8, "send and change nothing"],
  [9, "--max-supersteps 9 leaves no superstep to apply that"],
])("a change that a limit of %i supersteps has no room for fails the job", async ([maxSupersteps, message]) => {
  const job = changing((ctx, vertex) => [ctx.removeVertex(1), vertex.halt()]);
  await expect(runGraph(job, "1 2\n", { maxSupersteps })).rejects.toThrow(message);
});

test.for([
  ["1 2\n", (ctx) => ctx.addVertex("x"), "ctx.addVertex() got 'x', but the ids of this graph are integers"],
  ["1 2\n", (ctx) => ctx.addVertex(2n ** 64n), "integers of up to 64 bits. (vertex 1, in superstep 0 of compute)"],
  ["1 2\n", (ctx) => ctx.removeVertex(1.5), "ctx.removeVertex() got 1.5, which is not an id."],
  ["1 2\n", (ctx) => ctx.removeEdges(1), "ctx.removeEdges() got undefined, which is not an id."],
  ["1 2\n", (ctx) => ctx.addEdge(1, 2, "3"), "ctx.addEdge() got '3', which is not a weight."],
  ["1 2\n", (ctx) => ctx.addEdge(1, 2, NaN), "ctx.addEdge() got NaN, which is not a weight."],
  ["1 2\n", (ctx) => ctx.addEdge(1, 2, -1), "ctx.addEdge() got -1, and this job needs weights of 0 or more."],
  ["1 2\n", (ctx) => ctx.addVertex(3, { run: () => 0 }), "value.run is a function"],
  ["from,to\na,b\n", (ctx) => ctx.addVertex("c\td"), "an id may not be empty, or have a tab"],
  ["from,to\na,b\n", (ctx) => ctx.addEdge("a", ""), "an id may not be empty"],
])("on %j, a mistaken change fails the job: %s", async ([text, change, message]) => {
  await expect(runGraph(changing(change, { edges: { allowNegative: false } }), text)).rejects.toThrow(message);
});

test("only compute may change the graph, and only until it returns", async () => {
  const early = changing(() => undefined, { initial: (_vertex, ctx) => ctx.addVertex(3) });
  await expect(runGraph(early, "1 2\n")).rejects.toThrow("only compute may change the graph.");
  const late = changing((ctx) => void setImmediate(() => ctx.removeVertex(1)));
  await expect(runGraph(late, "1 2\n")).rejects.toThrow("ctx.removeVertex() was called");
});
