import type { Progress } from "./file-reader.js";
import type { PartitionSpec } from "./open-partition.js";
import type { RowSink } from "./row-sink.js";
import type { Slice } from "./split.js";

/** Calls `fill` for each slice, tells the sink how many rows to expect, and counts what `--missing` did. */
export async function fillFromSlices(
  { slices, countRows }: Pick<PartitionSpec, "slices" | "countRows">,
  sink: RowSink,
  fill: (slice: Slice, progress: Progress) => Promise<void>,
): Promise<void> {
  let bytesLeft = slices.reduce((sum, { start, end }) => sum + end - start, 0);
  for (const slice of slices) {
    const rowsBefore = sink.rows;
    await fill(slice, (bytesDone) => {
      if (bytesDone !== undefined) sink.expect(((sink.rows - rowsBefore) / bytesDone) * (bytesLeft - bytesDone));
    });
    bytesLeft -= slice.end - slice.start;
  }
  if (sink.rowsSkipped > 0) countRows("input.rowsSkipped", sink.rowsSkipped);
  if (sink.valuesFilled > 0) countRows("input.valuesFilled", sink.valuesFilled);
}
