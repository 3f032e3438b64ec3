import { setImmediate as nextTurn } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test, vi } from "vitest";
import { RetryableError } from "../../base/errors.js";
import { scratch } from "../../test/support/scratch.js";
import { map } from "./definition.js";
import { fileOf, numbered, runMap } from "./fixtures.js";

const never = () => new Promise(() => undefined);
const soon = (message) => new RetryableError(message, { retryAfterMs: 1 });

describe("records", () => {
  test("a call gives a record, a list of them or nothing", async () => {
    const returns = [{ a: 1 }, [{ a: 2 }, { a: 3 }], undefined, null, [], 7];
    const { records, result } = await runMap({ each: ({ id }) => returns[id] }, { rows: numbered(6) });
    expect(records).toEqual([{ a: 1 }, { a: 2 }, { a: 3 }, 7]);
    expect(result).toEqual({ rows: 6, records: 4, failed: 0 });
  });

  test("they are in input order though calls end in any, with no more in flight than the concurrency", async () => {
    let [inFlight, most] = [0, 0];
    async function each(row, ctx) {
      most = Math.max(most, ++inFlight);
      for (let turns = Math.floor(20 * ctx.random()); turns > 0; turns--) await nextTurn();
      inFlight--;
      return row;
    }
    expect((await runMap({ each, concurrency: 7 }, { rows: numbered(2_000) })).records).toEqual(numbered(2_000));
    expect(most).toBe(7);
  });

  const ids = numbered(30_000).map(({ id }) => id);
  const csv = `id,note\n${ids.map((id) => `${id},"a\nb"\n`).join("")}`;
  const columnData = [{ name: "id", data: ids, type: "INT32" }];
  test.for([
    ["data.csv", csv],
    ["data.csv.gz", gzipSync(csv)],
    ["data.parquet", Buffer.from(parquetWriteBuffer({ columnData, rowGroupSize: 7_001 }))],
  ])("every row of %s is called once, in batches that cross its chunks", async ([name, content]) => {
    const sizes = [];
    const batch = (rows) => (sizes.push(rows.length), rows.map(({ id }) => Number(id)));
    const { records } = await runMap({ batch, batchSize: 999 }, { inputs: [fileOf(name, content)] });
    expect(records).toEqual(ids);
    expect(sizes.sort((a, b) => b - a)).toEqual([...Array(30).fill(999), 30]);
  });

  test("chaos repeats calls, and changes neither records nor counters", async () => {
    let calls = 0;
    const each = (row, ctx) => (calls++, ctx.count("rows"), { ...row, key: ctx.key, draw: ctx.random() });
    const calm = await runMap({ each }, { rows: numbered(500) });
    calls = 0;
    const chaotic = await runMap({ each }, { rows: numbered(500), chaos: 0.5, partitions: 3 });
    expect(calls).toBeGreaterThan(500);
    expect(chaotic.records).toEqual(calm.records);
    expect(chaotic.counters).toEqual({ rows: 500 });
  });

  test("a file that cannot be read fails the job before any call", async () => {
    const each = vi.fn();
    const inputs = [fileOf("data.csv", `a,b\n${"1,2\n".repeat(50_000)}1,2,3\n`)];
    await expect(runMap({ each }, { inputs })).rejects.toThrow("data.csv line 50002: the row has 3 cells");
    expect(each).not.toHaveBeenCalled();
  });
});

describe("ctx.key", () => {
  const keysOf = async (options) => (await runMap({ each: (_row, { key }) => key }, options)).records;

  test("differs between equal rows, and between jobs with other rows, parameters or seeds", async () => {
    const rows = [{ a: 1 }, { a: 1 }];
    const all = [{ rows }, { rows: [{ a: 2 }, { a: 2 }] }, { rows, params: { b: 1 } }, { rows, seed: 1 }];
    const keys = (await Promise.all(all.map(keysOf))).flat();
    expect(new Set(keys).size).toBe(8);
    expect(keys[0]).toMatch(/^[\da-f]{32}$/);
  });

  test("is the same for a row in a batch", async () => {
    const { records } = await runMap({ batch: (_rows, { keys }) => keys, batchSize: 2 }, { rows: numbered(5) });
    expect(records).toEqual(await keysOf({ rows: numbered(5) }));
  });
});

