// The interface that the reader of each format implements.
import type { ColumnType } from "../../types/column-type.js";
import type { PinnedFile } from "../files/pinned-file.js";
import type { Slice } from "../files/split.js";
import type { DecimalStyle } from "./decimal-mark.js";
import type { CheckedOptions, Format } from "./options.js";
import type { Row } from "./partition.js";
import type { RowSink } from "./row-sink.js";

/** Takes the number of a slice's bytes that have been read. It is not called where that is unknown, as in gzip. */
export type Progress = (bytesDone: number) => void;

/** Takes a warning about the input, after which reading goes on. */
export type Warn = (warning: string) => void;

/** A job's files, and how to read them. */
export interface Input {
  readonly files: readonly PinnedFile[];
  readonly options: CheckedOptions;
}

/** What one partition reads, and where it reports what it finds. */
export interface PartitionInput extends Input {
  /** This partition's share of the files. */
  readonly slices: readonly Slice[];
  /** Takes the counts of skipped rows and filled values, where there are any. */
  readonly countRows: (name: string, n: number) => void;
  readonly warn: Warn;
}

/** One file whose format and dialect are known. Each method reads the records that start in a slice. */
export interface FileReader {
  readonly file: PinnedFile;
  readonly format: Format;
  /** LIBSVM has no column names, so for it the list is empty. */
  readonly columns: readonly string[];
  /** Those of `columns` that the file marks as a data frame's row index. */
  readonly index?: readonly string[];
  /** The types of the columns, in a format that has them. */
  readonly types?: ReadonlyMap<string, ColumnType>;
  /** How numbers are written where they are text. @default with a point */
  readonly decimal?: DecimalStyle;
  /** The first rows, in a format of text. */
  readonly sample?: readonly Row[];
  /** For a format whose records may have columns beyond `columns`: the key under which they hold a wanted one. */
  keyFor?(name: string): string;
  /** For such a format: the columns of the records in about its first `maxBytes`, and whether those were all. */
  scanColumns?(maxBytes: number): Promise<{ columns: readonly string[]; isComplete: boolean }>;
  /** Yields rows in batches. `keys` gives the key for each of `columns`. */
  rows(slice: Slice, keys: readonly string[], warn: Warn): AsyncIterable<readonly Row[]>;
  /** Adds rows to a sink, setting each slot that has one of `sink.sources`. */
  fill(slice: Slice, sink: RowSink, progress: Progress, warn: Warn): Promise<void>;
  /** Only a sparse format has this method. `add` takes blocks of whole LIBSVM lines. */
  fillSparse?(slice: Slice, add: (lines: Buffer) => void): Promise<void>;
}

/** What it takes to fill a sink. An edge list gives no rows. */
export type FillableFile = Omit<FileReader, "rows"> & Partial<Pick<FileReader, "rows">>;

export const wholeFile = ({ sizeBytes }: PinnedFile): Slice => ({ file: 0, start: 0, end: sizeBytes });

/** Returns a function that builds a row. It copies a blank row, so that a column may be called `__proto__`. */
export function rowMaker(keys: readonly string[]): (valueAt: (column: number) => unknown) => Row {
  const blank: Row = Object.fromEntries(keys.map((key) => [key, undefined]));
  return (valueAt) => {
    const row = { ...blank };
    for (let column = 0; column < keys.length; column++) row[keys[column]!] = valueAt(column);
    return row;
  };
}
