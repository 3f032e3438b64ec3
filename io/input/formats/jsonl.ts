// Reads JSON Lines, and a JSON array of records as the lines that its text is turned into.
import { isAscii } from "node:buffer";
import { messageOf } from "../../../base/errors.js";
import { valueColumn } from "../../output/listing.js";
import { parseExactJson } from "../../types/exact-json.js";
import { columnCollector, foldName, nameMatcher } from "../records/column-names.js";
import { detectDecimal, pointDecimal } from "../records/decimal-mark.js";
import { wholeFile, type FileReader } from "../records/file-reader.js";
import { listOf } from "../records/options.js";
import type { Row } from "../records/partition.js";
import { RecordError, withOffset } from "../records/record-error.js";
import { afterBreak, countBreaks, withFinalBreak } from "../text/grammar.js";
import { drain, layoutOf, readSlice } from "../text/read-slice.js";
import { errorAt, type Head, type InputFile } from "../text/text-file.js";
import { FlatJsonReader } from "./flat-json.js";

const sampleRecords = 100;
/** The rows of a small block are used up before the garbage collector would have to move them. */
const rowBlockBytes = 32 * 1024;

function parseLine(line: string, { file, isJsonArray }: InputFile): Row {
  const rule = isJsonArray
    ? "The array must hold an object for each row."
    : "JSON Lines has one whole object on each line.";
  let value: unknown;
  try {
    value = parseExactJson(line, file.isOutput);
  } catch (error) {
    throw new RecordError(`this is not JSON (${messageOf(error)}). ${rule}`);
  }
  if (typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype) {
    return value as Row;
  }
  // A job may write any value as a record, and the other formats put it in this column.
  if (file.isOutput) return { [valueColumn]: value };
  throw new RecordError(`this is not a JSON object. ${rule}`);
}

/** After this many lines in a row that are not flat, the rest of their block is taken to be the same. */
const maxMisses = 8;

/** `visit` also gets the bytes of the record's line, with its break. */
function forEachRecord(
  block: Buffer,
  input: InputFile,
  visit: (record: Row, bytes: Buffer, start: number, end: number) => void,
): void {
  const bytes = withFinalBreak(block);
  const text = bytes.toString("latin1");
  const breaks = /[\r\n]/g;
  const isAllAscii = isAscii(bytes);
  let flat: FlatJsonReader | undefined;
  let misses = 0;
  let start = 0;
  try {
    for (let end; start < bytes.length; start = afterBreak(bytes, end)) {
      let record = misses < maxMisses ? flat?.read(bytes, text, start) : undefined;
      if (record) {
        end = flat!.end;
        misses = 0;
      } else {
        breaks.lastIndex = start;
        breaks.test(text);
        end = breaks.lastIndex - 1;
        const line = isAllAscii ? text.slice(start, end) : bytes.toString("utf8", start, end);
        if (line.trim() === "") continue;
        record = parseLine(line, input);
        misses++;
        flat ??= new FlatJsonReader(record);
      }
      visit(record, bytes, start, end + 1);
    }
  } catch (error) {
    throw withOffset(error, start);
  }
}

function recordsInHead(head: Head): Row[] {
  const records: Row[] = [];
  try {
    forEachRecord(head.bytes, head, (record) => records.push(record));
  } catch (error) {
    if (!(error instanceof RecordError)) throw error;
    throw errorAt(error, head, countBreaks(head.bytes.subarray(0, error.offset)) + 1);
  }
  return records;
}

function valueIn(record: Row, name: string, columns: ReadonlySet<string>): unknown {
  if (Object.hasOwn(record, name)) return record[name];
  const isOtherColumn = (key: string): boolean => columns.has(name) && columns.has(key);
  const key = Object.keys(record).find((key) => !isOtherColumn(key) && foldName(key) === foldName(name));
  return key === undefined ? undefined : record[key];
}

export const isJsonLines = (head: string): boolean => /^\s*\{/.test(head);

export function openJsonLines(head: Head): FileReader {
  const { file, options, isWhole } = head;
  const layout = layoutOf(head, head.start);
  const first = recordsInHead(head);
  const columns = listOf(options.columnNames);
  const areGiven = columns.length > 0;
  if (!areGiven) first.map(Object.keys).forEach(columnCollector(columns));
  const known = new Set(columns);
  const match = nameMatcher(columns);
  const decimal = options.decimal === "auto" ? pointDecimal : detectDecimal(options.decimal, [], undefined);
  return {
    file,
    format: "jsonl",
    columns,
    decimal,
    sample: first.slice(0, sampleRecords),
    keyFor: (name) => match(name)[0] ?? name,
    async scanColumns(maxBytes) {
      if (areGiven || isWhole) return { columns, isComplete: true };
      const found: string[] = [];
      const collect = columnCollector(found);
      function scan(block: Buffer): number {
        forEachRecord(block, layout, (record) => collect(Object.keys(record)));
        return block.length;
      }
      let scannedBytes = 0;
      for await (const bytes of readSlice(layout, wholeFile(file), scan)) {
        scannedBytes += bytes;
        if (scannedBytes > maxBytes) return { columns: found, isComplete: false };
      }
      return { columns: found, isComplete: true };
    },
    rows(slice, keys) {
      const renamed = new Map(columns.flatMap((name, at) => (name === keys[at] ? [] : [[name, keys[at]!] as const])));
      const rename = (record: Row): Row =>
        Object.fromEntries(Object.entries(record).map(([key, value]) => [renamed.get(key) ?? key, value]));
      return readSlice({ ...layout, blockBytes: rowBlockBytes }, slice, (block) => {
        const rows: Row[] = [];
        forEachRecord(block, layout, (record) => rows.push(renamed.size === 0 ? record : rename(record)));
        return rows;
      });
    },
    fill(slice, sink, progress) {
      const { checkColumns } = sink.plan;
      function addRow(record: Row, bytes: Buffer, start: number, end: number): void {
        if (!areGiven) checkColumns?.(Object.keys(record));
        sink.addRow((key) => valueIn(record, key, known), decimal);
        sink.copier?.bytes(bytes, start, end);
      }
      async function addBlock(block: Buffer): Promise<void> {
        forEachRecord(block, layout, addRow);
        await sink.copier?.drain();
      }
      return drain(readSlice(layout, slice, addBlock, progress));
    },
  };
}
