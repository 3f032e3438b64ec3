import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { systemClock } from "../../base/clock.js";
import { interceptor, iterative, map, peers, RetryableError, runLocal, sum } from "../../sdk/index.js";
import { addInterceptors } from "./support.js";

const hookNames = ["beforeJob", "beforeSuperstep", "afterSuperstep", "afterJob"];
const eachHook = (hook) => Object.fromEntries(hookNames.map((name) => [name, (ctx) => hook(name, ctx)]));
const text = (bytes) => new TextDecoder().decode(bytes);

/** Its model is a sum of random numbers. It ends after `rounds` supersteps, or at `isLast` if it heeds that. */
const summing = (rounds, { heedsLast = false, note = () => undefined } = {}) =>
  iterative({
    load: (partition) => note(`load ${partition.index}`),
    init() {
      note("init");
      return { model: Float64Array.of(0), state: { rounds: 0 } };
    },
    compute(_data, model, ctx) {
      note(`compute ${ctx.partition}`);
      return { total: ctx.random() + model[0] / 8, lasts: Number(ctx.isLast) };
    },
    combine: sum,
    update({ total, lasts }, { state }, ctx) {
      note("update");
      ctx.metric("total", total);
      const isDone = ctx.superstep + 1 === rounds || (heedsLast && ctx.isLast);
      if (isDone) return { result: { total, lasts } };
      return { model: Float64Array.of(total + ctx.random()), state: { rounds: state.rounds + 1 } };
    },
  });

/** It has no checkpoint, so each recovery starts it again. */
const ring = (rounds, heedsLast = false) =>
  peers({
    async run(peer) {
      let total = 0;
      while (peer.superstep < rounds && !(heedsLast && peer.isLast)) {
        peer.write(peer.superstep);
        total = await peer.allReduce(total / 8 + peer.random(), sum);
      }
      return total;
    },
  });

const stopIn = (hook, superstep) =>
  interceptor({ name: "stopper", master: { [hook]: (ctx) => ctx.superstep === superstep && ctx.stop("Enough.") } });

const stopped = { interceptor: "stopper", reason: "Enough." };

test("hooks nest around the job's functions, the first interceptor outermost", async () => {
  const calls = [];
  const noting = (name) =>
    interceptor({
      name,
      master: eachHook((hook, { superstep }) => calls.push(`${name} ${hook} ${superstep}`)),
      partition: eachHook((hook, { partition }) => calls.push(`${name} ${hook} p${partition}`)),
    });
  const job = summing(2, { note: (call) => void calls.push(call) });
  const { supersteps } = await runLocal(job, { partitions: 2, interceptors: [noting("a"), noting("b")] });

  const before = (hook) => [`a before${hook}`, `b before${hook}`];
  const after = (hook) => [`b after${hook}`, `a after${hook}`];
  const superstep = (number) => [
    ...before(`Superstep ${number}`),
    ...[0, 1].flatMap((at) => [...before(`Superstep p${at}`), `compute ${at}`, ...after(`Superstep p${at}`)]),
    "update",
    ...after(`Superstep ${number}`),
  ];
  expect(calls).toEqual([
    ...[0, 1].flatMap((at) => [...before(`Job p${at}`), `load ${at}`]),
    ...before("Job 0"),
    "init",
    ...superstep(0),
    ...superstep(1),
    ...[0, 1].flatMap((at) => after(`Job p${at}`)),
    ...after("Job 1"),
  ]);
  expect(supersteps).toBe(2);
});

describe.each([
  ["an iterative job", summing(12)],
  ["a peers job", ring(11)],
])("in %s", (_kind, job) => {
  const observer = interceptor({
    name: "observer",
    master: eachHook((hook, ctx) => {
      ctx.count(hook);
      ctx.model()?.fill(NaN);
      ctx.state.sum = (ctx.state.sum ?? 0) + ctx.random();
      ctx.save(`${hook}.txt`, String(ctx.state.sum));
    }),
    partition: eachHook((hook, ctx) => {
      ctx.count(`partition ${hook}`);
      ctx.metric("drawn", ctx.random());
    }),
  });

  test("an observer changes nothing of the job's", async () => {
    const { result, records, supersteps } = await runLocal(job, { partitions: 3 });
    expect(await runLocal(job, { partitions: 3, interceptors: [observer] })).toMatchObject({
      result,
      records,
      supersteps,
    });
  });

  test("each hook counts once, whatever a recovery repeats", async () => {
    const starts = vi.fn();
    const spy = interceptor({ name: "spy", partition: { beforeSuperstep: starts } });
    const calm = await runLocal(job, { partitions: 3, interceptors: [observer] });
    expect(await runLocal(job, { partitions: 3, chaos: 0.2, interceptors: [observer, spy] })).toEqual(calm);
    expect(starts.mock.calls.length).toBeGreaterThan(36);
    expect(calm.counters).toEqual({
      ...{ beforeJob: 1, beforeSuperstep: 12, afterSuperstep: 12, afterJob: 1 },
      ...{ "partition beforeJob": 3, "partition beforeSuperstep": 36, "partition afterSuperstep": 36 },
      "partition afterJob": 3,
    });
  });
});

