import type { PinnedFile } from "../byte-source.js";
import { checkHasInput } from "../describe.js";
import { fillFromSlices } from "../fill-from-slices.js";
import type { PartitionSpec } from "../open-partition.js";
import type { CheckedOptions } from "../options.js";
import type { EdgeColumns, EdgeTable } from "../partition.js";
import { EdgeBuilder } from "./edge-builder.js";
import { chooseColumns, doubtsAbout, followColumns, namesAskedFor } from "./edge-columns.js";
import { openEdgeFile } from "./edge-file.js";

/** The columns to read in the first file that has any. It reads only heads, and refuses a choice that cannot work. */
export async function leadingChoice(
  files: readonly PinnedFile[],
  options: CheckedOptions,
  asked: EdgeColumns,
): Promise<{ columns: string[]; warnings: string[] }> {
  checkHasInput(files);
  for (const file of files) {
    const opened = await openEdgeFile(file, options, namesAskedFor(asked));
    if (opened === undefined) continue;
    const columns = chooseColumns(opened, asked);
    return { columns, warnings: doubtsAbout(opened, asked, columns) };
  }
  return { columns: ["from", "to"], warnings: [] };
}

export async function readEdges(spec: PartitionSpec, asked: EdgeColumns): Promise<EdgeTable> {
  const { files, options } = spec;
  const { columns: leading, warnings } = await leadingChoice(files, options, asked);
  const builder = new EdgeBuilder(leading, asked.allowNegative ?? true, options);
  await fillFromSlices(spec, builder, async (slice, progress) => {
    const file = await openEdgeFile(files[slice.file]!, options, namesAskedFor(asked));
    if (file === undefined) return;
    builder.names = followColumns(file, asked, leading);
    await file.fill(slice, builder, progress, spec.warn);
  });
  return { ...builder.finish(), warnings };
}
