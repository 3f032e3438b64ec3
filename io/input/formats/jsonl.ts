// Reads JSON Lines. Its columns are the keys that appear in the head of the file.
import { messageOf } from "../../../base/errors.js";
import { foldName } from "../records/column-names.js";
import { detectDecimal, pointDecimal } from "../records/decimal.js";
import type { FileReader } from "../records/file-reader.js";
import { listOf } from "../records/options.js";
import type { Row } from "../records/partition.js";
import { RecordError, withOffset } from "../records/record-error.js";
import { countBreaks, skipLines, splitLines } from "../text/grammar.js";
import { drain, layoutOf, readSlice } from "../text/read-slice.js";
import type { Head } from "../text/text-file.js";

function parseLine(line: string): Row {
  const rule = "JSON Lines has one whole object on each line.";
  let value: unknown;
  try {
    value = JSON.parse(line);
  } catch (error) {
    throw new RecordError(`this is not JSON (${messageOf(error)}). ${rule}`);
  }
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value as Row;
  throw new RecordError(`this is not a JSON object. ${rule}`);
}

function forEachRecord(block: Buffer, visit: (record: Row) => void): void {
  splitLines(block).forEach((line, index) => {
    try {
      if (line.trim() !== "") visit(parseLine(line));
    } catch (error) {
      throw withOffset(error, skipLines(block, index));
    }
  });
}

function keysIn(head: Head): string[] {
  const keys = new Set<string>();
  const folded = new Set<string>();
  try {
    forEachRecord(head.bytes, (record) => {
      // Spellings that differ only in case are two columns where one record has both.
      const added = Object.keys(record).filter((key) => !keys.has(key) && !folded.has(foldName(key)));
      for (const key of added) keys.add(key);
      for (const key of added) folded.add(foldName(key));
    });
  } catch (error) {
    if (!(error instanceof RecordError)) throw error;
    throw error.atLine(head.file, countBreaks(head.bytes.subarray(0, error.offset)) + 1);
  }
  return [...keys];
}

function valueIn(record: Row, name: string, columns: ReadonlySet<string>): unknown {
  if (Object.hasOwn(record, name)) return record[name];
  const isOtherColumn = (key: string): boolean => columns.has(name) && columns.has(key);
  const key = Object.keys(record).find((key) => foldName(key) === foldName(name) && !isOtherColumn(key));
  return key === undefined ? undefined : record[key];
}

export const isJsonLines = (head: string): boolean => /^\s*\{/.test(head);

export function openJsonLines(head: Head): FileReader {
  const { file, options } = head;
  const layout = layoutOf(head, head.start);
  const columns = options.columnNames === "" ? keysIn(head) : listOf(options.columnNames);
  const known = new Set(columns);
  const decimal = options.decimal === "auto" ? pointDecimal : detectDecimal(options.decimal, [], undefined);
  return {
    path: file.path,
    format: "jsonl",
    columns,
    rows(slice, keys) {
      const renamed = new Map(columns.flatMap((name, at) => (name === keys[at] ? [] : [[name, keys[at]!] as const])));
      const rename = (record: Row): Row =>
        Object.fromEntries(Object.entries(record).map(([key, value]) => [renamed.get(key) ?? key, value]));
      return readSlice(layout, slice, (block) => {
        const rows: Row[] = [];
        forEachRecord(block, (record) => rows.push(renamed.size === 0 ? record : rename(record)));
        return rows;
      });
    },
    fill(slice, table, progress) {
      function addRow(record: Row): void {
        table.names.forEach((name, slot) => {
          const value = valueIn(record, name, known);
          if (slot >= table.numberCount && Number.isInteger(value) && !Number.isSafeInteger(value)) {
            throw new RecordError("the number has too many digits to be kept exactly. Write it in quotes.", name);
          }
          table.setValue(slot, value, decimal);
        });
        table.endRow();
      }
      return drain(readSlice(layout, slice, (block) => forEachRecord(block, addRow), progress));
    },
  };
}
