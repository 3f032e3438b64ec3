import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { input } from "../fixtures.js";
import { IdDictionary } from "./id-dictionary.js";
import { readIds } from "./read-edges.js";

/** Each edge as `from>to`, with `:weight` where there is one. */
async function edgesOf(content, { columns, split = 3, ...options } = {}) {
  const all = [];
  for (const partition of (await input(content, options)).partitions(split)) {
    const { ids, from, to, weights } = await partition.edges(columns);
    const text = (id) => Buffer.from(ids.bytes.subarray(ids.offsets[id], ids.offsets[id + 1])).toString();
    from.forEach((source, edge) => all.push(`${text(source)}>${text(to[edge])}${weights ? `:${weights[edge]}` : ""}`));
  }
  return all;
}

test.for([
  ["SNAP", '# Directed graph, "wiki\r\n# FromNodeId\tToNodeId\r\n1\t2\r\n30\t4\r\n'],
  ["KONECT", "% sym unweighted\n%2 4 4\n1 2 \n30 4 \n"],
  ["Matrix Market", "%%MatrixMarket matrix coordinate pattern general\n30 30 2\n1 2\n30 4\n"],
  ["mixed padding", "  1 \t 2\n\n30\t4"],
  ["comments below the top", "1 2\n#5 6\n  % it's \"odd\n30 4\n#"],
  ["more comments than a head holds", `${"# a long opening comment\n".repeat(9000)}1 2\n30 4\n`],
  ["a header between spaces", "left right\n1 2\n30 4\n"],
  ["CSV", "\ufeffsrc,dst\r1,2\r#5,6\r30,4\r"],
  ["CSV without a header", "1,2\n30,4\n"],
  ["CSV with quotes, padding and titles", 'My graph\n\n"a"; "b";\n"1"; 2;\n 30 ;"4";\n;;\n'],
  ["CSV with a row index", ",a,b\n0,1,2\n1,30,4\n"],
  ["gzip", gzipSync("1 2\n30 4\n")],
  ["JSON Lines", { "e.jsonl": '{"a":1,"b":"2"}\n{"b":4,"a":30}\n' }],
  ["files with their own column order", { a: "# empty\n", b: "x,y\n1,2\n", c: "Y;X\n4;30\n" }],
  ["files of which one has a header", { a: "x,y\n1,2\n", b: "30 4\n" }],
  ["ids that went through doubles", "a,b\n1.0,2.00\n3e+01,4.000000000000000000e+00\n"],
  ["ids with decimal commas", "a;b\n1,0;2,0\n30,0;4,0\n"],
  ["usual names in any order", "id,Target,note,Source\n7,2,x,1\n8,4,y,30\n"],
  ["usual names in a comment", "# target,source\n2,1\n4,30\n"],
  ["numbered ends", "id,node2,node1\n7,2,1\n8,4,30\n"],
  ["pandas' numbers for names", ",0,1\n0,1,2\n1,30,4\n"],
  ["R's row names", '"from" "to"\n"a" 1 2\n"b" 30 4\n'],
  ["a title and no header", "Who follows whom\n1 2\n30 4\n"],
  ["the header again", "a,b\n1,2\nA,B\n30,4\n"],
  ["names that have a direction in them", "to_account,from_account,from_date\n2,1,x\n4,30,y\n"],
  ["numbered ends in a comment", "# id node1 node2\n7 1 2\n8 30 4\n"],
  ["R's row names without quotes", "V1 V2\n1 1 2\n2 30 4\n"],
  ["a title as wide as the header", "My graph\nsource target\n1 2\n30 4\n"],
  [
    "dates, booleans, codes and ids beside the ends",
    "src,dst,opened,active,road,line_id\n1,2,2020-01-01,true,A12,7\n30,4,2021-01-01,false,B1,8\n",
  ],
  ["a header in the first part alone", { a: "target,source\n2,1\n", b: "4,30\n" }],
  ["a part of only a header", { a: "src,dst,kin\n", b: "src,dst,kin\n1,2,aunt\n30,4,son\n" }],
  ["a JSON array", { "e.json": '[{"to":2,"from":1},{"from":30,"to":4.0}]' }],
  ["sources in folders", { "src=1/a.csv": "dst\n2\n", "src=30/a.csv": "dst\n4\n" }],
])("reads %s", async ([, content]) => {
  for (const split of [1, 2, 7]) expect(await edgesOf(content, { split })).toEqual(["1>2", "30>4"]);
});

