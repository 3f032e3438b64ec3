import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { input } from "../../fixtures.js";

const clean = "x,y,city\n1.5,-2,Zürich\n0.125,1234.5,Oslo\n3,4,Bern\n";
const expected = [
  [1.5, -2, "Zürich"],
  [0.125, 1234.5, "Oslo"],
  [3, 4, "Bern"],
];
const semicolons = clean.replaceAll(",", ";");
const eachCell = (change) => clean.replace(/[^,\n]+/g, change);
const eachLine = (change) => clean.replace(/.+/g, change);

describe("a file as people save it gives the same table and rows", () => {
  test.each([
    ["clean", clean],
    ["semicolons", semicolons],
    ["tabs", clean.replaceAll(",", "\t")],
    ["pipes", clean.replaceAll(",", "|")],
    ["decimal commas", semicolons.replaceAll(".", ",")],
    ["a byte-order mark", `\ufeff${eachCell('"$&"')}`],
    ["CRLF", clean.replaceAll("\n", "\r\n")],
    ["CR", clean.replaceAll("\n", "\r")],
    ["mixed line endings", clean.replace("\n", "\r\n")],
    ["quoted numbers", eachCell('"$&"')],
    ["spaces around cells", eachCell("  $& ")],
    ["spaces around quotes", eachCell(' "$&" ')],
    ["no-break spaces around cells", eachCell("\u00a0$&\u00a0")],
    ["empty rows", `\n${eachLine("$&\n\n,,\n  ")}\n`],
    ["a title", `Sales\n\n${clean}`],
    ["a title with a delimiter", `Sales, 2024\n${clean}`],
    ["a title with quotes", `"Sales" by city\n${clean}`],
    ["titles padded by a spreadsheet", `Sales,,\nExported,2024,\n,,\n${clean}`],
    ["a comma in the title of a semicolon file", `Sales, north, south\n${semicolons}`],
    ["Excel's sep line", `sep=;\n${semicolons}`],
    ["no final newline", clean.trimEnd()],
    ["a delimiter after each line", eachLine("$&,")],
    ["a delimiter after each row but not the header", eachLine("$&,").replace("city,", "city")],
    ["an empty first column", eachLine(",$&")],
    ["gzip", gzipSync(clean)],
    ["gzip in two members", Buffer.concat([gzipSync(clean.slice(0, 15)), gzipSync(clean.slice(15))])],
    ["gzip padded with zeros", Buffer.concat([gzipSync(clean), Buffer.alloc(200_000)])],
    ["windows-1252", Buffer.from(`Büro\n${clean}`, "latin1"), { encoding: "windows-1252" }],
    ["UTF-16", Buffer.from(`\ufeff${clean}`, "utf16le"), { encoding: "utf-16le" }],
    ["no header", clean.replace(/.*\n/, ""), { columnNames: "x,y,city" }],
    ["a title and no header", clean.replace(/.*\n/, "Sales, 2024\n"), { columnNames: "x,y,city" }],
    ["a padded title and no header", clean.replace(/.*\n/, "Sales,,\n"), { columnNames: "x,y,city" }],
    ["a header and the same names", clean, { columnNames: "x,y,city" }],
    ["the header again", clean.replace("3,4", "x,y,city\n3,4")],
    ["the header again, with a byte-order mark and quotes", clean.replace("3,4", '\ufeff"X","Y","City"\r\n3,4')],
    [
      "the header again, under other names",
      clean.replace("3,4", "x,y,city\n3,4").replaceAll("x,y", "a,b"),
      { columnNames: "x,y,city", headerLine: "1" },
    ],
    ["other names", clean.replace("x,y", "a,a"), { columnNames: "x,y,city", headerLine: "1" }],
    ["a title that looks like a header", `a,b,c\n${clean}`, { headerLine: "2" }],
  ])("%s", async (_, content, options) => {
    const file = await input(content, options);
    expect(await file.table(["x", "y"], ["city"], 7)).toEqual(expected);
    expect(await file.rows(7)).toEqual(expected.map(([x, y, city]) => ({ x: `${x}`, y: `${y}`, city })));
  });

  test("another letter case in a name", async () => {
    expect(await (await input(clean.replace("x,y,city", "X,Y,City"))).table(["x", "y"], ["CITY"])).toEqual(expected);
  });

  test("a second file with its own order, spelling and dialect, beside markers", async () => {
    const file = await input({
      "0.csv": "",
      "1.csv": "x,y\n1,2\n",
      "2.csv": "Y;X\r\n4,5;3\r\n",
      _SUCCESS: "",
      ".crc": "?",
    });
    expect(await file.table(["x", "y"])).toEqual([
      [1, 2],
      [3, 4.5],
    ]);
    expect(await file.rows()).toEqual([
      { x: "1", y: "2" },
      { x: "3", y: "4.5" },
    ]);
  });
});

