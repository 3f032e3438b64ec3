import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { systemTimers } from "../../base/retry.js";
import { ThreadPool } from "./thread-pool.js";

const superstepTimeoutMs = 1_000;
const timing = { partitionMs: [0], partitionRows: [] };

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

/** A pool whose thread answers its calls in order, each after the time that `durationsMs` gives for its name. */
function startPool(durationsMs, spec = { superstepTimeoutMs }, spills = []) {
  const ends = [];
  function startThread() {
    const arrival = { superstep: -1, parts: [], reports: [], timing: { ...timing, ...spills.shift() } };
    let answer;
    let queue = Promise.resolve();
    return {
      on: (_event, listener) => (answer = listener),
      postMessage({ call }) {
        queue = queue.then(async () => {
          if (durationsMs[call]) await systemTimers.clock.sleep(durationsMs[call]);
          answer({ kind: "returned", value: call === "load" ? { arrival } : arrival });
        });
      },
    };
  }
  const platform = { world: systemTimers, startThread, end: (failure) => ends.push(failure) };
  const submission = { spec: { threads: 1, quorum: 0, ...spec } };
  const pool = new ThreadPool(platform, { containerId: "1-a", submission, dataPlane: { transport: "tcp" } }, {});
  const partitions = Array.from({ length: submission.spec.threads }, (_, partition) => partition);
  const inputs = partitions.map((partition) => ({ partition, slices: [] }));
  return {
    ends,
    load: (number) =>
      pool.load({ epoch: { id: `${number}`, number, master: "1-a", containers: 1 }, inputs }, () => ({})),
    compute: () => pool.work.compute({ superstep: 0, value: new Uint8Array() }),
  };
}

/** Begins a second epoch while a superstep of the first has `computeMs` to go, and returns how the container ends. */
async function interruptSuperstep(computeMs, spec?) {
  const { ends, load, compute } = startPool({ compute: computeMs }, spec);
  await load(1);
  void compute();
  void load(2);
  return ends;
}

describe("a container whose thread is still busy with an earlier epoch", () => {
  test("makes way for another once a superstep's deadline has passed", async () => {
    const ends = await interruptSuperstep(3_600_000);
    await pass(superstepTimeoutMs - 1);
    expect(ends).toEqual([]);
    await pass(1);
    expect(ends).toEqual([{ code: "FAILURE_CODE_STOPPED", message: expect.stringContaining("an earlier epoch") }]);
  });

  test.for([
    ["the superstep ends in time", superstepTimeoutMs - 1, { superstepTimeoutMs }],
    ["supersteps have no deadline", 3_600_000, { superstepTimeoutMs: 0 }],
    ["the deadline is longer than a timer can be", 3_600_000, { superstepTimeoutMs: 2 ** 40 }],
  ])("stays if %s", async ([, computeMs, spec]) => {
    const ends = await interruptSuperstep(computeMs, spec);
    await pass(60_000);
    expect(ends).toEqual([]);
  });

  test("stays if the thread is loading, which has no deadline", async () => {
    const { ends, load } = startPool({ load: 10 * superstepTimeoutMs });
    void load(1);
    void load(2);
    await pass(15 * superstepTimeoutMs);
    void load(3);
    await pass(60_000);
    expect(ends).toEqual([]);
  });
});

test("an arrival adds up what the threads have spilled, and has the most memory that one of them needs", async () => {
  const spills = [{ spilledBytes: 5, neededMemoryBytes: 70 }, {}, { spilledBytes: 3, neededMemoryBytes: 60 }];
  const { arrival } = await startPool({}, { threads: 3 }, spills).load(1);
  expect(arrival.timing).toMatchObject({ spilledBytes: 8, neededMemoryBytes: 70 });
  expect((await startPool({}, { threads: 3 }).load(1)).arrival.timing).not.toHaveProperty("spilledBytes");
});
