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

/** A batch has a cost for each column, which would outweigh that of fewer rows. */
const minRows = 256;

/** The rows of a full batch of so many columns. */
export const batchRows = ({ maxRows, maxBytes }: BatchLimits, columns: number): number =>
  Math.min(maxRows, Math.max(minRows, 8 * Math.floor(maxBytes / 64 / columns)));