test("a hook sees its own parameters and cache, and the job's model, metrics and result", async () => {
  const seen = [];
  const watcher = interceptor({
    name: "watcher",
    params: z.object({ tag: z.string().default("plain") }),
    master: {
      afterSuperstep: (ctx) => seen.push([ctx.params.tag, ctx.model(), ctx.modelJson(), ctx.metrics.total > 0]),
      afterJob: (ctx) => seen.push([ctx.result.lasts, ctx.counters.cached, ctx.endedEarly]),
    },
    partition: {
      beforeJob: ({ cache }) => cache.set(cache.size, true),
      afterJob: ({ cache, count }) => count("cached", cache.size),
    },
  });
  const interceptors = [watcher, { interceptor: watcher, params: { tag: "given" } }];
  await runLocal(summing(2), { partitions: 1, params: { tag: "the job's" }, interceptors });
  const [, model] = seen[0];
  expect(model).toBeInstanceOf(Float64Array);
  expect(seen).toEqual([
    ["given", model, `[${model[0]}]`, true],
    ["plain", model, `[${model[0]}]`, true],
    ["given", undefined, undefined, true],
    ["plain", undefined, undefined, true],
    [0, 2, undefined],
    [0, 2, undefined],
  ]);
});

describe("an early end", () => {
  test.each([
    ["beforeJob", 0, 1],
    ["beforeSuperstep", 3, 4],
    ["afterSuperstep", 3, 5],
  ])("from %s in superstep %i equals --max-supersteps %i", async (hook, superstep, maxSupersteps) => {
    const job = summing(100, { heedsLast: true });
    const limited = await runLocal(job, { partitions: 3, maxSupersteps });
    const outcome = await runLocal(job, { partitions: 3, interceptors: [stopIn(hook, superstep)] });
    expect(outcome).toEqual({ ...limited, endedEarly: stopped });
    expect(outcome.result.lasts).toBe(3);
  });

  test("gives the model and state of a job that ignores isLast, also at its limit", async () => {
    const outcome = await runLocal(summing(100), { maxSupersteps: 4, interceptors: [stopIn("beforeSuperstep", 3)] });
    expect(outcome).toMatchObject({ supersteps: 4, endedEarly: stopped });
    expect(outcome.result).toEqual({ model: [expect.any(Number)], state: { rounds: 4 } });
    expect(outcome.warnings).toEqual([expect.stringContaining("its result is its model and state")]);
  });

  test("keeps the output of a peers job, and its result if it heeds isLast", async () => {
    const options = { partitions: 1, interceptors: [stopIn("beforeSuperstep", 2)] };
    const { result } = await runLocal(ring(2), { partitions: 1 });
    expect(await runLocal(ring(100, true), options)).toMatchObject({ result, records: [0, 1], warnings: [] });
    expect(await runLocal(ring(100), options)).toMatchObject({ result: null, records: [0, 1, 2], endedEarly: stopped });
  });

  test("is not reported for a job that has its result by then", async () => {
    expect(await runLocal(summing(3), { interceptors: [stopIn("afterSuperstep", 2)] })).not.toHaveProperty(
      "endedEarly",
    );
  });

  /** Sends the job back to its start once, in superstep 5. */
  function failingOnce(onFailure = () => undefined) {
    let hasFailed = false;
    return peers({
      async run(peer) {
        for (;;) {
          if (peer.superstep === 5 && !hasFailed) {
            hasFailed = true;
            onFailure();
            throw new RetryableError("Once.");
          }
          if (peer.isLast) return peer.superstep;
          await peer.sync();
        }
      },
    });
  }

  test("stands after a recovery, at its superstep, though no commit has followed it", async () => {
    let hasAsked = false;
    const fickle = interceptor({
      name: "stopper",
      master: {
        beforeSuperstep({ superstep, stop }) {
          if (hasAsked) stop("Sooner.");
          else if (superstep === 5) stop("Enough.");
          hasAsked ||= superstep === 5;
        },
      },
    });
    expect(await runLocal(failingOnce(), { interceptors: [fickle] })).toMatchObject({ result: 5, endedEarly: stopped });
  });

  test("has a clock that a recovery does not start again", async ({ onTestFinished }) => {
    const date = vi.spyOn(systemClock, "unixMs").mockReturnValue(1_000);
    onTestFinished(() => date.mockRestore());
    const times = [];
    const timer = interceptor({ name: "timer", master: { beforeJob: (ctx) => times.push(ctx.elapsedMs) } });
    await runLocal(
      failingOnce(() => date.mockReturnValue(61_000)),
      { maxSupersteps: 7, interceptors: [timer] },
    );
    expect(times).toEqual([0, 60_000]);
  });

  test.each([0, 0.01])("of a map job keeps the rows that are done, with chaos %d", async (chaos) => {
    const rows = Array.from({ length: 2_000 }, (_, id) => ({ id }));
    const job = map({
      callsPerSecond: 200,
      each(row, ctx) {
        ctx.count("calls");
        return row;
      },
    });
    const stopper = interceptor({
      name: "stopper",
      master: {
        afterSuperstep: ({ counters, stop }) => counters.calls >= 100 && stop("Enough."),
        afterJob: ({ result, save }) => save("left.txt", String(result.rowsLeft)),
      },
    });
    const { result, records, counters, saved, endedEarly } = await runLocal(job, {
      rows,
      chaos,
      interceptors: [stopper],
    });
    const done = new Set(records.map(({ id }) => id)).size;
    expect(result).toEqual({ rows: 2_000, records: done, failed: 0, rowsLeft: 2_000 - done });
    expect([counters.calls, text(saved["left.txt"]), endedEarly]).toEqual([done, String(2_000 - done), stopped]);
  });
});