describe("the dialect", () => {
  test("comes from the head, also for a partition whose own rows would suggest another", async () => {
    const file = await input(`a;b\n0,5;1\n${"1,234;2\n".repeat(20_000)}`);
    expect((await file.partitions(4)[3].columns(["a"])).a.every((value) => value === 1.234)).toBe(true);
  });

  test.each([
    ["tabs with decimal commas", "a\tb\n1,5\t2,25\n", {}, [[1.5, 2.25]]],
    ["quoted decimal commas", 'a,b\n"1,5","2,250"\n', {}, [[1.5, 2.25]]],
    ["a first decimal comma far down", `a;b\n${"\n".repeat(70_000)}${"1;2\n".repeat(200)}1,5;2`, {}, [[1.5, 2]]],
    ["thousands beside decimals", 'a,b\n"1,234.5","1,234,567"\n', {}, [[1234.5, 1234567]]],
    ["points for thousands", "a;b\n1.234,5;1 234,5\n", {}, [[1234.5, 1234.5]]],
    ["1,234 with a decimal point", 'a,b\n"1,234",1.234\n', { decimal: "point" }, [[1234, 1.234]]],
    ["1,234 with a decimal comma", "a;b\n1,234;1.234\n", { decimal: "comma" }, [[1.234, 1234]]],
    ["aligned columns", "  a    b\n 1.5   -2 \n", {}, [[1.5, -2]]],
    ["an edge list", "# Nodes: 3\n% From\tTo\n1 2\r\n2 3\r\n", { columnNames: "a,b" }, [[2, 3]]],
    ["a comma and a space below a title of two words", "Sales 2024\na, b\n1, 2\n3, 4\n", {}, [[3, 4]]],
    ["a row index without a name", ",a,b\n0,1,2\n", {}, [[1, 2]]],
  ])("reads %s", async (_, content, options, last) => {
    expect((await (await input(content, options)).table(["a", "b"])).slice(-1)).toEqual(last);
  });

  test.each([
    ["one column with spaces", "city name\nNew York\nSan Jose\n", ["city name"]],
    ["a title above one column", "Report\n\nx\n1\n2\n", ["x"]],
    ["a row index and one name below a title", "Report\n,a\n0,1\n1,2\n", ["a"]],
    ["only words", "from,to\na,b\n", ["from", "to"]],
    ["numbers beside a name", "0,1,target\n5,6,1\n", ["0", "1", "target"]],
    ["an unnamed column", "a,,b\n0,1,2\n", ["a", "column2", "b"]],
    ["a name like those that are made up", "column1,a\n1,2\n", ["column1", "a"]],
    ["a name that is also a word in a count", "word,n\nword,2\n", ["word", "n"]],
    ["dates as names", "land,2024-01-01\nNO,1\n", ["land", "2024-01-01"]],
    ["a name that is also a boolean", "no,t\nann,bob\n", ["no", "t"]],
    ["a line break in a name", '"a\nb",c\n1,2\n', ["a\nb", "c"]],
    ["no rows", "a,b\n", ["a", "b"]],
  ])("finds the header with %s", async (_, content, columns) => {
    expect(await (await input(content)).columns()).toEqual(columns);
  });

  test("reads a header and rows longer than the first look", async () => {
    const names = Array.from({ length: 20_000 }, (_, at) => `c${at}`);
    const row = names.map((_, at) => at).join();
    expect(await (await input(`${names.join()}\n${row}\n${row}\n`)).table(["c19999"])).toEqual([[19_999], [19_999]]);
  });

  test("leaves a list in a tab-separated cell as it is", async () => {
    expect(await (await input("id\tlinks\n1\t2,3\n")).rows()).toEqual([{ id: "1", links: "2,3" }]);
  });

  test("leaves out a repeated header whose names are numbers", async () => {
    expect(await (await input("k,2020\n1,5\nk,2020\n2,6\n")).table(["2020"])).toEqual([[5], [6]]);
  });

  test.each([
    ["Fruit\n\napple\npear\n", ["apple", "pear"]],
    ["Prices\n1\n2\n", ["1", "2"]],
    ["apple\npear\n", ["apple", "pear"]],
    ["apple\npear\n\nplum\n", ["apple", "pear", "plum"]],
    ["A17\n1002\n1003\n", ["A17", "1002", "1003"]],
    ["inf\n3\n4\n", ["inf", "3", "4"]],
  ])("finds the values of the list %j", async (content, values) => {
    expect((await (await input(content, { columnNames: "a" })).table([], ["a"])).flat()).toEqual(values);
  });

  test("takes a quoted blank in a single column for pandas' null", async () => {
    const file = await input('x\n1.5\n""\n\n3\n', { missing: "fill=0" });
    expect([(await file.table(["x"])).flat(), (await file.rows()).length]).toEqual([[1.5, 0, 3], 3]);
  });

  test("refuses a short first row, and the header again in another order", async () => {
    await expect((await input("bob,3\ncy,4,x\n", { columnNames: "a,b,c" })).rows()).rejects.toThrow(
      "line 1: the row has 2 cells",
    );
    await expect((await input("x,y\n1,2\n3,5\ny,x\n7,9\n")).rows()).rejects.toThrow("line 4: this is the header again");
  });

  test("lets a column be called __proto__", async () => {
    const [row] = await (await input("__proto__,b\nx,1\n")).rows();
    expect(Object.entries(row)).toEqual([
      ["__proto__", "x"],
      ["b", "1"],
    ]);
  });
});

