import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { fileOf, runMap } from "./fixtures.js";

async function typed(row, name, content, options = {}) {
  const rows = [];
  const definition = { row, each: (each) => void rows.push(each), toleratedFailures: Infinity };
  const outcome = await runMap(definition, { inputs: [fileOf(name, content)], partitions: 1, ...options });
  return { ...outcome, rows, errors: outcome.failures.map(({ _failure }) => _failure.error) };
}

const customer = z.object({
  id: z.int(),
  zip: z.string(),
  price: z.number(),
  paid: z.boolean(),
  at: z.date().transform((date) => date.toISOString()),
  big: z.bigint(),
  note: z.string().nullable(),
  rating: z.number().optional(),
});
const customers = [
  {
    id: 1,
    zip: "00710",
    price: 1234.5,
    paid: true,
    at: "2024-03-04T00:00:00.000Z",
    big: 2n ** 60n,
    note: "NA",
    rating: 4,
  },
  { id: 2, zip: "5", price: 1.5, paid: false, at: "2024-03-25T00:00:00.000Z", big: 3n, note: null, rating: undefined },
];
const column = (name, type, convert = (value) => value) => ({
  name,
  type,
  data: customers.map((row) => convert(row[name] ?? null)),
});
const columnData = [
  ...[column("id", "INT64", BigInt), column("zip", "STRING"), column("price", "DOUBLE"), column("paid", "BOOLEAN")],
  ...[
    column("at", "TIMESTAMP", (text) => new Date(text)),
    column("big", "INT64"),
    column("note", "STRING"),
    column("rating", "INT32"),
  ],
];

test.for([
  [
    "plain.csv",
    `id,zip,price,paid,at,big,note,rating\n1,00710,1234.5,true,2024-03-04,${2n ** 60n},NA,4\n2,5,1.5,false,2024-03-25,3,,\n`,
  ],
  [
    "german.csv",
    `ID;Zip;Price;Paid;At;Big;Note;Rating\n1;00710;1.234,5;WAHR;04.03.2024;${2n ** 60n};NA;4\n2;5;1,500;FALSCH;25.03.2024;3;;NA\n`,
  ],
  [
    "american.csv",
    `id,zip,price,paid,at,big,note,rating\n1,00710,"1,234.5",1,3/4/2024,${2n ** 60n},NA,4\n2,5,1.5,0,3/25/2024,3,,\n`,
  ],
  [
    "data.jsonl",
    `{"id":1,"zip":"00710","price":1234.5,"paid":true,"at":"2024-03-04","big":${2n ** 60n},"note":"NA","rating":4}
     {"id":"2","zip":5,"price":1.5,"paid":false,"at":"2024-03-25T00:00:00Z","big":3,"note":null,"rating":null}`,
  ],
  ["data.parquet", Buffer.from(parquetWriteBuffer({ columnData }))],
])("%s gives the same rows", async ([name, content]) => {
  expect(await typed(customer, name, content)).toMatchObject({ errors: [], rows: customers });
});

test("a row that the schema refuses fails with its column and value, and is never called", async () => {
  const row = z.object({ id: z.number(), age: z.number().min(0) });
  const { rows, errors } = await typed(row, "data.csv", "id,age\n1,old\n2,-1\n9007199254740993,3\n4,\n5,6\n");
  expect(rows).toEqual([{ id: 5, age: 6 }]);
  expect(errors).toEqual([
    expect.stringMatching(/^column "age" has "old": .*expected number/),
    expect.stringMatching(/^column "age" has "-1": Too small/),
    expect.stringMatching(/^column "id" has "9007199254740993"/),
    expect.stringMatching(/^column "age" has "": /),
  ]);
});

test("a date that may have its day or its month first is refused, unless an option tells", async () => {
  const row = z.object({ at: z.date() });
  expect((await typed(row, "data.csv", "at\n03/04/2024\n")).errors[0]).toMatch(/ambiguous.*--date-order/);
  const { rows } = await typed(row, "data.csv", "at\n03/04/2024\n", { inputOptions: { dateOrder: "day-first" } });
  expect(rows[0].at.toJSON()).toBe("2024-04-03");
});

test("unions, literals and lists take the first reading that they accept, whatever came before", async () => {
  const row = z.object({ a: z.union([z.string().min(3), z.number()]), b: z.literal([1, 2]), c: z.array(z.number()) });
  const { rows } = await typed(row, "data.csv", 'a,b,c\n5,1,[1]\n123,2,"[2,3]"\n');
  expect(rows).toEqual([
    { a: 5, b: 1, c: [1] },
    { a: "123", b: 2, c: [2, 3] },
  ]);
});

test("a schema of another library, which tells no types, works too", async () => {
  const validate = async (value) =>
    typeof value.n === "number" ? { value } : { issues: [{ message: "No number.", path: [{ key: "n" }] }] };
  const row = { "~standard": { version: 1, vendor: "other", validate } };
  expect(await typed(row, "data.csv", "n,m\n1,2\nx,3\n")).toMatchObject({
    rows: [{ n: 1, m: "2" }],
    errors: ['column "n" has "x": No number.'],
  });
});