describe("retries", () => {
  test("each try gets the row as it was, with its key and random numbers, and only the last one counts", async () => {
    const tries = [];
    function each(row, ctx) {
      tries.push(JSON.stringify([row, ctx.key, ctx.random()]));
      row.tags.push("changed");
      ctx.count("calls");
      if (tries.length < 3) throw soon("Busy.");
    }
    const { counters } = await runMap({ each }, { rows: [{ tags: [] }] });
    expect(tries).toEqual(Array(3).fill(tries[0]));
    expect(counters).toEqual({ calls: 1 });
  });

  test("the next try waits for as long as the error asks", async () => {
    const times = [];
    function each() {
      if (times.push(performance.now()) === 1) throw new RetryableError("Later.", { retryAfterMs: 300 });
    }
    await runMap({ each }, { rows: numbered(1) });
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(300);
  });

  test("so do the halves of a batch whose retries are used up", async () => {
    const times = [];
    function batch() {
      if (times.push(performance.now()) === 1) throw new RetryableError("Later.", { retryAfterMs: 100 });
    }
    await runMap({ batch, retries: 0 }, { rows: numbered(4), partitions: 1 });
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(100);
  });

  test("a call past its timeout is aborted and tried again, until the retries are used up", async () => {
    const signals = [];
    const each = (_row, { signal }) => (signals.push(signal), never());
    const { failures } = await runMap({ each, timeoutMs: 5, retries: 1, toleratedFailures: 1 }, { rows: numbered(1) });
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
    expect(failures[0]._failure.error).toBe("TimeoutError: It took longer than its timeoutMs of 5ms.");
  });

  test("the rate limit counts them too", async () => {
    const seen = new Set();
    const each = ({ id }) => {
      if (seen.has(id)) return;
      seen.add(id);
      throw soon("Once more.");
    };
    const startMs = performance.now();
    await runMap({ each, callsPerSecond: 100, concurrency: 20 }, { rows: numbered(20) });
    expect(performance.now() - startMs).toBeGreaterThanOrEqual(390);
  });
});

describe("rows that fail", () => {
  const refusing = (...ids) =>
    function each(row) {
      if (ids.includes(Number(row.id))) throw new Error(`No ${row.id}.`);
      return row;
    };

  test("go to failures.jsonl in order, with their file, row, content and error", async () => {
    const folder = scratch({ "a.csv": "id\n0\n1\n2\n", "more/b.csv": "id\n3\n4\n" });
    const { result, failures } = await runMap({ each: refusing(1, 4), toleratedFailures: 2 }, { inputs: [folder] });
    expect(result).toEqual({ rows: 5, records: 3, failed: 2 });
    const note = { row: 2, key: expect.any(String), notation: { decimal: "likely point" } };
    expect(failures).toEqual([
      { id: "1", _failure: { ...note, file: "a.csv", error: "Error: No 1." } },
      { id: "4", _failure: { ...note, file: "more/b.csv", error: "Error: No 4." } },
    ]);
  });

  test("give a second run the same rows, types and keys, but for cells that were edited", async () => {
    const columnData = [
      { name: "id", data: [1n, 2n], type: "INT64" },
      { name: "at", data: [new Date(0), new Date(1_000)], type: "TIMESTAMP" },
    ];
    const inputs = [fileOf("data.parquet", Buffer.from(parquetWriteBuffer({ columnData })))];
    const seen = [];
    const each = (row, { key }) => (seen.push({ row, key }), Promise.reject(new Error("No.")));
    const { failuresText } = await runMap({ each, toleratedFailures: Infinity }, { inputs });
    const edited = failuresText.replace('{"id":2,', '{"id":5,');
    await runMap({ each, toleratedFailures: Infinity }, { inputs: [fileOf("failures.jsonl", edited)] });
    seen.sort((a, b) => a.row.at - b.row.at);
    expect(seen[1]).toStrictEqual(seen[0]);
    expect(seen[3]).toStrictEqual({ ...seen[2], row: { ...seen[2].row, id: 5 } });
  });

  test("past toleratedFailures fail the job, which names the first", async () => {
    const definition = { each: refusing(9_000, 70, 5_000), toleratedFailures: 2 };
    await expect(runMap(definition, { rows: numbered(10_000) })).rejects.toThrow(
      /More than 2 rows have failed.*\nrows\.jsonl row 71: each failed: Error: No 70\./,
    );
  });

  test.for([Error, RetryableError])("are found in a batch that throws %o, and the others are kept", async (Thrown) => {
    function batch(rows) {
      if (rows.some(({ id }) => id === 3 || id === 12)) throw new Thrown("No.", { retryAfterMs: 1 });
      return rows;
    }
    const { records, failures } = await runMap({ batch, batchSize: 8, toleratedFailures: 2 }, { rows: numbered(20) });
    expect(failures.map(({ id }) => id)).toEqual([3, 12]);
    expect(records).toEqual(numbered(20).filter(({ id }) => id !== 3 && id !== 12));
  });

  test("include one whose record is not a value, and none of its other records is kept", async () => {
    const each = (row) => [row, row.id === 1 ? { url: new URL("file:///") } : undefined];
    const { records, failures } = await runMap({ each, toleratedFailures: 1 }, { rows: numbered(2) });
    expect(records).toEqual([{ id: 0 }]);
    expect(failures[0]._failure.error).toMatch(/record\.url is an instance of URL/);
  });
});

