// Divides the input into partitions by bytes alone, so that no file has to be read for it.

/** A range of bytes of one file. It owns the records that start in it. */
export interface Slice {
  /** An index into the job's files. */
  readonly file: number;
  readonly start: number;
  readonly end: number;
  /** Under `--partition-by`: those of its records that belong to one partition. Only they are read, and not from the file. */
  readonly copied?: CopiedRecords;
}

/** Rows of Parquet or Arrow: each column's values as the file stores them, or as plain numbers where those are exact. */
export interface ColumnBlock {
  readonly rows: number;
  readonly columns: readonly ArrayLike<unknown>[];
  /** By column, true if it is such numbers: a Float64Array, a Float32Array or an Int32Array. */
  readonly areNumbers: readonly boolean[];
}

export interface CopiedRecords {
  readonly rows: number;
  /** A text file's blocks are whole records in UTF-8. */
  blocks(): AsyncIterable<Buffer | ColumnBlock>;
}

type Sized = readonly { readonly sizeBytes: number }[];

const bytesPerPartition = 32 * 1024 * 1024;
const minPartitions = 8;
const maxPartitions = 4096;

const totalBytes = (files: Sized): number => files.reduce((sum, file) => sum + file.sizeBytes, 0);

/** The default is a multiple of 8, so that it divides evenly among the usual numbers of threads. */
export function defaultPartitionCount(files: Sized): number {
  const groups = Math.ceil(totalBytes(files) / (bytesPerPartition * minPartitions));
  return Math.min(maxPartitions, Math.max(1, groups) * minPartitions);
}

/** Lays the files end to end and cuts them into `count` runs whose sizes differ by at most one byte. */
export function splitInput(files: Sized, count: number): Slice[][] {
  const total = totalBytes(files);
  let file = 0;
  let start = 0;
  return Array.from({ length: count }, (_, index) => {
    const slices: Slice[] = [];
    let wanted = Math.floor(total / count) + (index < total % count ? 1 : 0);
    while (wanted > 0) {
      const { sizeBytes } = files[file]!;
      const end = Math.min(sizeBytes, start + wanted);
      if (end > start) slices.push({ file, start, end });
      wanted -= end - start;
      start = end;
      if (start === sizeBytes) {
        file++;
        start = 0;
      }
    }
    return slices;
  });
}
