// Pages and batches so small that a few rows spill.
import { onTestFinished } from "vitest";
import { PagePool } from "../../engine/spill/page-pool.js";
import { SpillFile } from "../../engine/spill/spill-file.js";
import { defaultBatchLimits } from "../../io/input/records/batch-limits.js";
import { openNamelessFile } from "../../io/storage/nameless-file.js";
import { scratch } from "./scratch.js";

/** `wrap` may change the real file, which reads whole blocks past the page cache. */
export function smallPaging(budgetBytes, maxRows, maxBytes = defaultBatchLimits.maxBytes, wrap = (file) => file) {
  const folder = scratch();
  const disk = { open: () => wrap(openNamelessFile(folder, 0)), name: "the disk", remedy: "Make room." };
  const pool = new PagePool(Math.floor(budgetBytes), new SpillFile(disk, "The data"));
  onTestFinished(() => pool.close());
  return { pool, batchLimits: { maxRows, maxBytes }, folder };
}