describe("setup and teardown", () => {
  test.for([0, 1])("run once, around all calls, with %i failures", async (failing) => {
    const events = [];
    const definition = {
      setup: async (ctx) => (events.push("setup"), { items: ctx.table("items") }),
      each: (_row, _ctx, { items }) => (events.push(items[0].name), failing ? Promise.reject(new Error("No.")) : null),
      teardown: (resource) => events.push(`teardown of ${Object.keys(resource)}`),
    };
    const tables = { items: fileOf("items.csv", "name;price\npen;2\n") };
    await runMap(definition, { rows: numbered(1), tables }).catch(() => events.push("failed"));
    expect(events).toEqual(["setup", "pen", "teardown of items", ...(failing ? ["failed"] : [])]);
  });

  test("a ctx that is used after its call has returned fails the job", async () => {
    const each = (_row, ctx) => void nextTurn().then(() => ctx.count("late"));
    await expect(runMap({ each }, { rows: numbered(1) })).rejects.toThrow(
      "ctx.count() was called after each had returned",
    );
  });
});

test.for([
  [{}, 'either "each" or "batch"'],
  [{ each() {}, batch() {} }, 'either "each" or "batch"'],
  [{ each() {}, batchSize: 2 }, '"batch" in place of "each"'],
  [{ each() {}, concurrency: 0 }, '"concurrency" to be a whole number from 1'],
  [{ each() {}, timeoutMs: "5s" }, '"timeoutMs" to be a number above 0'],
  [{ each() {}, row: {} }, '"row" to be a Standard Schema'],
  [{ each() {}, retry: 1 }, 'does not take "retry"'],
])("map(%o) is refused", ([definition, message]) => {
  expect(() => map(definition)).toThrow(message);
});

test.for([
  ["no rows", () => ({ rows: [] })],
  ["an empty file", () => ({ inputs: [fileOf("data.csv", "")] })],
  ["only a header", () => ({ inputs: [fileOf("data.csv", "id,name\n")] })],
])("an input of %s gives no records, and a warning", async ([, options]) => {
  expect(await runMap({ each: (row) => row }, { ...options(), chaos: 0.5 })).toMatchObject({
    result: { rows: 0, records: 0, failed: 0 },
    records: [],
    warnings: ["The input has no rows."],
  });
});

test("runLocal rejects with one kind of error, wherever the job has failed", async () => {
  const cause = new Error("Closed.");
  const fail = () => Promise.reject(cause);
  for (const definition of [{ each: fail }, { each: String, setup: fail }, { each: String, teardown: fail }]) {
    await expect(runMap(definition, { rows: numbered(1) })).rejects.toMatchObject({
      name: "LockstepError",
      code: "invalid",
      message: expect.stringContaining("Closed."),
    });
  }
});
