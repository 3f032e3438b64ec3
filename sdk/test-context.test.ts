import { expect, onTestFinished, test, vi } from "vitest";
import { iterative, runLocal, testContext } from "./index.js";

const job = iterative({
  init: () => ({ model: 0 }),
  compute(_data, _model, { count, metric, write, save, log, random, params, partition }) {
    count("calls");
    count("calls", 2);
    metric("scale", params.scale);
    write({ partition, weights: Float64Array.of(0.5) });
    save("note.txt", "text");
    log.warn("of %d", partition);
    return [random()];
  },
  combine: (a, b) => [...a, ...b],
  update: (total, _position, ctx) => (ctx.isLast ? { result: total } : { model: 0 }),
});

test("gives the random numbers that the same call gets in a job", async () => {
  const options = { params: { scale: 2 }, seed: 9, partitions: 3 };
  const { result } = await runLocal(job, { ...options, maxSupersteps: 5 });
  const drawn = [0, 1, 2].flatMap((partition) =>
    job.compute(null, 0, testContext({ ...options, partition, superstep: 4 })),
  );
  expect(drawn).toEqual(result);
});

test("keeps what a call reports", () => {
  const ctx = testContext({ params: { scale: 2 }, partition: 1 });
  job.compute(null, 0, ctx);
  expect(ctx.reported).toEqual({
    counters: { calls: 3 },
    metrics: { scale: 2 },
    records: [{ partition: 1, weights: [0.5] }],
    saved: { "note.txt": "text" },
    logs: [{ level: "warn", message: "of 1" }],
  });
});

test("serves `update`, and refuses what a cluster would", () => {
  const ctx = testContext({ fn: "update", isLast: true, partitions: 2 });
  expect(job.update([1], { model: 0 }, ctx)).toEqual({ result: [1] });
  expect(ctx.arrived).toEqual([0, 1]);
  expect(() => ctx.save("../up", "")).toThrow("inside the output folder");
  expect(() => ctx.file("model")).toThrow('no side file "model"');
  expect(() => ctx.count("n", NaN)).toThrow("needs a number");
});

test("runLocal ends under a test's fake timers", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const counting = iterative({
    init: () => ({ model: 0 }),
    compute: () => 1,
    combine: (a, b) => a + b,
    update: (total) => ({ result: total }),
  });
  expect((await runLocal(counting, { partitions: 2 })).result).toBe(2);
});
