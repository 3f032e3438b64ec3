import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { iterative, peers, RetryableError, runLocal, sum, vertexProgram } from "../../sdk/index.js";
import { scratch } from "../../test/support/scratch.js";

const jobWith = (functions) =>
  iterative({
    init: () => ({ model: 0 }),
    compute: () => 1,
    combine: sum,
    update: (total) => ({ result: total }),
    ...functions,
  });
let pendingTimers = 0;
function later(action) {
  pendingTimers++;
  setTimeout(() => {
    pendingTimers--;
    action();
  }, 20);
}
// A job fails at its first late call. Timers that it leaves to the next test would hide that test's own.
afterEach(() => vi.waitUntil(() => pendingTimers === 0, { interval: 5, timeout: 60_000 }));
const edges = () => [join(scratch({ "edges.csv": "from,to\n1,2\n2,1\n" }), "edges.csv")];

test.for([
  ["write", [1]],
  ["save", ["name", "text"]],
  ["count", ["name"]],
  ["metric", ["name", 1]],
  ["random", []],
  ["log", ["text"]],
])("a late ctx.%s fails the job, which would have ended before it", async ([method, args]) => {
  const job = jobWith({ compute: (_data, _model, ctx) => later(() => ctx[method](...args)) ?? 1 });
  await expect(runLocal(job)).rejects.toThrow(
    new RegExp(`^compute failed in partition 0, superstep 0: ctx.${method}\\(\\) was called after [^]*work.test.ts`),
  );
});

test("a read that load does not await fails the job", async () => {
  const job = jobWith({ load: (partition) => void partition.columns(["to"]) });
  await expect(runLocal(job, { inputs: edges() })).rejects.toThrow(/still being read[^]*unawaited-work.test.ts/);
  const lazy = jobWith({
    load: (partition) => partition,
    compute: async (data) => (await data.describe()).columns.length,
  });
  await expect(runLocal(lazy, { inputs: edges() })).rejects.toThrow("The partition was read after load had returned.");
});

test.for([
  ["send", (peer) => peer.send(0, 1)],
  ["sync", (peer) => peer.sync()],
  ["log", (peer) => peer.log("text")],
])("a late peer.%s fails the job", async ([method, use]) => {
  const job = peers({ run: (peer) => later(() => use(peer)) });
  await expect(runLocal(job)).rejects.toThrow(`Rank 0 called ${method}() after run had returned.`);
});

test.for([
  ["vertex.value was set", (vertex) => (vertex.value = 1)],
  ["vertex.sendToNeighbors() was called", (vertex) => vertex.sendToNeighbors(1)],
  ["ctx.count() was called", (_vertex, ctx) => ctx.count("name")],
])("a vertex program fails if %s late, also during the next vertex's call", async ([action, use]) => {
  const job = vertexProgram({
    initial: () => 0,
    async compute(vertex, _messages, ctx) {
      vertex.halt();
      if (vertex.id === 1) later(() => use(vertex, ctx));
      else await delay(40);
    },
  });
  const outcome = runLocal(job, { inputs: edges(), partitions: 1 });
  await expect(outcome).rejects.toThrow(`${action} after compute had returned.`);
});

test("an interval, and what a failed try left running, do not fail the job", async () => {
  let tries = 0;
  const job = jobWith({
    init(ctx) {
      if (++tries === 1) {
        later(() => ctx.write("dropped"));
        throw new RetryableError("Not yet.");
      }
      const interval = setInterval(() => undefined, 10);
      onTestFinished(() => clearInterval(interval));
      return { model: 0 };
    },
  });
  expect(await runLocal(job)).toMatchObject({ result: 8, records: [] });
});
