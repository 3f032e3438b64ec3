// Where a partition's rows are cut into batches. Sums are taken batch by batch, so a cut follows from the rows alone,
// and never from the memory at hand or the blocks in which a file was read.

export interface BatchLimits {
  readonly maxRows: number;
  /** For a batch's numbers, and once more for its text. */
  readonly maxBytes: number;
}

export const defaultBatchLimits: BatchLimits = { maxRows: 2 ** 16, maxBytes: 4 * 2 ** 20 };

/** Makes one batch of all rows. */
export const noBatchLimits: BatchLimits = { maxRows: Infinity, maxBytes: Infinity };

/** A batch has a cost for each column, which outweighs that of few rows. So a wide one may be twice as large, or more. */
const fewRows = 1_024;
const minRows = 256;

/** The rows of a full batch of so many columns. */
export function batchRows({ maxRows, maxBytes }: BatchLimits, columns: number): number {
  const fitting = 8 * Math.floor(maxBytes / 64 / columns);
  return Math.min(maxRows, Math.max(fitting, Math.min(2 * fitting, fewRows), minRows));
}
