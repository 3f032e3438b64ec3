import { expect, test } from "vitest";
import { input } from "../fixtures.js";

const fileOf = (cells, options) => input(`k;a\n${cells.map((cell) => `k${cell.length};${cell}\n`).join("")}`, options);
const numbersOf = async (cells, options, split) =>
  (await (await fileOf(cells, options)).table(["a"], [], split)).flat();
const days = (iso) => Date.parse(iso) / 86_400_000;

test.each(["True False", "TRUE FALSE", "t f", "WAHR FALSCH", "VRAI FAUX", "Yes no"])(
  "%s are 1 and 0",
  async (words) => {
    expect(await numbersOf(words.split(" "))).toEqual([1, 0]);
  },
);

test.each([
  ["2024-03-01", "2024-03-01"],
  ["2024/3/1", "2024-03-01"],
  ["01.03.2024", "2024-03-01"],
  ["01.03.24", "2024-03-01"],
  ["31/03/2024", "2024-03-31"],
  ["31-03-2024", "2024-03-31"],
  ["3/31/99", "1999-03-31"],
  ["1-Mar-24", "2024-03-01"],
  ["1. März 2024", "2024-03-01"],
  ["1 févr. 2024", "2024-02-01"],
  ["Friday, March 1, 2024", "2024-03-01"],
  ["2024-03-01 18:30:00", "2024-03-01T18:30Z"],
  ["2024-03-01T18:30:00.250Z", "2024-03-01T18:30:00.250Z"],
  ["2024-03-01 18:30:00+05:30", "2024-03-01T13:00Z"],
  ["2024-03-01 18:30:00-05", "2024-03-01T23:30Z"],
  ["2024-03-01 18:30:00 UTC", "2024-03-01T18:30Z"],
  ["3/31/2024 12:05 AM", "2024-03-31T00:05Z"],
  ["01.03.2024 18:30", "2024-03-01T18:30Z"],
  ["0044-03-15", "0044-03-15"],
  ["18:00:00", "1970-01-01T18:00Z"],
])("%s is a number of days", async (cell, iso) => {
  expect(await numbersOf([cell])).toEqual([days(iso)]);
});

test("one date, however far down, settles the order of all, in every partition", async () => {
  const early = Array(30_000).fill("01/02/2024");
  for (const [last, first] of [
    ["13/02/2024", "2024-02-01"],
    ["02/13/2024", "2024-01-02"],
  ]) {
    expect(new Set(await numbersOf([...early, last], {}, 5))).toEqual(new Set([days(first), days("2024-02-13")]));
  }
});

test("--date-order settles what no date does", async () => {
  const cells = ["01/01/2024", "01/02/2024"];
  await expect(numbersOf(cells)).rejects.toThrow(
    /line 3, column "a": "01\/02\/2024" is ambiguous.*--date-order day-first/,
  );
  expect((await numbersOf(cells, { dateOrder: "day-first" }))[1]).toBe(days("2024-02-01"));
  expect((await numbersOf(cells, { dateOrder: "month-first" }))[1]).toBe(days("2024-01-02"));
});

test("short years that may come first are not guessed at, and text in another column settles nothing", async () => {
  const cells = ["24/01/15", "24/02/16"];
  await expect(numbersOf(cells)).rejects.toThrow("its year may come first or last");
  expect(await numbersOf(cells, { dateOrder: "year-first" })).toEqual([days("2024-01-15"), days("2024-02-16")]);
  expect(await numbersOf(cells, { dateOrder: "day-first" })).toEqual([days("2015-01-24"), days("2016-02-24")]);
  await expect((await input("d,note\n01/02/2024,x\n03/04/2024,13/1/24\n")).table(["d"])).rejects.toThrow(
    "is ambiguous",
  );
});

test("a column that starts with many blanks has the kind of its first value, and its rows count once", async () => {
  const file = await fileOf([...Array(300).fill(""), "True", "False"], { missing: "fill=5" });
  expect((await file.table(["a"], [], 1)).flat()).toEqual([...Array(300).fill(5), 1, 0]);
  expect(file.counters).toEqual({ "input.valuesFilled": 300 });
});

test.each([
  [["1,5", "2024-05-01"], '"2024-05-01" is not a number. It reads as a date'],
  [["7", "no"], '"no" is not a number. It reads as a boolean'],
  [["2024-05-01", "45413"], '"45413" is not a date'],
  [["True", "maybe"], '"maybe" is not a boolean'],
  [["2024-05-01", "2023-02-29"], '"2023-02-29" is not a date'],
  [["13/02/2024", "02/13/2024"], '"02/13/2024" is not a date with the day first'],
  [["13/02/24", "13/02/45"], "two centuries"],
  [["1", "1.2.10"], '"1.2.10" is not a number'],
])("%j is refused under any split", async (cells, problem) => {
  for (const split of [1, 30]) await expect(numbersOf(cells, {}, split)).rejects.toThrow(problem);
});

test("JSON has booleans and dates too", async () => {
  const file = await input({ "a.jsonl": '{"b":true,"d":"2024-03-01"}\n{"b":false,"d":"2024-03-02T12:00:00.000"}' });
  expect(await file.table(["b", "d"])).toEqual([
    [1, 19783],
    [0, 19784.5],
  ]);
});
