/** One record, keyed by column name. */
export type Row = Record<string, unknown>;

/** A column of text, with each distinct value stored once. */
export interface TextColumn {
  /** The distinct values in this partition, in order of first appearance. */
  readonly values: readonly string[];
  /** For each row, an index into `values`. */
  readonly codes: Uint32Array;
}

/** Chosen columns of a partition's rows, in the order in which they were asked for. */
export interface Table {
  readonly rows: number;
  readonly numbers: readonly Float64Array[];
  readonly texts: readonly TextColumn[];
}

/** LIBSVM rows in compressed sparse row form. */
export interface SparseTable {
  readonly rows: number;
  readonly labels: Float64Array;
  /** Row `r` holds the entries from `offsets[r]` up to `offsets[r + 1]`. */
  readonly offsets: Uint32Array;
  /** Feature numbers as the file gives them, ascending within a row. */
  readonly indices: Uint32Array;
  readonly values: Float64Array;
}

/** A fixed, numbered share of the job's input. It may be empty. */
export interface Partition {
  readonly index: number;
  /** How many partitions the job has. */
  readonly count: number;
  /** The lines that start in this share, without their line endings. */
  lines(): AsyncIterable<string>;
  /** The records that start in this share. */
  rows(): AsyncIterable<Row>;
  /** Numeric columns, keyed by the names given. */
  columns<const Name extends string>(names: readonly Name[]): Promise<Record<Name, Float64Array>>;
  /** The input's format and column names: the same on every partition, also an empty one. LIBSVM has no names. */
  describe(): Promise<{ format: "csv" | "jsonl" | "libsvm" | "parquet"; columns: readonly string[] }>;
  /** Numeric and text columns, read in one pass. */
  table(names: { numbers?: readonly string[]; texts?: readonly string[] }): Promise<Table>;
  /** The rows of LIBSVM input. */
  sparse(): Promise<SparseTable>;
}