test("a failed row is kept as its file had it, for a second run with another schema", async () => {
  const { failuresText, failures } = await typed(
    z.object({ zip: z.number(), code: z.string().length(2) }),
    "data.csv",
    "Zip,code\n01234,abc\n",
  );
  expect(failures).toMatchObject([{ Zip: "01234", code: "abc" }]);
  const { rows } = await typed(z.object({ zip: z.string() }), "failures.jsonl", failuresText);
  expect(rows).toEqual([{ zip: "01234" }]);
});

describe("a second run reads a failed row as the first read its file", () => {
  const cells = z.object({ n: z.number().nullable(), d: z.date().transform((date) => date.toJSON()) });
  const failing = cells.extend({ id: z.literal("good") });

  test.for([
    ["1,500;2024-01-31", "2,5;2024-01-31", {}, {}, { n: 1.5 }],
    ["2.000;2024-01-31", "2,5;2024-01-31", { decimal: "comma" }, {}, { n: 2000 }],
    ["2.000;2024-01-31", "2,5;2024-01-31", {}, {}, /ambiguous.*--decimal/],
    ["2.000;2024-01-31", "2,5;2024-01-31", {}, { decimal: "comma" }, { n: 2000 }],
    ["none;2024-01-31", "1;2024-01-31", { missingValues: "none" }, {}, { n: null }],
    ["1;01/02/2024", "1;31/01/2024", {}, {}, { d: "2024-02-01" }],
    ["1;01/02/2024", "1;01/31/2024", {}, {}, { d: "2024-01-02" }],
    ["1;01.02.2024", "1;2024-01-31", { dateOrder: "month-first" }, {}, { d: "2024-01-02" }],
    ["1;01/02/2024", "1;03/04/2024", {}, {}, /ambiguous.*--date-order/],
    ["1;01/02/2024", "1;03/04/2024", {}, { dateOrder: "day-first" }, { d: "2024-02-01" }],
    ["1;24.01.15", "1;24.01.16", {}, {}, /year may come first/],
    ["1;24.01.15", "1;24.01.16", {}, { dateOrder: "year-first" }, { d: "2024-01-15" }],
  ])("%s beside %s, with %j and then %j", async ([bad, good, first, second, expected]) => {
    let run = await typed(failing, "data.csv", `id;n;d\nbad;${bad}\ngood;${good}\n`, { inputOptions: first });
    // The notation also outlasts a run in which the row fails again.
    run = await typed(failing, "failures.jsonl", run.failuresText.split("\n")[0]);
    run = await typed(cells, "failures.jsonl", run.failuresText, { inputOptions: second });
    if (expected instanceof RegExp) expect(run.errors).toEqual([expect.stringMatching(expected)]);
    else expect(run.rows).toMatchObject([expected]);
  });

  test("or refuses a number, if the first had no schema and has rewritten decimal commas", async () => {
    const each = () => Promise.reject(new Error("Down."));
    const inputs = [fileOf("data.csv", "n;m\n2,5;a\n2.000;b\n")];
    const { failuresText } = await runMap({ each, toleratedFailures: 2 }, { inputs });
    const { rows, errors } = await typed(z.object({ n: z.number() }), "failures.jsonl", failuresText);
    expect(rows).toEqual([{ n: 2.5 }]);
    expect(errors).toEqual([expect.stringMatching(/"2.000" is ambiguous/)]);
  });
});

test.for([
  ["a word", "a,unknown\n"],
  ["a day that does not exist", "a,2024-02-30\n"],
  ["thousands of empty cells", "a,\n".repeat(30_000)],
])("a column of dates that starts with %s is read as dates", async ([, start]) => {
  const row = z.object({ d: z.date().nullable() });
  for (const inputOptions of [{}, { dateOrder: "day-first" }]) {
    const { rows } = await typed(row, "data.csv", `id,d\n${start}b,01/02/2024\nc,31/01/2024\n`, { inputOptions });
    expect(rows.flatMap(({ d }) => d?.toJSON() ?? [])).toEqual(["2024-02-01", "2024-01-31"]);
  }
});

test("a schema that coerces or catches makes no value up, and reads text as it would a typed cell", async () => {
  const row = z.object({
    price: z.coerce.number(),
    count: z.coerce.number().nullable(),
    size: z.number().catch(-1),
    paid: z.coerce.boolean(),
    note: z.coerce.string(),
  });
  const { rows, errors, failures } = await typed(
    row,
    "data.csv",
    "price,count,size,paid,note\n1,,12.5,false,\nn/a,1,2,true,b\n,1,2,true,c\n",
  );
  expect(rows).toEqual([{ price: 1, count: null, size: 12.5, paid: false, note: "" }]);
  expect(errors).toEqual([
    'column "price" has "n/a": the value is missing',
    'column "price" has "": the value is missing',
  ]);
  expect(failures[0].price).toBe("n/a");
});

test("a whole number that a double would round is refused in any spelling", async () => {
  const { rows } = await typed(
    z.object({ id: z.number() }),
    "data.csv",
    'id,b\n9007199254740993.0,1\n"9,007,199,254,740,993",1\n1e20,1\n',
  );
  expect(rows).toEqual([{ id: 1e20 }]);
});
