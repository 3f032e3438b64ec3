// `partition.batches`, as a job sees it.
import { expect, test } from "vitest";
import { iterative, peers, RetryableError, runLocal, sum } from "../../sdk/index.js";
import { csvFile } from "../../test/support/datasets.js";

const count = 70_000;
const table = () => csvFile(Array.from({ length: count }, (_, row) => ({ x: row, town: `t${row % 3}` })));

async function totalsOf(batches) {
  const totals = { batches: 0, rows: 0, x: 0, inT1: 0 };
  for await (const { rows, numbers, texts } of batches) {
    totals.batches++;
    totals.rows += rows;
    totals.x += numbers[0].reduce((total, value) => total + value, 0);
    totals.inT1 += texts[0].codes.filter((code) => texts[0].values[code] === "t1").length;
    numbers[0].fill(0);
  }
  return totals;
}

const names = { numbers: ["x"], texts: ["town"] };
const expected = { rows: count, x: (count * (count - 1)) / 2, inT1: Math.floor(count / 3) };

const summing = (load) =>
  iterative({
    load,
    init: () => ({ model: undefined }),
    compute: totalsOf,
    combine: sum,
    update: (result, _, { superstep }) => (superstep === 0 ? { model: undefined } : { result }),
  });

test("each superstep gets all rows, whatever the one before did to its copies", async () => {
  const job = summing((partition) => partition.batches(names));
  expect((await runLocal(job, { inputs: [table()], partitions: 1 })).result).toEqual({ ...expected, batches: 2 });
});

test("an empty partition has no batch, and ranks go through theirs side by side", async () => {
  const job = peers({
    load: (partition) => partition.batches(names),
    run: async (peer) => peer.allReduce(await totalsOf(peer.data), sum),
  });
  const inputs = [csvFile([{ x: 5, town: "t1" }])];
  expect((await runLocal(job, { inputs, partitions: 4 })).result).toEqual({ batches: 1, rows: 1, x: 5, inT1: 1 });
  expect((await runLocal(job, { inputs: [table()], partitions: 4 })).result).toEqual({ ...expected, batches: 4 });
});

test("batches that a failed try of load has kept are whole in the next", async () => {
  const job = summing(async (partition, { cache }) => {
    if (cache.has("batches")) return cache.get("batches");
    cache.set("batches", await partition.batches(names));
    throw new RetryableError("Again.");
  });
  expect((await runLocal(job, { inputs: [table()], partitions: 1 })).result).toMatchObject(expected);
});

test.each([[["x"]], [{ numbers: ["x"], text: ["town"] }], [{ numbers: "x" }], [undefined]])(
  "the names %j are refused in load",
  async (given) => {
    for (const method of ["batches", "table"]) {
      const job = summing((partition) => partition[method](given));
      await expect(runLocal(job, { inputs: [csvFile([{ x: 1, town: "a" }])] })).rejects.toThrow(
        /load failed.*Name the columns to read as in/,
      );
    }
  },
);
