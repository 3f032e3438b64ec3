// Reads a partition's share of an edge list or of a list of vertices, in any format that has columns.
import { pinFile } from "../files/pin.js";
import type { PinnedFile } from "../files/pinned-file.js";
import { splitInput, type Slice } from "../files/split.js";
import { checkHasInput, openByFormat, OpenFileCache } from "../formats/open-file.js";
import { fillFromSlices, type PartitionInput, type Progress, type Warn } from "../records/file-reader.js";
import { checkInputOptions, type CheckedOptions } from "../records/options.js";
import type { EdgeColumns, EdgeTable, IdList } from "../records/partition.js";
import { countBreaks, lineGrammar } from "../text/grammar.js";
import { drain, layoutOf, readSlice } from "../text/read-slice.js";
import { readHead, type Head, type TextFile } from "../text/text-file.js";
import { chooseColumns, matchColumns, namesAskedFor, positionWarnings, type FileColumns } from "./columns.js";
import { detectEdgeDialect } from "./dialect.js";
import { EdgeBuilder, EdgeScanner } from "./scanner.js";

/** One file of edges whose format and dialect are known. */
interface EdgeFile extends FileColumns {
  /** Adds the edges that start in a slice, from the columns that the builder names. */
  fill(slice: Slice, builder: EdgeBuilder, progress: Progress, warn: Warn): Promise<void>;
}

const cache = new OpenFileCache<EdgeFile | undefined>();

/** `wanted` are the column names that the job asks for. Undefined for a file with nothing in it but comments. */
async function openDelimited(text: TextFile, head: Head, wanted: readonly string[]): Promise<EdgeFile | undefined> {
  const dialect = detectEdgeDialect(head, wanted);
  if (dialect === undefined) {
    // The opening comments may be longer than the head.
    const longer = await readHead(text, countBreaks(head.raw));
    return longer.raw.length === head.raw.length ? undefined : openDelimited(text, longer, wanted);
  }
  const { syntax, names, dataStart } = dialect;
  // Comments may hold any quotes, so between spaces no quote reaches past its line.
  const layout = layoutOf(head, dataStart, syntax.dropsEmptyCells ? lineGrammar : syntax.grammar);
  return {
    path: head.file.path,
    columns: names.filter((name) => name !== undefined),
    fill(slice, builder, progress) {
      const cells = builder.names.map((name) => names.indexOf(name));
      const scanner = new EdgeScanner(dialect, builder, cells);
      return drain(readSlice(layout, slice, (records) => scanner.scan(records), progress));
    },
  };
}

const openEdgeFile = (file: PinnedFile, options: CheckedOptions, wanted: string[]): Promise<EdgeFile | undefined> =>
  cache.get(file, [options, wanted], (source) =>
    openByFormat(source, { file, options }, (head, text) => openDelimited(text, head, wanted)),
  );

/** Chooses the columns from the head of the first file that has any, and refuses a choice that cannot work. */
export async function chooseEdgeColumns(
  files: readonly PinnedFile[],
  options: CheckedOptions,
  asked: EdgeColumns,
): Promise<{ columns: string[]; warnings: string[] }> {
  checkHasInput(files);
  for (const file of files) {
    const opened = await openEdgeFile(file, options, namesAskedFor(asked));
    if (opened === undefined) continue;
    const columns = chooseColumns(opened, asked);
    return { columns, warnings: positionWarnings(opened, asked, columns) };
  }
  return { columns: ["from", "to"], warnings: [] };
}

export async function readEdges(spec: PartitionInput, asked: EdgeColumns): Promise<EdgeTable> {
  const { files, options } = spec;
  const { columns, warnings } = await chooseEdgeColumns(files, options, asked);
  const builder = new EdgeBuilder(columns, asked.allowNegative ?? true, options);
  await fillFromSlices(spec, builder, async (slice, progress) => {
    const file = await openEdgeFile(files[slice.file]!, options, namesAskedFor(asked));
    if (file === undefined) return;
    builder.names = matchColumns(file, asked, columns);
    await file.fill(slice, builder, progress, spec.warn);
  });
  return { ...builder.finish(), warnings };
}

/** Reads the distinct ids in the first column of a list of vertices, for partition `index` of `count`. */
export async function readIds(path: string, index: number, count: number): Promise<IdList> {
  const pinned = await pinFile(path);
  const options = checkInputOptions({ missingValues: "" });
  const file = await openEdgeFile(pinned, options, []);
  const column = file?.columns[0] ?? "id";
  // Each line is read as an edge from its vertex to itself.
  const builder = new EdgeBuilder([column, column], true, options);
  const ignore = (): void => undefined;
  for (const slice of splitInput([pinned], count)[index]!) await file?.fill(slice, builder, ignore, ignore);
  return builder.ids.list();
}
