import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { input } from "../fixtures.js";

const bytes = (text) => Buffer.from(text, "latin1");
const table = "x,y\n1,2\n";

test.each([
  ["bzip2", "a", bytes("BZh91AY&SY\x90\xff")],
  ["xz", "a.csv", bytes("\xfd7zXZ\0\0\x04")],
  ["LZ4", "a", bytes('\x04"M\x18d@')],
  ["Brotli", "a.csv.br", brotliCompressSync(table)],
  ["deflate", "a", deflateSync(table)],
  ["a tar archive", "a.tgz", gzipSync(bytes(`${"a.csv".padEnd(257, "\0")}ustar\0`))],
  ["compressed Parquet", "a.parquet.gz", gzipSync(bytes("PAR1\x15\0"))],
  ["an Excel workbook", "a.xlsx", bytes("PK\x03\x04\xff")],
  ["ORC", "part-0", bytes("ORC\x11\0\0")],
  ["Avro", "a", bytes("Obj\x01\x04\x14avro")],
  ["an SQLite database", "a", bytes("SQLite format 3\0")],
  ["a Python pickle", "a", bytes("\x80\x05\x95")],
  ["a NumPy array", "a", bytes("\x93NUMPY\x01\0")],
  ["binary data of an unknown format", "a", Buffer.from(Float64Array.of(1, 2, 3).buffer)],
  ["GraphML", "a", '<?xml version="1.0"?>\n<graphml xmlns="x">'],
  ["GML", "a", "graph [\n  node [\n"],
  ["a Pajek network", "a", "*Vertices 3\n"],
  ["ARFF", "a", "% Iris\n@RELATION iris\n"],
])("%s is refused by its name", async (format, name, content) => {
  const [partition] = (await input({ [name]: content })).partitions(1);
  for (const reading of [() => partition.describe(), () => partition.edges()]) {
    await expect(reading()).rejects.toThrow(new RegExp(`${format}, which Lockstep does not read(?!.*--encoding)`));
  }
});

test.each(["ORC,BZh\n1,2\n", "SEQ\tPARE\n1\t2\n", "x^2,graph\n1,2\n"])("%j is a table", async (content) => {
  expect(await (await input(content)).rows()).toHaveLength(1);
});

test("XML has lines, and UTF-16 asks for its encoding", async () => {
  expect(await (await input('<?xml version="1.0"?>\n<a/>')).lines()).toHaveLength(2);
  for (const mark of ["", "\ufeff"]) {
    await expect((await input(Buffer.from(mark + table, "utf16le"))).rows()).rejects.toThrow("--encoding");
  }
});
