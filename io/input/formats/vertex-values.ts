// Reads what a graph job has saved: lines of `id<TAB>value`, with no header and no quotes.
import { rowMaker, type FileReader } from "../records/file-reader.js";
import { listOf } from "../records/options.js";
import { forEachLine, splitLines } from "../text/grammar.js";
import { drain, layoutOf, readSlice } from "../text/read-slice.js";
import type { Head } from "../text/text-file.js";

const cellsIn = (block: Buffer): string[][] => splitLines(block).map((line) => line.split("\t"));

/** Undefined unless the file has that shape. A job may save any other under such a name. */
export function openVertexValues(head: Head): FileReader | undefined {
  const given = listOf(head.options.columnNames);
  const columns = given.length === 0 ? ["id", "value"] : given;
  if (head.options.headerLine !== "auto" || columns.length !== 2) return undefined;
  if (cellsIn(head.bytes).some((cells) => cells.length !== 2)) return undefined;
  const layout = layoutOf(head, 0);
  return {
    file: head.file,
    format: "csv",
    columns,
    rows(slice, keys) {
      const makeRow = rowMaker(keys);
      return readSlice(layout, slice, (block) => cellsIn(block).map((cells) => makeRow((column) => cells[column])));
    },
    fill(slice, sink, progress) {
      function addLine(line: string): void {
        const cells = line.split("\t");
        sink.addRow((source) => cells[columns.indexOf(source)]);
      }
      return drain(readSlice(layout, slice, (block) => forEachLine(block, addLine), progress));
    },
  };
}
