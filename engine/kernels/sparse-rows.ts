// The sparse features of a batch of rows, and their place in a kernel's layout.
import type { SparseTable } from "../../io/input/records/partition.js";
import type { Layout } from "./arena.js";

/** Compressed sparse rows: row `r` holds the entries from `offsets[r]` up to `offsets[r + 1]`. */
export interface SparseRows extends Pick<SparseTable, "offsets" | "indices" | "values"> {
  /** One more than the greatest index. */
  readonly width: number;
}

export type SparseArrays = "offsets" | "indices" | "values";

/** The bytes of each array, for a layout of so many rows. */
export function sparseSizes(sparse: SparseRows | undefined, rows: number): Record<SparseArrays, number> {
  const entries = sparse?.indices.length ?? 0;
  return { offsets: sparse ? 4 * (rows + 1) : 0, indices: 4 * entries, values: 8 * entries };
}

/** Fills the arrays that `sparseSizes` has measured. Rows past those of `sparse` are empty. */
export function copySparse(
  sparse: SparseRows,
  rows: number,
  { at, region }: Pick<Layout<SparseArrays>, "at" | "region">,
): void {
  const { arena } = region;
  const entries = sparse.indices.length;
  arena
    .words(at.offsets, rows + 1)
    .fill(entries)
    .set(sparse.offsets);
  arena.words(at.indices, entries).set(sparse.indices);
  arena.doubles(at.values, entries).set(sparse.values);
}