test.for([
  ["ann bob\nbob dee\n", ["ann>bob", "bob>dee"]],
  ["Source Target\nann bob\n", ["ann>bob"]],
  ["source,target\ntarget,source2\n", ["target>source2"]],
  ["ann,bob\nbob,cy\n", ["ann>bob", "bob>cy"]],
  ["ann,bob,2\ncy,dee,1e-3\n", ["ann>bob:2", "cy>dee:0.001"]],
  ["New York\tBoston\nÅre\tNew York\n", ["New York>Boston", "Åre>New York"]],
  ["from,to\n#a,#b\n# a comment\n%20,c\n", ["#a>#b", "%20>c"]],
  ['from,to,w,note\n1,2,3,"two\nlines"\n4,5,6,\n', ["1>2:3", "4>5:6"]],
  ["a;b;w\n1;2;0,5\n", ["1>2:0.5"]],
  ["1 2 0,5\n3 4 1,25\n", ["1>2:0.5", "3>4:1.25"]],
  ["src\tdst\tkm\tnote\n1\t2\t3\tgood friend\n4\t5\t6\t\n7\t8\t9\tfoe\n", ["1>2:3", "4>5:6", "7>8:9"]],
  ["#a #b\n#comment of words\nann #b\n", ["#a>#b", "ann>#b"]],
  ["#a\tann\n#b\tann\n", ["#a>ann", "#b>ann"]],
  ["#source,target\nann,bob\n", ["ann>bob"]],
  ["Friends\nann,bob\nbob,cy\n", ["ann>bob", "bob>cy"]],
  ["a b\nb t\nt f\n", ["a>b", "b>t", "t>f"]],
  ["from,to\n1.0,1.1\n1,1.10\n", ["1.0>1.1", "1>1.10"]],
  ["from,to\n1e5,10.0.0.1\n007,NA\n", ["1e5>10.0.0.1", "007>NA"]],
  ['"from","to"\n"ZA","NA"\n', ["ZA>NA"]],
  [{ "e.jsonl": '{"a":"NULL","b":9007199254740993}\n{"a":"2.0","b":2.0}' }, ["NULL>9007199254740993", "2.0>2"]],
  ["weight,year,to,from\n5,2020,2,1\n", ["1>2:5"]],
  ["a,b,km\n1,2,5\n", ["1>2:5"]],
  ["% asym posweighted\n1 2 5 1200000000\n", ["1>2:5"]],
  ["%%MatrixMarket matrix coordinate real general\n2 3 1\n2 2 0.5\n", ["left:2>right:2:0.5"]],
  ["1 2 {}\n2 3 {'label': 'a, {b}: c', 'at': (1, 2), 'weight': np.float64(0.5)}\n", ["1>2:1", "2>3:0.5"]],
  ["New York\tOslo\t{'weight': 3}\n", ["New York>Oslo:3"]],
  ["0,1\nann,bob\ncy,dee\n", ["ann>bob", "cy>dee"]],
  ["_c0,_c1\nann,bob\n", ["ann>bob"]],
  ["ROOT,X1\nROOT,1\n1,3\n", ["ROOT>X1", "ROOT>1", "1>3"]],
  ["from to 5\nto be 3\n", ["from>to:5", "to>be:3"]],
  ["from,to\n1,#tag\n#tag,1\n2,3\n4,5\n6,7\n", ["1>#tag", "#tag>1", "2>3", "4>5", "6>7"]],
  ['from,to\n"Korea, South",DE\nNA,DE\n', ["Korea, South>DE", "NA>DE"]],
  [{ a: "from,to\n1.5,1.0\n", b: "from,to\n1.0,2\n" }, ["1.5>1.0", "1.0>2"]],
  [{ "weight=2/a.csv": "src,dst\n1,3\n" }, ["1>3:2"]],
  [{ "a.mtx": "4 4 1\n1 2\n" }, ["1>2"]],
  ["007 7\n18446744073709551615 -1\n", ["007>7", "18446744073709551615>-1"]],
])("reads %j", async ([content, edges]) => {
  expect(await edgesOf(content)).toEqual(edges);
});

test("columns are chosen by name or position", async () => {
  const csv = "w,b,a\n5,1,2\n";
  expect(await edgesOf(csv, { columns: { from: "A", to: 2, weight: "w" } })).toEqual(["2>1:5"]);
  expect(await edgesOf(csv, { columns: { from: "a", to: "b" } })).toEqual(["2>1:5"]);
  expect(await edgesOf(csv, { columns: { weight: false } })).toEqual(["1>2"]);
  expect(await edgesOf("5 1 2\n", { columnNames: "w,b,a", columns: { weight: "w" } })).toEqual(["1>2:5"]);
  expect(await edgesOf("of the\nfrom to\n", { columnNames: "from,to" })).toEqual(["of>the", "from>to"]);
  await expect(edgesOf("0,1\n5,6\n", { headerLine: 1, columns: { from: 1, to: 2 } })).rejects.toThrow("both mean");
  expect(await edgesOf("#0 #1\n1 2\n", { headerLine: "1", columns: { from: "#1" } })).toEqual(["2>1"]);
});

