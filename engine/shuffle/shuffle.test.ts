import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test, vi } from "vitest";
import { systemClock } from "../../base/clock.js";
import { collect, inputAt } from "../../io/input/fixtures.js";
import { openOutput } from "../../io/storage/open-storage.js";
import { runLocal } from "../../sdk/run-local.js";
import { scratch } from "../../test/support/scratch.js";
import { peers } from "../peers/definition.js";
import { preparedFilesIn } from "../runtime/prepared.js";
import { shuffle } from "./shuffle.js";

/** What `read` gives for each partition of some files. */
async function loaded(files, options, read = (partition) => collect(partition.rows())) {
  const all = [];
  const job = peers({ load: async (partition) => void all.push(await read(partition)), run: () => 0 });
  const { warnings } = await runLocal(job, { inputs: [scratch(files)], ...options });
  return Object.assign(all, { warnings });
}

const events = Array.from({ length: 3_000 }, (_, id) => ({ id, user: (id * 7) % 101, amount: id / 4 }));
const csvOf = (rows, separator = ",") =>
  [["id", "user", "amount"], ...rows.map(Object.values)].map((cells) => `${cells.join(separator)}\r\n`).join("");
const jsonlOf = (rows) => rows.map((row) => JSON.stringify(row)).join("\n");
const parquetOf = (columnData) => Buffer.from(parquetWriteBuffer({ columnData, rowGroupSize: 700 }));
const eventColumns = (rows) => [
  { name: "id", type: "INT32", data: rows.map(({ id }) => id) },
  { name: "user", type: "INT64", data: rows.map(({ user }) => BigInt(user)) },
  { name: "amount", type: "DOUBLE", data: rows.map(({ amount }) => amount) },
];
const asLists = async (partition) =>
  Object.values(await partition.columns(["id", "user", "amount"])).map((column) => [...column]);

describe("all rows of a key go to one partition, in input order", () => {
  const inputs = {
    CSV: { "a.csv": csvOf(events) },
    "gzip with semicolons": { "a.csv.gz": gzipSync(csvOf(events, ";").replaceAll(".", ",")) },
    "JSON Lines": { "a.jsonl": jsonlOf(events) },
    "a JSON array": { "a.json": JSON.stringify(events, null, 1) },
    Parquet: { "a.parquet": parquetOf(eventColumns(events)) },
    "files of three formats, with keys spelled in three ways": {
      "a.csv": csvOf(events.slice(0, 1_000).map((row) => ({ ...row, user: ` ${row.user}.0` }))),
      "b.jsonl": jsonlOf(events.slice(1_000, 2_000).map((row) => ({ ...row, user: String(row.user) }))),
      "c.parquet": parquetOf(eventColumns(events.slice(2_000))),
    },
  };

  test.for(Object.keys(inputs))("from %s", async (name) => {
    const partitions = await loaded(inputs[name], { partitionBy: "USER", partitions: 5 }, asLists);
    const owners = new Map(partitions.flatMap(([, users], partition) => users.map((user) => [user, partition])));
    const rowsOf = (partition) => events.filter(({ user }) => owners.get(user) === partition);
    expect(partitions.map(([ids]) => ids)).toEqual([0, 1, 2, 3, 4].map((at) => rowsOf(at).map(({ id }) => id)));
    expect(partitions.flatMap(([ids, , amounts]) => ids.filter((id, at) => amounts[at] !== id / 4))).toEqual([]);
    expect(partitions.map(([ids]) => ids.length).filter((rows) => rows < 300)).toEqual([]);
    expect(owners.size).toBe(101);
  });
});

