// The interface that the reader of each format implements, and the loop that runs readers over a partition's slices.
import type { PinnedFile } from "../files/pinned-file.js";
import type { Slice } from "../files/split.js";
import type { CheckedOptions, Format } from "./options.js";
import type { Row } from "./partition.js";
import type { RowSink } from "./row-sink.js";

/** Takes the number of a slice's bytes that have been read. It is not called where that is unknown, as in gzip. */
export type Progress = (bytesDone: number) => void;

/** Takes a warning about the input, after which reading goes on. */
export type Warn = (warning: string) => void;

/** What one partition reads, and where it reports what it finds. */
export interface PartitionInput {
  /** All of the job's files. */
  readonly files: readonly PinnedFile[];
  /** This partition's share of them. */
  readonly slices: readonly Slice[];
  readonly options: CheckedOptions;
  /** Takes the counts of skipped rows and filled values, where there are any. */
  readonly countRows: (name: string, n: number) => void;
  readonly warn: Warn;
}

/** One file whose format and dialect are known. Each method reads the records that start in a slice. */
export interface FileReader {
  readonly path: string;
  readonly format: Format;
  /** LIBSVM has no column names, so for it the list is empty. */
  readonly columns: readonly string[];
  /** Yields rows in batches. `keys` gives the key for each of `columns`. */
  rows(slice: Slice, keys: readonly string[], warn: Warn): AsyncIterable<readonly Row[]>;
  /** Adds to a table the columns that it names. */
  fill(slice: Slice, table: RowSink, progress: Progress, warn: Warn): Promise<void>;
  /** Only a sparse format has this method. `add` takes blocks of whole LIBSVM lines. */
  fillSparse?(slice: Slice, add: (lines: Buffer) => void): Promise<void>;
}

/** Returns a function that builds a row. It copies a blank row, so that a column may be called `__proto__`. */
export function rowMaker(keys: readonly string[]): (valueAt: (column: number) => unknown) => Row {
  const blank: Row = Object.fromEntries(keys.map((key) => [key, undefined]));
  return (valueAt) => {
    const row = { ...blank };
    for (let column = 0; column < keys.length; column++) row[keys[column]!] = valueAt(column);
    return row;
  };
}

/** Calls `fill` for each slice, tells the sink how many rows to expect, and counts what `--missing` did. */
export async function fillFromSlices(
  { slices, countRows }: PartitionInput,
  sink: RowSink,
  fill: (slice: Slice, progress: Progress) => Promise<void>,
): Promise<void> {
  let bytesLeft = slices.reduce((sum, { start, end }) => sum + end - start, 0);
  for (const slice of slices) {
    const rowsBefore = sink.rows;
    await fill(slice, (bytesDone) => sink.reserve(((sink.rows - rowsBefore) / bytesDone) * (bytesLeft - bytesDone)));
    bytesLeft -= slice.end - slice.start;
  }
  if (sink.rowsSkipped > 0) countRows("input.rowsSkipped", sink.rowsSkipped);
  if (sink.valuesFilled > 0) countRows("input.valuesFilled", sink.valuesFilled);
}
