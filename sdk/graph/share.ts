import type { PartitionContext } from "../context.js";
import type { EdgeColumns, IdList, Partition } from "../input/partition.js";
import { adjacencyOf, type Adjacency, type Ways } from "./adjacency.js";
import { discard } from "./discard.js";
import { idCount, joinIds } from "./ids.js";

/** What one partition read, before the edges go to the owners of their sources. Rows and targets index `ids`. */
export interface Share extends Adjacency {
  /** An id that is also in the list of vertices comes twice. */
  readonly ids: IdList;
  /** How many edges the input gave. */
  readonly edgeCount: number;
}

/** Throwing is the one way in which a context says that it has no such file. */
function verticesPath(ctx: PartitionContext<unknown>): string | undefined {
  try {
    return ctx.file("vertices");
  } catch {
    return undefined;
  }
}

export async function loadShare(
  partition: Partition,
  ctx: PartitionContext<unknown>,
  columns: EdgeColumns,
  ways: Ways,
): Promise<Share> {
  const edges = await partition.edges(columns);
  if (partition.index === 0) for (const warning of edges.warnings) ctx.log.warn(warning);
  const lists = [edges.ids];
  const path = verticesPath(ctx);
  if (path !== undefined) {
    const { readIds } = await import("../input/edges/read-ids.js");
    lists.push(await readIds(path, partition.index, partition.count));
  }
  const ids = joinIds(lists);
  const share = { ...adjacencyOf(edges, idCount(ids), ways), ids, edgeCount: edges.from.length };
  discard(edges, lists);
  return share;
}