test("rows keep their values and types, and those without a key stay together", async () => {
  const files = {
    "a.parquet": parquetOf([
      { name: "key", type: "STRING", data: ["x", null, "y", "", "X "] },
      { name: "small", type: "INT64", data: [1n, 2n, 3n, 4n, 5n] },
      { name: "large", type: "INT64", data: [2n ** 60n + 1n, 2n, 3n, 4n, 5n] },
      { name: "ratio", type: "DOUBLE", data: [NaN, null, -0, Infinity, 1] },
      { name: "at", type: "TIMESTAMP", data: [new Date(5), null, new Date(6), new Date(7), new Date(8)] },
      { name: "tags", type: "JSON", data: [{ a: [1] }, null, [], "b", 2] },
    ]),
  };
  const partitions = await loaded(files, { partitionBy: "key", partitions: 64 });
  expect(partitions.flat().sort((a, b) => Number(a.small - b.small))).toStrictEqual((await loaded(files)).flat());
  expect(new Set(partitions.map((rows) => rows.map(({ small }) => small).join()))).toEqual(
    new Set(["", "1,5", "2,4", "3"]),
  );
});

test("a title, quoted line breaks, blank rows and a row of totals are read as without it", async () => {
  const files = { "a.csv": 'Sales\n\nname,amount\n"a\nb",1\n\nc,2\n"a\nb",4\nd,8\nTotal,15\n' };
  const partitions = await loaded(files, { partitionBy: "name", partitions: 1 });
  const plain = await loaded(files, { partitions: 1 });
  expect(partitions[0]).toEqual(plain[0]);
  expect(partitions[0]).toHaveLength(4);
  expect(partitions.warnings).toEqual([expect.stringContaining("holds totals")]);
});

test("the key may be a folder's column", async () => {
  const files = { "town=cork/1.csv": "id\n1\n2\n", "town=cork/2.csv": "id\n3\n", "town=graz/1.csv": "id\n4\n" };
  const partitions = (await loaded(files, { partitionBy: "town", partitions: 64 })).filter((rows) => rows.length > 0);
  expect(partitions.map((rows) => rows.map(({ town, id }) => town + id).join()).sort()).toEqual([
    "cork1,cork2,cork3",
    "graz4",
  ]);
});

test.for([
  [{ "a.csv": "id,name\n1,2\n" }, /--partition-by: .*a\.csv has no column "user"\. Its columns are: "id", "name"/],
  [{ "a.libsvm": "1 1:2\n" }, /LIBSVM, which has no columns/],
  [{ "a.csv": `${csvOf(events)}1,2,much\n` }, /a\.csv line 3002, column "amount": "much" is not a number/],
])("%#: a mistake is named", async ([files, message]) => {
  await expect(loaded(files, { partitionBy: "user" }, asLists)).rejects.toThrow(message);
});

describe("what is stored", () => {
  async function settingsFor(content) {
    const folder = scratch();
    const input = await inputAt(join(scratch({ "a.csv": content }), "a.csv"));
    return {
      folder,
      settings: { input, column: "user", partitions: 4, files: preparedFilesIn(openOutput(folder), "prepared") },
    };
  }
  const all = [0, 1, 2, 3];

  test("serves a later epoch, which writes nothing", async () => {
    const { settings } = await settingsFor(csvOf(events));
    const rowsIn = ({ slices }) => slices.get(2).map(({ copied }) => copied.rows);
    const first = await shuffle(settings, all, systemClock);
    const write = vi.spyOn(settings.files, "write");
    expect(rowsIn(await shuffle(settings, [2], systemClock))).toEqual(rowsIn(first));
    expect(write).not.toHaveBeenCalled();
  });

  test("is refused once it is damaged", async () => {
    const { settings } = await settingsFor(csvOf(events));
    const { slices } = await shuffle(settings, all, systemClock);
    await settings.files.write("source-0-run-0", (await settings.files.read("source-0-run-0")).fill(7, 9, 10));
    await expect(collect(slices.get(0)[0].copied.blocks())).rejects.toThrow("is damaged");
  });

  test("names a key with too many rows, and no key among even ones", async () => {
    const skewed = Array.from({ length: 200_000 }, (_, id) => ({ id, user: id % 5 < 3 ? "bot" : id, amount: 1 }));
    const largeKeyOf = async (rows) =>
      (await shuffle((await settingsFor(csvOf(rows))).settings, all, systemClock)).largeKey;
    expect(await largeKeyOf(skewed)).toMatchObject({ column: "user", value: "bot", share: expect.closeTo(0.6, 1) });
    expect(await largeKeyOf(events)).toBeUndefined();
  });
});
