// Reads JSON Lines, and a JSON array of records as the lines that its text is turned into.
import { messageOf } from "../../../base/errors.js";
import { valueColumn } from "../../output/listing.js";
import { isPlainJson, parseExactJson } from "../../types/exact-json.js";
import { columnCollector, foldName, nameMatcher } from "../records/column-names.js";
import { detectDecimal, pointDecimal } from "../records/decimal-mark.js";
import { wholeFile, type FileReader } from "../records/file-reader.js";
import { listOf } from "../records/options.js";
import type { Row } from "../records/partition.js";
import { RecordError } from "../records/record-error.js";
import { countBreaks, forEachLine } from "../text/grammar.js";
import { drain, layoutOf, readSlice } from "../text/read-slice.js";
import { errorAt, type Head, type InputFile } from "../text/text-file.js";

const sampleRecords = 100;

function parseLine(line: string, { file, isJsonArray }: InputFile, isPlain: boolean): Row {
  const rule = isJsonArray
    ? "The array must hold an object for each row."
    : "JSON Lines has one whole object on each line.";
  let value: unknown;
  try {
    value = isPlain ? JSON.parse(line) : parseExactJson(line, file.isOutput);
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

function forEachRecord(block: Buffer, input: InputFile, visit: (record: Row, line: string) => void): void {
  const isPlain = isPlainJson(block.toString("latin1"), input.file.isOutput);
  forEachLine(block, (line) => {
    if (line.trim() !== "") visit(parseLine(line, input, isPlain), line);
  });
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
      return readSlice(layout, slice, (block) => {
        const rows: Row[] = [];
        forEachRecord(block, layout, (record) => rows.push(renamed.size === 0 ? record : rename(record)));
        return rows;
      });
    },
    fill(slice, sink, progress) {
      const { checkColumns } = sink.plan;
      function addRow(record: Row, line: string): void {
        if (!areGiven) checkColumns?.(Object.keys(record));
        sink.addRow((key) => valueIn(record, key, known), decimal);
        sink.copier?.line(line);
      }
      async function addBlock(block: Buffer): Promise<void> {
        forEachRecord(block, layout, addRow);
        await sink.copier?.drain();
      }
      return drain(readSlice(layout, slice, addBlock, progress));
    },
  };
}