test("a hook that asks to is tried again, from the state that it had", async () => {
  let tries = 0;
  const flaky = interceptor({
    name: "flaky",
    master: {
      beforeJob({ state, stop }) {
        state.tries = (state.tries ?? 0) + 1;
        if (++tries === 3) return;
        stop("Dropped.");
        throw new RetryableError("Again.");
      },
      afterJob: ({ state, count }) => count("tries", state.tries),
    },
  });
  expect(await runLocal(summing(3), { interceptors: [flaky] })).toMatchObject({
    supersteps: 3,
    counters: { tries: 1 },
  });
});

test.each([
  [
    { partition: { afterSuperstep: ({ superstep, partition }) => superstep === 1 && partition === 2 && null.x } },
    /^afterSuperstep of the interceptor "bad" failed in partition 2, superstep 1: TypeError.*\n.*interceptors\.test\.ts:\d+/,
  ],
  [
    { master: { beforeJob: (ctx) => ctx.stop() } },
    /^beforeJob of the interceptor "bad" failed: ctx.stop\(\) needs a reason/,
  ],
  [{ master: { beforeJob: (ctx) => (ctx.state = { best: 1 }) } }, /ctx.state cannot be replaced. Set its properties/],
  [{ master: { afterJob: (ctx) => ctx.stop("Late.") } }, /cannot end a job that is over/],
  [{ master: { beforeJob: ({ state }) => (state.all = new Uint8Array(20_000)) } }, /ctx.state may hold at most 16/],
  [{ master: { beforeJob: ({ state }) => (state.call = () => 0) } }, /ctx.state.*function/],
  [{ master: { afterJob: (ctx) => void setImmediate(() => ctx.model()) } }, /ctx.model\(\) was called after afterJob/],
])("a faulty hook fails the job by name: %#", async (hooks, message) => {
  const interceptors = [interceptor({ name: "bad", ...hooks })];
  await expect(runLocal(summing(3), { interceptors })).rejects.toThrow(message);
});

describe("what cannot work is refused before the job starts", () => {
  const hook = () => undefined;
  const master = { afterJob: hook };

  test.each([
    [{ master }, /needs a "name"/],
    [{ name: "a" }, /needs a hook/],
    [{ name: "a", afterJob: hook }, /does not take "afterJob"/],
    [{ name: "a", master: { afterStep: hook } }, /"master" does not take "afterStep"/],
    [{ name: "a", partition: { afterJob: 1 } }, /"partition.afterJob" to be a function/],
    [{ name: "a", master, needs: ["graph"] }, /"needs" to be a list/],
  ])("the definition %j", (definition, message) => expect(() => interceptor(definition)).toThrow(message));

  const counted = { params: z.object({ every: z.int() }), master };
  test.each([
    [ring(1), { needs: ["model"], master }, {}, /"a" needs a model, and this job has none/],
    [map({ each: hook }), { partition: master }, {}, /"a" has hooks on partitions, and a map job/],
    [summing(1), counted, {}, /"a" cannot take its parameters.*Pass --interceptor-param every=VALUE/],
    [summing(1), counted, { every: 1, evry: 2 }, /Unknown parameter "evry". It takes every/],
  ])("the pairing %#", async (job, definition, params, message) => {
    const interceptors = [{ interceptor: interceptor({ name: "a", ...definition }), params }];
    await expect(runLocal(job, { interceptors })).rejects.toThrow(message);
  });

  test("afterJob on partitions under a partial barrier", async () => {
    const given = [{ definition: interceptor({ name: "a", partition: master }), paramsJson: "{}" }];
    await expect(addInterceptors(summing(1), given, 0.5)).rejects.toThrow(/with --quorum/);
  });

  test("a job in place of an interceptor, and the reverse", async () => {
    await expect(runLocal(summing(1), { interceptors: [summing(1)] })).rejects.toThrow(/"interceptors" to be a list/);
    await expect(runLocal(stopIn("beforeJob", 0))).rejects.toThrow(/an interceptor, not a job/);
  });
});
