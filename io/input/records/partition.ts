// The interface through which a job reads its share of the input, and the tables that it gets.

/** One record, keyed by column name. */
export type Row = Record<string, unknown>;

/** A column of text, with each distinct value stored once. */
export interface TextColumn {
  /** The distinct values in this table, in order of first appearance. */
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

/**
 * A partition's rows as tables of a few megabytes each, to be gone through with `for await` as often as the job likes.
 * What does not fit in memory lies on the worker's disk. The tables are the same at any memory limit.
 */
export interface Batches extends AsyncIterable<Table> {
  /** Of all tables together. */
  readonly rows: number;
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

/** Ids as UTF-8 text, end to end. */
export interface IdList {
  readonly bytes: Uint8Array;
  /** Id `i` is the bytes from `offsets[i]` up to `offsets[i + 1]`. */
  readonly offsets: Uint32Array;
}

/** How to read an edge list. A column is given by its name, or by its position from 1. */
export interface EdgeColumns {
  /** @default the column with a usual name, such as "source", or else the first */
  readonly from?: string | number;
  /** @default the column with a usual name, such as "target", or else the second */
  readonly to?: string | number;
  /**
   * `false` reads no weights.
   * @default the column "weight", or else the only other one
   */
  readonly weight?: string | number | false;
  /** @default true */
  readonly allowNegative?: boolean;
  /**
   * With `false`, each edge also leads back.
   * @default what the file says, or else true
   */
  readonly directed?: boolean;
  /**
   * With `true`, sources and targets are numbered apart, and their ids start with `left:` and `right:`.
   * @default what the file says, or else false
   */
  readonly bipartite?: boolean;
}

/** The edges of an edge list, in input order. */
export interface EdgeTable {
  /** The distinct ids in this partition, in order of first appearance, with its share of those that a file declares. */
  readonly ids: IdList;
  /** For each edge, an index into `ids`. */
  readonly from: Uint32Array;
  readonly to: Uint32Array;
  /** On every partition or on none. */
  readonly weights: Float64Array | undefined;
  /** For each edge, 1 if it also leads back. Undefined if none does. */
  readonly undirected: Uint8Array | undefined;
  /** Summed over all partitions, how many more entries the input's matrices declare than they hold. */
  readonly absentEntries: number;
}

/** What a job's input holds. */
export interface InputDescription {
  /** That of the first file. */
  readonly format: "csv" | "jsonl" | "libsvm" | "parquet" | "arrow";
  /** Those of all files and their folders. LIBSVM has no names. */
  readonly columns: readonly string[];
  /** The columns of a row index that pandas or R has saved, if there is one. They are not among `columns`. */
  readonly index?: readonly string[];
  /** Those of `columns` that are words in the names of folders, if there are any. */
  readonly categorical?: readonly string[];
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
  /** The input's format and column names: the same on every partition, also an empty one. */
  describe(): Promise<InputDescription>;
  /** Numeric and text columns, read in one pass. */
  table(names: { numbers?: readonly string[]; texts?: readonly string[] }): Promise<Table>;
  /** The same columns in batches, which need not fit in memory. */
  batches(names: { numbers?: readonly string[]; texts?: readonly string[] }): Promise<Batches>;
  /** The rows of LIBSVM input. */
  sparse(): Promise<SparseTable>;
  /** The edges of an edge list, which needs no header and may have comments. */
  edges(columns?: EdgeColumns): Promise<EdgeTable>;
}
