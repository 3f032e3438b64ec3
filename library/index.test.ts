import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../test/support/scratch.js";
import { iterative, peers, runLocal, sum, testContext, vertexProgram } from "./index.js";

async function* line() {
  for (let x = 0; x < 50; x++) yield { x, y: 2 * x + 1 };
}

test("runLocal trains a built-in on rows, and scores with the folder that holds its model", async () => {
  const { result, saved } = await runLocal("linear-regression", { rows: line(), params: { label: "y" } });
  expect(result).toMatchObject({ coefficients: [expect.closeTo(2)], intercept: expect.closeTo(1) });
  const { records } = await runLocal("predict", { rows: [{ x: 100 }], files: { model: scratch(saved) } });
  expect(records).toEqual([{ prediction: expect.closeTo(201) }]);
});

test("chaos repeats the calls of either kind of job, and changes no result", async () => {
  let calls = 0;
  const draw = (ctx) => (calls++, ctx.random());
  const jobs = [
    iterative({
      load: (_partition, ctx) => draw(ctx),
      init: () => ({ model: 0 }),
      compute: (data, _model, ctx) => data + draw(ctx),
      combine: sum,
      update: (total, { model }, ctx) => (ctx.superstep === 9 ? { result: model } : { model: model + total }),
    }),
    peers({
      async run(peer) {
        let total = 0;
        for (let round = 0; round < 9; round++) total += await peer.allReduce(draw(peer), sum);
        return total;
      },
    }),
  ];
  for (const job of jobs) {
    calls = 0;
    const { result } = await runLocal(job);
    const calmCalls = calls;
    expect((await runLocal(job, { chaos: 0.2 })).result).toBe(result);
    expect(calls).toBeGreaterThan(2 * calmCalls);
  }
});

test("every kind of function reads a table, which none can change", async () => {
  const folder = scratch({ "items.jsonl": '{"tags":["a"]}\n{"tags":[]}\n', "edges.txt": "1 2\n" });
  const options = { tables: { items: join(folder, "items.jsonl") }, inputs: [join(folder, "edges.txt")] };
  const count = (ctx) => ctx.table("items").length;
  const counting = iterative({
    load: (_partition, ctx) => count(ctx),
    init: (ctx) => ({ model: count(ctx) }),
    compute: (data, model, ctx) => data + model + count(ctx),
    combine: sum,
    update: (total, _position, ctx) => ({ result: total + count(ctx) }),
  });
  expect((await runLocal(counting, { ...options, partitions: 1 })).result).toBe(8);
  const graph = vertexProgram({
    initial: () => 0,
    compute: (vertex, _messages, ctx) => (ctx.count("items", count(ctx)), vertex.halt()),
  });
  expect((await runLocal(graph, options)).counters).toMatchObject({ items: 4 });
  await expect(runLocal(peers({ run: (peer) => peer.table("items")[0].tags.push("b") }), options)).rejects.toThrow(
    "not extensible",
  );
  await expect(runLocal(peers({ run: (peer) => peer.table("other") }), options)).rejects.toThrow(
    "Pass --table other=PATH.",
  );
  expect(count(testContext({ tables: { items: [{}] } }))).toBe(1);
});

test.for([
  ["k-mean", {}, 'no built-in job "k-mean"'],
  ["k-means", { rows: "a.csv" }, "rows must be an array"],
  ["k-means", { inputs: "a.csv" }, '"inputs" to be a list of paths'],
  ["k-means", { chaos: 2 }, '"chaos" to be a probability'],
  ["k-means", { partitionBy: "a" }, "takes neither partitionBy nor tables"],
  ["linear-regression", { rows: [{ x: 1 }], params: { label: "y" } }, 'no column "y"'],
])("runLocal(%o, %o) is refused", async ([job, options, message]) => {
  await expect(runLocal(job, options)).rejects.toMatchObject({
    code: "invalid",
    message: expect.stringContaining(message),
  });
});
