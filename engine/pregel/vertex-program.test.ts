import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { RetryableError, vertexProgram } from "../../sdk/index.js";
import { interrupted, runGraph, smallGraphs } from "../graph/fixtures.js";

const add = (a, b) => a + b;
const program = (members) => vertexProgram({ initial: () => 0, compute: (vertex) => vertex.halt(), ...members });

test("edges keep their input order and weights, and a target is a vertex", async () => {
  const property = fc.asyncProperty(smallGraphs, async ({ edges, directed, partitions }) => {
    const job = program({ edges: { directed }, initial: (vertex) => [...vertex.edges] });
    const expected = {};
    for (const [from, to, weight] of edges) {
      (expected[from] ??= []).push({ target: to, weight });
      expected[to] ??= [];
      if (!directed && from !== to) expected[to].push({ target: from, weight });
    }
    const { pairs } = await runGraph(job, edges, { partitions });
    expect(Object.fromEntries(pairs.map(([id, json]) => [id, JSON.parse(json)]))).toEqual(expected);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test.for([undefined, add])("messages are ordered by sender and then as sent, with the combiner %s", async (combine) => {
  const property = fc.asyncProperty(smallGraphs, async ({ edges, partitions }) => {
    const ids = [...new Set(edges.flatMap(([from, to]) => [from, to]))].sort((a, b) => a - b);
    const partnerOf = (id) => ids[(5 * ids.indexOf(id)) % ids.length];
    const job = program({
      combine,
      initial: () => "|",
      compute(vertex, messages, ctx) {
        if (combine) expect(messages.length).toBeLessThanOrEqual(1);
        vertex.value += messages.join("");
        vertex.halt();
        if (ctx.superstep > 0) return;
        vertex.send(partnerOf(vertex.id), `a${vertex.id}`);
        vertex.sendToNeighbors(`b${vertex.id}`);
        for (const { target } of vertex.edges) vertex.send(target, `c${vertex.id}`);
        vertex.send(String(partnerOf(vertex.id)), `d${vertex.id}`);
      },
    });
    const expected = Object.fromEntries(ids.map((id) => [id, "|"]));
    for (const id of ids) {
      const targets = edges.filter(([from]) => from === id).map(([, to]) => to);
      const sends = { a: [partnerOf(id)], b: targets, c: targets, d: [partnerOf(id)] };
      for (const [kind, receivers] of Object.entries(sends)) for (const to of receivers) expected[to] += kind + id;
    }
    expect((await runGraph(job, edges, { partitions })).values).toEqual(expected);
  });
  await fc.assert(property, { seed: 2, numRuns: 40 });
});

test.for([
  ["numbers", (a, b) => 3 * a + b],
  ["numbers into text", (a, b) => (b % 5 === 0 ? `${a},${b}` : a + b)],
])("a combiner folds %s in order, superstep after superstep", async ([, combine]) => {
  const property = fc.asyncProperty(smallGraphs, async ({ edges }) => {
    const job = (combine, fold) =>
      program({
        combine,
        initial: () => [],
        compute(vertex, messages, { superstep }) {
          vertex.value.push(messages.length > 0 ? messages.reduce(fold) : null);
          if (superstep === 3) return vertex.halt();
          if (vertex.id % 3 === 0) vertex.send(edges[0][0], superstep);
          vertex.sendToNeighbors(vertex.id + superstep);
        },
      });
    const valuesOf = async (job) => (await runGraph(job, edges, { partitions: 1 })).values;
    expect(await valuesOf(job(combine, combine))).toEqual(await valuesOf(job(undefined, combine)));
  });
  await fc.assert(property, { seed: 5, numRuns: 25 });
});

test.for(["message", "aggregate"])("a typed array that came as a large %s stays whole", async (how) => {
  const star = Array.from({ length: 9000 }, (_, at) => [0, at + 1]);
  const job = program({
    aggregators: { latest: { initial: undefined, combine: (_a, b) => b } },
    compute(vertex, [message], { superstep, aggregate, aggregated }) {
      if (superstep === 0 && vertex.id === 0) {
        const array = Float64Array.of(1, 2);
        vertex.sendToNeighbors(how === "message" ? array : 0);
        if (how === "aggregate") aggregate("latest", array);
      }
      if (superstep === 1 && vertex.id === 1) vertex.value = aggregated.latest ?? message;
      if (superstep === 3) vertex.halt();
    },
  });
  expect((await runGraph(job, star, { partitions: 1 })).values[1]).toBe("[1,2]");
});

test("a halted vertex sleeps until a message wakes it, and stays awake until it halts again", async () => {
  const path = Array.from({ length: 300 }, (_, at) => [at, at + 1]);
  const job = program({
    initial: () => [],
    compute({ id, value, halt, sendToNeighbors }, messages, { superstep, count }) {
      value.push(superstep);
      count("computed");
      if (messages.length > 0) return;
      if (superstep > 0 ? id < 102 : id === 99) sendToNeighbors(null);
      halt();
    },
  });
  const { values, result, counters } = await runGraph(job, path, { partitions: 2 });
  expect(values).toMatchObject({ 99: "[0]", 100: "[0,1,2]", 101: "[0,3,4]", 102: "[0,5,6]", 103: "[0]" });
  expect(result).toEqual({ vertices: 301, edges: 300, supersteps: 7, aggregated: {} });
  expect(counters).toEqual({ computed: 307 });
});

test("aggregators give the total of the superstep before, in the order of ids", async () => {
  const job = program({
    aggregators: { trail: { initial: ">", combine: add }, unused: { initial: 7, combine: add } },
    initial: () => [],
    compute(vertex, _messages, ctx) {
      vertex.value.push(ctx.aggregated.trail);
      ctx.aggregate("trail", `${vertex.id * (ctx.superstep + 1)}`);
      if (ctx.superstep === 1) vertex.halt();
    },
  });
  const { values, result } = await runGraph(job, "3 1\n2 4\n");
  expect(values[4]).toBe('[">",">1234"]');
  expect(result.aggregated).toEqual({ trail: ">2468", unused: 7 });
});

test("an id is a number where that is exact, and a bigint beyond", async () => {
  const job = program({
    initial: ({ id, edges }) => `${typeof id} ${edges.length} ${typeof edges.at(-1)?.target} ${edges.at(0)?.weight}`,
  });
  const { values } = await runGraph(job, "9007199254740991 9007199254740993\n");
  expect(values).toEqual({
    "9007199254740991": "number 1 bigint 1",
    "9007199254740993": "bigint 0 undefined undefined",
  });
});

test("values of any kind stay on their line", async () => {
  const kinds = [1.5, Infinity, 2n ** 70n, "plain", "a\tb", '"quoted"', undefined, new Set([1])];
  const job = program({ initial: async ({ id }) => kinds[id] });
  const { pairs } = await runGraph(job, "0 1\n2 3\n4 5\n6 7\n", { partitions: 1 });
  const texts = ["1.5", "Infinity", "1180591620717411303424", "plain", '"a\\tb"', '"\\"quoted\\""', "null", "[1]"];
  expect(pairs.map(([, text]) => text)).toEqual(texts);
});

test("compute may be async, and the edges' options may follow the parameters", async () => {
  const job = program({
    edges: (params) => ({ from: params.start, to: "b", weight: false }),
    async compute(vertex) {
      await new Promise(setImmediate);
      vertex.value = vertex.edges.at(0)?.target ?? "none";
      vertex.halt();
    },
  });
  const { values } = await runGraph(job, "b,a,note\nx,y,hello\n", { params: { start: "a" } });
  expect(values).toEqual({ x: "none", y: "x" });
});

describe("a long program", () => {
  const ring = Array.from({ length: 12 }, (_, at) => [at, (at + 5) % 12]);
  const walk = (isDone, before = () => undefined) =>
    program({
      aggregators: { total: { initial: 0, combine: add } },
      initial: ({ id }) => ({ sum: id }),
      compute(vertex, messages, ctx) {
        before(ctx);
        vertex.value.sum = messages.reduce(add, ctx.random() + ctx.aggregated.total / 99) / 3 + vertex.value.sum / 7;
        ctx.aggregate("total", vertex.value.sum);
        ctx.count("computed");
        if (vertex.id % 2 === 0 || isDone(ctx)) vertex.halt();
        if (!isDone(ctx)) vertex.sendToNeighbors(vertex.value.sum);
      },
    });
  const isAt800 = ({ superstep }) => superstep === 800;

  test("checkpoints by itself, rarely, and resumes with the same bits, counters and supersteps", async () => {
    const clean = await runGraph(walk(isAt800), ring);
    const failing = interrupted(walk(isAt800));
    expect(await runGraph(failing.job, ring)).toEqual(clean);
    expect(failing.restarts).toEqual([0, expect.toSatisfy((superstep) => superstep > 500)]);
    expect(clean.supersteps - clean.result.supersteps).toBe(9);
  });

  test("goes back to its checkpoint on a RetryableError", async () => {
    const seen = [];
    const failOnce = ({ superstep }) => {
      if (seen.at(-1) === superstep) return;
      if (seen.push(superstep) === 700) throw new RetryableError("once");
    };
    expect(await runGraph(walk(isAt800, failOnce), ring)).toEqual(await runGraph(walk(isAt800), ring));
    expect(seen[700]).toSatisfy((superstep) => superstep > 500 && superstep < 699);
  });

  test("may stop at the superstep limit, and fails if it does not", async () => {
    const { supersteps, result } = await runGraph(
      walk(({ isLast }) => isLast),
      ring,
      { maxSupersteps: 20 },
    );
    expect([supersteps, result.supersteps]).toEqual([20, 13]);
    await expect(runGraph(walk(isAt800), ring, { maxSupersteps: 20 })).rejects.toThrow(
      "the last that --max-supersteps 20 allows",
    );
  });
});

test.for([
  [(vertex) => vertex.send(9, 0), "A message was sent to 9, which is not a vertex of the graph."],
  [(vertex) => vertex.send("x", 0), "sent to 'x', which is not a vertex of the graph. (vertex 1, in superstep 0"],
  [(vertex) => vertex.send(undefined, 0), "sent to undefined"],
  [(vertex) => vertex.send(2 ** 53, 0), "sent to 9007199254740992"],
  [(vertex) => vertex.sendToNeighbors(() => 0), "is a function, which is not a value"],
  [(_vertex, _messages, ctx) => ctx.aggregate("sum", 1), 'There is no aggregator "sum".'],
  [(vertex) => vertex.value.a.b, /TypeError: .* \(vertex 1, in superstep 0 of compute\)/],
])("a mistake in compute fails the job: %s", async ([compute, message]) => {
  await expect(runGraph(program({ compute }), "1 2\n")).rejects.toThrow(message);
});

test.for([
  [{ compute: undefined }, 'vertexProgram() needs "compute" to be a function.'],
  [{ combiner: add }, 'vertexProgram() does not take "combiner".'],
  [{ aggregators: { sum: add } }, 'needs "aggregators.sum.combine" to be a function.'],
])("a definition with %o is refused", ([members, message]) => {
  expect(() => program(members)).toThrow(message);
});

test("an unknown aggregator's error lists those that there are", async () => {
  const aggregators = { total: { initial: 0, combine: add }, count: { initial: 0, combine: add } };
  const job = vertexProgram({
    initial: () => 0,
    compute: (_vertex, _messages, ctx) => ctx.aggregate("sum", 1),
    aggregators,
  });
  await expect(runGraph(job, "1 2\n")).rejects.toThrow('There is no aggregator "sum". There are: total, count.');
});

describe("the options of the edge list", () => {
  const transfers = "id,sender,receiver,amount,fee\nT1,1,2,5,1\nT2,2,3,7,1\n";
  const degrees = (members) => program({ initial: (vertex) => vertex.edges.length, ...members });

  test.for([
    [{}, 'edges: { from: "NAME", to: "NAME" }'],
    [{ from: "sender", to: "receiver" }, 'edges: { weight: "NAME" }'],
  ])("are asked for in edges, given %j", async ([edges, advice]) => {
    const { message } = await runGraph(program({ edges }), transfers).catch((error) => error);
    expect(message).toContain(advice);
    expect(message).not.toContain("--param");
  });

  test.for([undefined, { directed: true }, () => ({})])("warn as parameters that edges %o ignores", async (edges) => {
    const { warnings } = await runGraph(degrees({ edges }), "1 2\n", { params: { directed: false } });
    expect(warnings).toEqual([expect.stringMatching(/parameter "directed"\. .* edges: \{ directed: false \}/)]);
  });

  test.for([{ directed: false }, ({ directed }) => ({ directed })])("do not warn with edges %o", async (edges) => {
    const { values, warnings } = await runGraph(degrees({ edges }), "1 2\n", { params: { directed: false } });
    expect([values, warnings]).toEqual([{ 1: "1", 2: "1" }, []]);
  });

  test("leave a program its own use of a parameter of the same name", async () => {
    const job = program({ initial: (vertex, ctx) => Number(vertex.id === ctx.params.from) });
    expect((await runGraph(job, "1 2\n", { params: { from: 2 } })).values).toEqual({ 1: "0", 2: "1" });
  });
});
