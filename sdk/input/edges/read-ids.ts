import { checkInputOptions } from "../options.js";
import type { IdList } from "../partition.js";
import { pinFile } from "../pin.js";
import { splitInput } from "../split.js";
import { EdgeBuilder } from "./edge-scanner.js";
import { openEdgeFile } from "./read-edges.js";

/** Reads the distinct ids in the first column of a list of vertices, for partition `index` of `count`. */
export async function readIds(path: string, index: number, count: number): Promise<IdList> {
  const pinned = await pinFile(path);
  const options = checkInputOptions({ missingValues: "" });
  const file = await openEdgeFile(pinned, options, []);
  const column = file?.columns[0] ?? "id";
  // Each line is read as an edge from its vertex to itself.
  const builder = new EdgeBuilder([column, column], true, options);
  const ignore = (): void => undefined;
  for (const slice of splitInput([pinned], count)[index]!) await file?.fill(slice, builder, ignore, ignore);
  return builder.ids.list();
}