test("64-bit ids in Parquet are exact", async () => {
  const columnData = ["a", "b"].map((name, at) => ({ name, data: [2n ** 62n + BigInt(at)], type: "INT64" }));
  const content = { "e.parquet": new Uint8Array(parquetWriteBuffer({ columnData })) };
  expect(await edgesOf(content)).toEqual(["4611686018427387904>4611686018427387905"]);
});

test("--missing applies to ids and weights", async () => {
  const csv = "a,b,w\n1,,2\nNA,3,4\n5,6,\n7,8,9\n";
  expect(await edgesOf(csv, { missing: "skip" })).toEqual(["7>8:9"]);
  expect(await edgesOf(csv, { missing: "fill=0" })).toEqual(["5>6:0", "7>8:9"]);
  expect(await edgesOf(csv, { missing: "skip", missingValues: "" })).toEqual(["NA>3:4", "7>8:9"]);
});

test.for([
  ["# top\n1 2\n3\n4 5\n", "data.csv line 3: the row has 1 cell, where 2 are expected."],
  ["3\n1 2\n4 5\n", "data.csv line 1: the row has 1 cell"],
  ["1 2\r\n3 4\r\n5 6 7\r\n", "data.csv line 3: the row has 3 cells"],
  [`${"1 2 3\n".repeat(60_000)}1 2 x\n`, 'data.csv line 60001, column "column3": "x" is not a number.'],
  ["a,b\n1,2\n3,\n", 'data.csv line 3, column "b": the value is missing.'],
  ['a,b\n1,2\n3,"4\t5"\n', 'data.csv line 3, column "b": "4\\t5" has a tab or a line break'],
  ['1 2\n3 "4\n5 6"\n', "data.csv line 2: a quoted cell is not closed"],
  ["1\n2\n", "data.csv has 1 column, and an edge needs a source and a target."],
  [{ a: "1 2 3\n", b: "1 2\n" }, "b has no column of weights"],
  [{ a: "1 2\n", b: "1 2 3\n" }, "b has a column of weights"],
  [{ "e.jsonl": '{"a":1,"b":1e+20}\n' }, "has lost digits"],
  ["a,b\n1,1.2345678901234568e+18\n", 'line 2, column "b": the id "1.2345678901234568e+18" has lost digits'],
  ["a,b\n1,1.23457E+11\n", "has lost digits"],
  ["a,b\n1,2\n3,NA\n", 'line 3, column "b": "NA" marks a missing value'],
  ['"from","to"\n"ann","bob"\n"cy",NA\n', 'line 3, column "to": "NA" marks a missing value'],
  ["txn,sender,receiver\n100,1,2\n", "does not say which are the source and the target"],
  ["0,10,20\n1,20,30\n2,40,50\n", "does not say which are the source and the target"],
  ["user,friend,0\na,b,2\n", "may be a header or an edge"],
  ["a b\nb c 2\nc d 3\n", "line 1: the row has 2 cells"],
  ["a,b\n1,2\n3,\\N\n", "stands among ids that are numbers"],
  ["source,target\n1,2\ntarget,source\n3,2\n", 'line 3, column "source": "target" stands among ids'],
  ["1 2 {'capacity': 7}\n", "does not say which is the weight"],
  ["src,dst,notes\n1,2,\n", "does not say which is the weight"],
  [
    { "edges.csv": "Source,Target\n1,2\n", "nodes.csv": "Id,Label\n1,Ann\n" },
    'nodes.csv has the columns "Id", "Label"',
  ],
  [{ a: "src,dst,cost\n1,2,3\n", b: "src,dst,capacity\n1,2,3\n" }, "has others"],
  ["from,to\n#tag,1\n2,3\n4,5\n", 'line 2: "#tag,1" may be a comment'],
  ["id,a,b\n0,1,2\n", "does not say which are the source and the target"],
  ["7 1 2 3\n", "does not say which are the source and the target"],
  ["ann knows bob\nbob knows cy\n", "does not say which are the source and the target"],
  ["from,to,year\n1,2,2020\n", "does not say which is the weight"],
  ["from,to,km,minutes\n1,2,3,4\n", "does not say which is the weight"],
  ["ann bob\ncy dee\n", 'line 1: "ann bob" may be a header or an edge'],
  ["ann bob\n#cy ann\nbob cy\n", /line 2: "#cy ann" may be a comment, or have an id.*--comments/],
  [`${"ann bob\nbob cy\n".repeat(9000)}#cy ann\n`, 'line 18001: "#cy ann" may be a comment'],
  ["%%MatrixMarket matrix array real general\n2 2\n1\n", 'line 1: the matrix is stored as "array"'],
  ["%%MatrixMarket matrix coordinate pattern general\n2 2 1\n0 1\n", 'line 3: "0" is outside the matrix'],
  ["%%MatrixMarket matrix coordinate real skew-symmetric\n2 2 1\n2 1 5\n", "its values are no weights"],
  [{ a: "# Undirected graph\n1 2\n", b: "3 4\n" }, 'Set "directed" to true or false'],
])("refuses a malformed list (%#)", async ([content, message]) => {
  await expect(edgesOf(content)).rejects.toThrow(message);
});

