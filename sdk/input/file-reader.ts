import type { SparseBuilder } from "./libsvm/sparse-builder.js";
import type { Row } from "./partition.js";
import type { Slice } from "./split.js";
import type { RowSink } from "./row-sink.js";

export type Format = "csv" | "jsonl" | "libsvm" | "parquet";

/** Told how many of a slice's bytes have been read. */
export type Progress = (bytesDone: number | undefined) => void;

/** Takes a doubt about the input that is no reason to stop. */
export type Warn = (warning: string) => void;

/** One file whose format and dialect are settled. Each method reads the records that start in a slice. */
export interface FileReader {
  readonly path: string;
  readonly format: Format;
  readonly columns: readonly string[];
  /** Batches of rows. `keys` gives the key for each of `columns`. */
  rows(slice: Slice, keys: readonly string[], warn: Warn): AsyncIterable<readonly Row[]>;
  /** Adds to a table the columns that it names. */
  fill(slice: Slice, table: RowSink, progress: Progress, warn: Warn): Promise<void>;
  /** Only where the format is sparse. */
  fillSparse?(slice: Slice, sparse: SparseBuilder): Promise<void>;
}

/** Gives a function from values to a row. A column may be called `__proto__`. */
export function rowMaker(keys: readonly string[]): (valueAt: (column: number) => unknown) => Row {
  const blank: Row = Object.fromEntries(keys.map((key) => [key, undefined]));
  return (valueAt) => {
    const row = { ...blank };
    for (let column = 0; column < keys.length; column++) row[keys[column]!] = valueAt(column);
    return row;
  };
}