describe("an ambiguous file names the option that settles it", () => {
  test.each([
    ['a,b\n"1,234",0.5\n', /line 2, column "a": "1,234" is ambiguous.*--decimal point.*--decimal comma/],
    ["a;b\n1,234;5\n", /line 2, column "a": "1,234" is ambiguous/],
    ["a;b\n1.234;5\n", /line 2, column "a": "1.234" is ambiguous/],
    [`a;b\n${"0,5;1\n".repeat(200)}0.5;1\n`, /line 202, column "a": "0.5" .*--decimal point/],
    ["a,b,a\n1,2,3\n", /line 1: two columns are named "a".*--column-names/],
    ["1,2\n3,4\n", /line 1: the file seems to have no header.*--column-names.*--header-line 1/],
    ["5.1,setosa\n4.9,setosa\n", /no header/],
    ["1,NA\n3,4\n", /no header/],
    ["2024-01-01,ann\n2024-01-02,bob\n", /no header, as this line reads like data/],
    ["1,\\N,red\n2,3.5,blue\n", /no header/],
    ["C5,red,1\n536,red,1\n537,blue,2\n", /no header, as "red" comes again/],
    ["a,b,\nAnna,absent,late\nBob,3,\nCy,5,\n", /line 1: this line may be a title or the header/],
    ["ann,NA\nbob,3\n", /no header, as this line reads like data/],
    ["True,ann\nFalse,bob\n", /no header, as this line reads like data/],
    [`red,S\n${"blue,M\n".repeat(500)}red,L\n`, /line 1: .* no header, as "red" comes again in line 502/],
    ["apple\npear\napple\n", /no header, as "apple" comes again/],
    ["a\n1,5\n2,5\n", /one column with decimal commas, give --delimiter semicolon/],
  ])("%#", async (content, message) => {
    await expect((await input(content)).table(["a"])).rejects.toThrow(message);
  });

  test("a line of words that comes again far down may be data", async () => {
    const content = `red,S\n${"blue,M\n".repeat(20_000)}red,S\n`;
    const problem = /line 20002: this row is the same as line 1.*--header-line 1/;
    await expect((await input(content)).rows()).rejects.toThrow(problem);
    await expect((await input(content)).table([], ["red"])).rejects.toThrow(problem);
    expect(await (await input(content, { headerLine: 1 })).rows()).toHaveLength(20_000);
  });

  test("two names that differ only in case must be spelled exactly", async () => {
    const file = await input("ab,AB\n1,2\n");
    expect(await file.table(["AB"])).toEqual([[2]]);
    await expect(file.table(["Ab"])).rejects.toThrow('several columns that "Ab" could mean: "ab", "AB"');
  });
});
