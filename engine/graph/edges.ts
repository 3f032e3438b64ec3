// Edges in compressed sparse rows, and how a partition loads its part of an edge list into them.
import type { EdgeColumns, EdgeTable, IdList, Partition } from "../../io/input/records/partition.js";
import type { Column, Runs } from "../peers/columns.js";
import type { Peer } from "../peers/definition.js";
import type { CallContext } from "../runtime/call.js";
import type { PartitionContext } from "../runtime/context.js";
import { discard } from "../values/buffers.js";
import { countsToOffsets, zerosLike } from "./arrays.js";
import { idCount, joinIds } from "./ids.js";
import { columnOf, divideRows, offsetsOf } from "./runs.js";

export const FORWARD = 1;
export const BACKWARD = 2;

/** Edges by source: those of row `r` lie from `offsets[r]` up to `offsets[r + 1]`, in input order. */
export interface Adjacency {
  readonly offsets: Uint32Array;
  readonly targets: Uint32Array;
  readonly weights: Float64Array | undefined;
  /** `FORWARD` where the input has the edge this way round, and `BACKWARD` for its reverse. */
  readonly directions: Uint8Array | undefined;
}

/** How to store a directed edge: as given, or also reversed, or also reversed and with `directions`. */
export type EdgeStorage = "one" | "both" | "both-marked";

/** Sorts an edge table by source. A self-loop is its own reverse, and is stored once. */
function adjacencyOf({ from, to, weights, undirected }: EdgeTable, rows: number, storage: EdgeStorage): Adjacency {
  const hasReverse = (edge: number): boolean =>
    (storage !== "one" || undirected?.[edge] === 1) && from[edge] !== to[edge];
  const offsets = new Uint32Array(rows + 1);
  for (let edge = 0; edge < from.length; edge++) {
    offsets[from[edge]! + 1]!++;
    if (hasReverse(edge)) offsets[to[edge]! + 1]!++;
  }
  const next = countsToOffsets(offsets).slice();
  const count = offsets[rows]!;
  const stored = {
    offsets,
    targets: new Uint32Array(count),
    weights: weights && new Float64Array(count),
    directions: storage === "both-marked" ? new Uint8Array(count) : undefined,
  };
  const put = (edge: number, source: number, target: number, direction: number): void => {
    const at = next[source]!++;
    stored.targets[at] = target;
    if (weights) stored.weights![at] = weights[edge]!;
    if (stored.directions) stored.directions[at] = undirected?.[edge] ? FORWARD | BACKWARD : direction;
  };
  for (let edge = 0; edge < from.length; edge++) {
    put(edge, from[edge]!, to[edge]!, FORWARD);
    if (hasReverse(edge)) put(edge, to[edge]!, from[edge]!, BACKWARD);
  }
  return stored;
}

type Field = "targets" | "weights" | "directions";

/** A copy of some rows, in the order given. */
export function pickRows(all: Adjacency, rows: Uint32Array): Adjacency {
  const offsets = new Uint32Array(rows.length + 1);
  for (let at = 0; at < rows.length; at++) offsets[at + 1] = all.offsets[rows[at]! + 1]! - all.offsets[rows[at]!]!;
  countsToOffsets(offsets);
  function picked<Name extends Field>(name: Name): Adjacency[Name] {
    const source = all[name];
    if (source === undefined) return source;
    const column = zerosLike(source, offsets[rows.length]!);
    for (let at = 0; at < rows.length; at++) {
      let from = all.offsets[rows[at]!]!;
      for (let to = offsets[at]!; to < offsets[at + 1]!; to++) column[to] = source[from++]!;
    }
    return column;
  }
  return { offsets, targets: picked("targets"), weights: picked("weights"), directions: picked("directions") };
}

/** Merges the rows that belong together. Row `r` of `all` is appended to row `places[r]` of the result. */
export function mergeRows(all: Adjacency, places: Uint32Array, rows: number): Adjacency {
  const offsets = new Uint32Array(rows + 1);
  for (let row = 0; row < places.length; row++) offsets[places[row]! + 1]! += all.offsets[row + 1]! - all.offsets[row]!;
  countsToOffsets(offsets);
  function merged<Name extends Field>(name: Name): Adjacency[Name] {
    const source = all[name];
    if (source === undefined) return source;
    const column = zerosLike(source, offsets[rows]!);
    const next = offsets.slice();
    for (let row = 0; row < places.length; row++) {
      for (let from = all.offsets[row]!; from < all.offsets[row + 1]!; from++)
        column[next[places[row]!]!++] = source[from]!;
    }
    return column;
  }
  return { offsets, targets: merged("targets"), weights: merged("weights"), directions: merged("directions") };
}

/** Rows of edges on their way. */
export type RowColumns = Readonly<Record<"lengths" | "targets", Column<Uint32Array>>> & {
  readonly weights?: Column<Float64Array>;
  readonly directions?: Column<Uint8Array>;
};

export function rowColumns(runs: Runs, { offsets, targets, weights, directions }: Adjacency): RowColumns {
  const { lengths, items } = divideRows(runs, offsets);
  return {
    lengths,
    targets: columnOf(items, targets),
    ...(weights && { weights: columnOf(items, weights) }),
    ...(directions && { directions: columnOf(items, directions) }),
  };
}

export const rowsIn = ({ lengths, targets, weights, directions }: RowColumns): Adjacency => ({
  offsets: offsetsOf(lengths),
  targets: targets.values,
  weights: weights?.values,
  directions: directions?.values,
});

/** What one partition read, before the edges go to the owners of their sources. Rows and targets index `ids`. */
export interface LoadedEdges extends Adjacency, Pick<EdgeTable, "absentEntries"> {
  /** The ids in the edges, then those in the file of vertices. An id may be in both. */
  readonly ids: IdList;
  /** How many edges the input gave. */
  readonly edgeCount: number;
  /** True if every edge leads both ways, and undefined if the partition has no edges to tell by. */
  readonly isUndirected: boolean | undefined;
  /** True if the vertices' values are to be written as typed records, and not saved as text. */
  readonly writesRecords: boolean;
}

/** One rank of a graph job. */
export type GraphPeer<Params = unknown> = Peer<Params, LoadedEdges>;

/** The path of the optional side file of vertices. A context reports a missing file only by throwing. */
function verticesPath(ctx: PartitionContext<unknown>): string | undefined {
  try {
    return ctx.file("vertices");
  } catch {
    return undefined;
  }
}

const areUndirected = ({ from, undirected }: EdgeTable): boolean | undefined =>
  from.length === 0 ? undefined : undirected !== undefined && !undirected.includes(0);

export async function loadEdges(
  partition: Partition,
  ctx: PartitionContext<unknown>,
  columns: EdgeColumns,
  storage: EdgeStorage,
): Promise<LoadedEdges> {
  // Where every edge is stored both ways, what the files say of direction makes no difference.
  const edges = await partition.edges(storage === "both" ? { ...columns, directed: true } : columns);
  const lists = [edges.ids];
  const path = verticesPath(ctx);
  if (path !== undefined) {
    const { readIds } = await import("../../io/input/edges/read-edges.js");
    lists.push(await readIds(path, partition.index, partition.count));
  }
  const ids = joinIds(lists);
  const writesRecords = (ctx as CallContext).outputFormat === "parquet";
  const loaded = {
    ...adjacencyOf(edges, idCount(ids), storage),
    ids,
    edgeCount: edges.from.length,
    isUndirected: storage === "both" || areUndirected(edges),
    absentEntries: edges.absentEntries,
    writesRecords,
  };
  discard(edges, lists);
  return loaded;
}
