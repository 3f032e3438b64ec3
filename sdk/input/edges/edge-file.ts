import type { PinnedFile } from "../byte-source.js";
import type { Progress, Warn } from "../file-reader.js";
import { openByFormat } from "../open-file.js";
import type { CheckedOptions } from "../options.js";
import { settledFiles } from "../settled-files.js";
import type { Slice } from "../split.js";
import { lineGrammar } from "../text/grammar.js";
import { readHead, type Head } from "../text/head.js";
import { countBreaks } from "../text/line-breaks.js";
import { scanSlice } from "../text/read-slice.js";
import { RecordFinder } from "../text/record-finder.js";
import type { TextFile } from "../text/text-file.js";
import type { EdgeBuilder } from "./edge-builder.js";
import { settleEdgeDialect, type EdgeDialect } from "./edge-dialect.js";
import { EdgeScanner } from "./edge-scanner.js";

/** One file of edges whose format and dialect are settled. */
export interface EdgeFile {
  readonly path: string;
  readonly columns: readonly string[];
  /** Adds the edges that start in a slice, from the columns that the builder names. */
  fill(slice: Slice, builder: EdgeBuilder, progress: Progress, warn: Warn): Promise<void>;
}

const remembered = settledFiles<EdgeFile | undefined>();

/** Reads on past opening comments, however many there are. */
async function findDialect(
  text: TextFile,
  firstHead: Head,
  options: CheckedOptions,
  wanted: readonly string[],
): Promise<EdgeDialect | undefined> {
  for (let head = firstHead; ;) {
    const dialect = settleEdgeDialect(head, options, wanted);
    if (dialect !== undefined) return dialect;
    const longer = await readHead(text, countBreaks(head.raw));
    if (longer.raw.length === head.raw.length) return undefined;
    head = longer;
  }
}

/** `wanted` are the column names that the job asks for. Undefined for a file with nothing in it but comments. */
export function openEdgeFile(
  file: PinnedFile,
  options: CheckedOptions,
  wanted: readonly string[],
): Promise<EdgeFile | undefined> {
  async function openDelimited(head: Head, text: TextFile): Promise<EdgeFile | undefined> {
    const dialect = await findDialect(text, head, options, wanted);
    if (dialect === undefined) return undefined;
    const { syntax, names, dataStart } = dialect;
    // Comments may hold any quotes, so between spaces no quote reaches past its line.
    const finder = new RecordFinder(syntax.dropsEmptyCells ? lineGrammar : syntax.grammar, dataStart);
    return {
      path: file.path,
      columns: names.filter((name) => name !== undefined),
      fill(slice, builder, progress) {
        const cells = builder.names.map((name) => names.indexOf(name));
        const scanner = new EdgeScanner(dialect, builder, cells);
        return scanSlice({ file, options, finder }, slice, (records, bytesDone) => {
          scanner.scan(records);
          progress(bytesDone);
        });
      },
    };
  }
  return remembered(file, [options, wanted], (source) => openByFormat(source, file, options, openDelimited));
}