test("--comments settles what a line with a mark is", async () => {
  const content = "ann bob\n#cy ann\nbob cy\n";
  expect(await edgesOf(content, { comments: "all" })).toEqual(["ann>bob", "bob>cy"]);
  expect(await edgesOf(content, { comments: "none" })).toEqual(["ann>bob", "#cy>ann", "bob>cy"]);
});

test.for([
  ["# Undirected graph: roads.txt\n1 2\n", [1]],
  ["# Directed graph (each unordered pair of nodes is saved once)\n1 2\n", undefined],
  ["% sym unweighted\n1 2\n", [1]],
  ["% asym unweighted\n1 2\n", undefined],
  ["%%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1\n", [1]],
  ['Source,Target,Type\n1,2,Directed\n1,3,"Undirected"\n1,4,\n1,5,undirected\n', [0, 1, 0, 1]],
])("%j says which edges lead back, unless the job does", async ([content, flags]) => {
  const [partition] = (await input(content)).partitions(1);
  expect((await partition.edges()).undirected).toEqual(flags && Uint8Array.from(flags));
  expect((await partition.edges({ directed: true })).undirected).toBeUndefined();
  expect(new Set((await partition.edges({ directed: false })).undirected)).toEqual(new Set([1]));
});

test.for(["7 7 1\n3 2\n", "7 7 0\n"])("all vertices of the matrix %j exist, under any split", async (body) => {
  const file = await input(`%%MatrixMarket matrix coordinate pattern general\n${body}`);
  for (const split of [1, 4, 100]) {
    const lists = await Promise.all(
      file.partitions(split).map(async (partition) => (await partition.edges()).ids.bytes),
    );
    expect([...new Set(Buffer.concat(lists).toString())].sort().join("")).toBe("1234567");
  }
});

test.for([
  ["v.txt", "New York\nSmith, John\nBoston\n", ["New York", "Smith, John", "Boston"]],
  ["v.txt", "user_id\nann\n#tag\n# a comment\n", ["ann", "#tag"]],
  ["v.txt", "1 Ann\n2.0 Bob\n", ["1", "2"]],
  ["v.csv", "Label,Id\nx,1\ny,9\n", ["1", "9"]],
  ["v.csv", ",0\n0,ann\n1,bob\n", ["ann", "bob"]],
  ["v.csv", '"","x"\n"1","a"\n', ["a"]],
])("the vertices in %s %j are found", async ([name, content, expected]) => {
  const { bytes, offsets } = await readIds((await input({ [name]: content })).path(name), 0, 1);
  expect(expected.map((_, at) => Buffer.from(bytes.subarray(offsets[at], offsets[at + 1])).toString())).toEqual(
    expected,
  );
  expect(offsets).toHaveLength(expected.length + 1);
});

test("any split gives each edge once, in order", async () => {
  const id = fc.oneof(fc.nat(), fc.bigInt(0n, 2n ** 64n));
  const line = fc.record({
    edge: fc.tuple(id, id, fc.double({ noNaN: true, noDefaultInfinity: true, min: 0 })),
    before: fc.constantFrom("", "", "\n", "# note\n", "%\r\n"),
    ending: fc.constantFrom("\n", "\r\n"),
  });
  const lists = fc.array(line, { minLength: 1, maxLength: 30 });
  const property = fc.asyncProperty(
    lists,
    fc.constantFrom(" ", "\t", " \t", ","),
    fc.integer({ min: 1, max: 12 }),
    async (lines, gap, split) => {
      const text = lines.map(({ edge, before, ending }) => before + edge.join(gap) + ending).join("");
      expect(await edgesOf(text, { split })).toEqual(
        lines.map(({ edge: [from, to, weight] }) => `${from}>${to}:${weight}`),
      );
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 60 });
});

test("the dictionary tells apart ids whose hashes collide", () => {
  const dictionary = new IdDictionary();
  const texts = ["costarring", "liquid", ...Array.from({ length: 3000 }, (_, at) => `${at % 2 ? "" : "0"}${at >> 1}`)];
  for (let pass = 0; pass < 2; pass++)
    expect(texts.map((text) => dictionary.add(Buffer.from(text), 0, Buffer.byteLength(text)))).toEqual([
      ...texts.keys(),
    ]);
});
