// Recognises the compressions and formats that Lockstep does not read, so that each is refused by its name.
import { isUtf8 } from "node:buffer";
import { LockstepError } from "../../../base/errors.js";

/** A format is known by its first bytes, taken as Latin-1, or if it has no such mark by the end of its file's name. */
type OtherFormat = readonly [name: string, mark: { start?: RegExp; extension?: RegExp }];

/* eslint-disable no-control-regex -- The marks are binary. */
const compressions: readonly OtherFormat[] = [
  ["bzip2", { start: /^BZh[1-9](1AY&SY|\x17rE8P)/ }],
  ["xz", { start: /^\xfd7zXZ\0/ }],
  ["LZMA", { start: /^\]\0\0/ }],
  ["lzip", { start: /^LZIP\x01/ }],
  ["LZ4", { start: /^(\x04"M\x18|\x02!L\x18)/, extension: /\.lz4$/ }],
  ["LZO", { start: /^\x89LZO/ }],
  ["Snappy", { start: /^\xff\x06\0\0sNaPpY/, extension: /\.(snappy|sz)$/ }],
  ["Brotli", { extension: /\.(br|brotli)$/ }],
  ["deflate", { start: /^x[\x9c\xda]/, extension: /\.(deflate|zz|zlib)$/ }],
  ["Unix compress", { start: /^\x1f\x9d/ }],
  ["gzip twice", { start: /^\x1f\x8b/ }],
];

const archives: readonly OtherFormat[] = [
  ["a tar archive", { start: /^.{257}ustar[\0 ]/s }],
  ["a 7-Zip archive", { start: /^7z\xbc\xaf/ }],
  ["a RAR archive", { start: /^Rar!\x1a\x07/ }],
  ["a zip archive", { start: /^PK(\x03\x04|\x05\x06)/ }],
  ["compressed Parquet", { start: /^PAR1\x15/ }],
  ["compressed Arrow", { start: /^(ARROW1\0|\xff{4})/ }],
];

const binaryFormats: readonly OtherFormat[] = [
  ["an Excel workbook", { start: /^(\xd0\xcf\x11\xe0|PK\x03\x04.*xl\/)/s, extension: /\.xls[xmb]$/ }],
  ["an OpenDocument spreadsheet", { extension: /\.ods$/ }],
  ["a NumPy array", { start: /^\x93NUMPY/, extension: /\.npz$/ }],
  ["ORC", { start: /^ORC[\0-\x08\n\x11]/, extension: /\.orc$/ }],
  ["Avro", { start: /^Obj\x01/ }],
  ["Feather version 1", { start: /^FEA1\0/ }],
  ["encrypted Parquet", { start: /^PARE.*\0/s }],
  ["an SQLite database", { start: /^SQLite format 3\0/ }],
  ["a DuckDB database", { start: /^.{8}DUCK.\0/s }],
  ["HDF5", { start: /^\x89HDF/ }],
  ["a Python pickle", { start: /^\x80[\x02-\x05]/ }],
  ["R data", { start: /^(RD[XA][23]\n|X\n\0\0\0[\x02\x03])/ }],
  ["Stata data", { start: /^<stata_dta>/, extension: /\.dta$/ }],
  ["SPSS data", { start: /^\$FL[23]@/ }],
  ["SAS data", { extension: /\.(sas7bdat|xpt)$/ }],
  ["MATLAB data", { start: /^MATLAB \d\.\d MAT-file/ }],
  ["a Hadoop sequence file", { start: /^SEQ[\x04-\x06]/ }],
  ["a PDF document", { start: /^%PDF-\d/ }],
  ["an image", { start: /^(\x89PNG|\xff\xd8\xff|GIF8[79]a)/ }],
];

/** UTF-16 has a byte-order mark, or else starts with a Latin letter and a zero. */
const utf16Start = /^(\xff\xfe|\xfe\xff|[\t-~]\0[^\0]|\0[\t-~])/;
/** Hive sets its cells apart by the bytes 1 to 3. */
const controlBytes = /[\0\x04-\x08\x0e-\x19\x1c]/g;
/* eslint-enable no-control-regex */

const textFormats: readonly OtherFormat[] = [
  ["GraphML", { start: /^\s*<.*<graphml\b|^\s*<graphml\b/s }],
  ["GEXF", { start: /^\s*<.*<gexf\b|^\s*<gexf\b/s }],
  ["HTML", { start: /^\s*<(!doctype html|html|table)[\s>]/i }],
  ["XML", { start: /^\s*<\?xml\s/ }],
  ["GML", { start: /^\s*(Creator .*\s+)?(Version .*\s+)?graph\s+\[/ }],
  ["Graphviz DOT", { start: /^\s*(strict )?(di)?graph( +("[^"\n]*"|\w+))?\s*\{/ }],
  ["a Pajek network", { start: /^\s*\*(vertices \d|network )/i }],
  ["ARFF", { start: /^(\s|%.*\n)*@relation\s/i, extension: /\.arff$/ }],
];

/** The marks lie within this many bytes. */
export const markBytes = 1024;

function nameIn(formats: readonly OtherFormat[], path: string, start: string): string | undefined {
  return formats.find(([, mark]) => mark.start?.test(start) || mark.extension?.test(path.toLowerCase()))?.[0];
}

const refusal = (path: string, what: string, remedy: string): LockstepError =>
  new LockstepError("invalid", `${path} is ${what}, which Lockstep does not read. ${remedy}`);

/** Refuses a file that is not text. `bytes` are its first, after any gzip or zstd. */
export function checkIsText(path: string, bytes: Buffer, encoding: string): void {
  const start = bytes.toString("latin1");
  const format = nameIn(binaryFormats, path, start);
  if (format) throw refusal(path, format, "Convert it to Parquet, or save it as CSV.");
  const archive = nameIn(archives, path, start);
  if (archive) throw refusal(path, archive, "Unpack it, or if it is a workbook, save it as CSV.");
  const compression = nameIn(compressions, path, start);
  if (compression) throw refusal(path, `compressed with ${compression}`, "Unpack it, or use gzip or zstd.");
  if (encoding.startsWith("utf-16") || utf16Start.test(start)) return;
  const isBinary =
    30 * (start.match(controlBytes)?.length ?? 0) > start.length && (bytes.includes(0) || !isUtf8(bytes));
  if (isBinary) throw refusal(path, "binary data of an unknown format", "Convert it to Parquet, or save it as CSV.");
}

/** Refuses text that is known to be no table and no edge list. */
export function checkIsTable(path: string, bytes: Buffer): void {
  const format = nameIn(textFormats, path, bytes.toString("latin1"));
  if (format) throw refusal(path, format, "Save its rows or edges as CSV.");
}
