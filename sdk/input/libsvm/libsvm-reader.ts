import { LockstepError } from "../../errors.js";
import type { PinnedFile } from "../byte-source.js";
import { foldName } from "../column-names.js";
import { quote } from "../fault.js";
import type { FileReader } from "../file-reader.js";
import { pointDecimal } from "../numbers/decimal.js";
import type { CheckedOptions } from "../options.js";
import type { Row, SparseTable } from "../partition.js";
import { lineGrammar } from "../text/grammar.js";
import type { Head } from "../text/head.js";
import { readSlice, scanSlice } from "../text/read-slice.js";
import { RecordFinder } from "../text/record-finder.js";
import { SparseBuilder } from "./sparse-builder.js";

function rowsOf({ labels, offsets, indices, values }: SparseTable): Row[] {
  return Array.from(labels, (label, at) => {
    const row: Row = { label };
    for (let entry = offsets[at]!; entry < offsets[at + 1]!; entry++) row[indices[entry]!] = values[entry];
    return row;
  });
}

function keyFor(path: string, name: string): string {
  if (/^(label|0|[1-9]\d*)$/.test(foldName(name))) return foldName(name);
  const known = 'It is LIBSVM, whose columns are "label" and the feature numbers.';
  throw new LockstepError("invalid", `${path} has no column ${quote(name)}. ${known}`);
}

export function openLibsvm(file: PinnedFile, options: CheckedOptions, head: Head): FileReader {
  const layout = { file, options, finder: new RecordFinder(lineGrammar, head.start) };
  const parse = (block: Buffer): Row[] => rowsOf(new SparseBuilder().add(block).finish());
  return {
    path: file.path,
    format: "libsvm",
    columns: [],
    rows: (slice) => readSlice(layout, slice, parse),
    async fill(slice, table, progress) {
      const keys = table.names.map((name) => keyFor(file.path, name));
      await scanSlice(layout, slice, (block, bytesDone) => {
        for (const row of parse(block)) {
          keys.forEach((key, slot) => table.setValue(slot, row[key] ?? 0, pointDecimal));
          table.endRow();
        }
        progress(bytesDone);
      });
    },
    fillSparse: (slice, sparse) => scanSlice(layout, slice, (block) => void sparse.add(block)),
  };
}
