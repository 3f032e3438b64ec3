// Builds a graph that is distributed over the ranks of a peers job, and saves a value for each of its vertices. Each
// rank owns one range of ids and the edges that leave them. The ranges come from a sample, so that their loads are
// about equal. Checkpoints hold a `Graph`, so its field names are a stored format.
import { LockstepError } from "../../base/errors.js";
import { quote } from "../../base/wording.js";
import type { IdList } from "../../io/input/records/partition.js";
import { recordsFile } from "../../io/output/listing.js";
import type { Runs } from "../peers/columns.js";
import { sparseAllToAll } from "../peers/internals.js";
import { discard } from "../values/buffers.js";
import { toJson } from "../values/json.js";
import { countsToOffsets, sumOf } from "./arrays.js";
import { mergeRows, pickRows, rowColumns, rowsIn, type Adjacency, type GraphPeer, type LoadedEdges } from "./edges.js";
import { countUpTo, distinctIds, idCount, idValue, idText, isInteger, joinIds, pickIds, sortedOrder } from "./ids.js";
import { columnOf, groupByRank, moveColumns, moveIds } from "./runs.js";
import { assignSlots, type Slots } from "./slots.js";

/**
 * How the ids are divided among the ranks, and the size of the graph. All ranks have the same, and those of a
 * thread share its arrays.
 */
interface IdRanges {
  /** True if every id is an integer. */
  readonly isNumeric: boolean;
  /** Rank `r` owns the ids from splitter `r - 1` up to splitter `r`. */
  readonly splitters: IdList;
  /** How many edges the input gave. */
  readonly edgeCount: number;
  /** How many edges are stored, reverses included. */
  readonly storedEdgeCount: number;
  /** True if every edge leads both ways. Only changes to the graph need it, and older checkpoints lack it. */
  readonly isUndirected?: boolean;
}

/** What one rank tells rank 0 about the ids that it loaded. */
interface IdSummary
  extends Pick<IdRanges, "edgeCount" | "storedEdgeCount">, Pick<LoadedEdges, "absentEntries" | "isUndirected"> {
  readonly samples: IdList;
  /** The load that each sample stands for. */
  readonly step: number;
  readonly ids: number;
  readonly nonIntegers: number;
  readonly firstNonInteger: string | undefined;
}

const totalSamples = 16_384;
const minSamples = 32;

/** Samples ids in proportion to their load: one for being there, and one for each edge. */
function summarizeIds(loaded: LoadedEdges, ranks: number): IdSummary {
  const { ids, offsets, targets, edgeCount, absentEntries, isUndirected } = loaded;
  const count = idCount(ids);
  const step = Math.max(1, (count + targets.length) / Math.max(minSamples, totalSamples / ranks));
  const samples: number[] = [];
  let nonIntegers = 0;
  let firstNonInteger: string | undefined;
  for (let index = 0; index < count; index++) {
    while ((samples.length + 0.5) * step < index + 1 + offsets[index + 1]!) samples.push(index);
    if (isInteger(ids, index)) continue;
    nonIntegers++;
    firstNonInteger ??= idText(ids, index);
  }
  const sizes = { ids: count, edgeCount, storedEdgeCount: targets.length, absentEntries, isUndirected };
  return { ...sizes, samples: pickIds(ids, Uint32Array.from(samples)), step, nonIntegers, firstNonInteger };
}

function splittersOf(summaries: readonly IdSummary[], isNumeric: boolean): IdList {
  const samples = joinIds(summaries.map((summary) => summary.samples));
  const loads = summaries.flatMap((summary) => Array.from({ length: idCount(summary.samples) }, () => summary.step));
  const loadPerRank = sumOf(loads, (load) => load) / summaries.length;
  const splitters: number[] = [];
  let load = 0;
  for (const sample of sortedOrder(samples, isNumeric)) {
    load += loads[sample]!;
    while (splitters.length < summaries.length - 1 && load > (splitters.length + 1) * loadPerRank)
      splitters.push(sample);
  }
  return pickIds(samples, Uint32Array.from(splitters));
}

/** Divides the ids into one range for each rank, of about equal load. */
function chooseRanges(peer: GraphPeer, summaries: readonly IdSummary[]): IdRanges {
  const ids = sumOf(summaries, (summary) => summary.ids);
  if (ids === 0) throw new LockstepError("invalid", "The input has no edges.");
  const absent = sumOf(summaries, (summary) => summary.absentEntries);
  if (absent !== 0) {
    const difference = `${Math.abs(absent)} ${absent > 0 ? "fewer" : "more"} entries than its size line says`;
    throw new LockstepError("invalid", `The input's matrix has ${difference}. Its file may be cut off or edited.`);
  }
  const nonInteger = summaries.find((summary) => summary.nonIntegers > 0)?.firstNonInteger;
  if (nonInteger !== undefined && 2 * sumOf(summaries, (summary) => summary.nonIntegers) < ids) {
    peer.log.warn(`Most ids are integers, but ${quote(nonInteger)} is not, so all are compared as strings.`);
  } else if (nonInteger !== undefined && /^-?\d+\.\d+$/.test(nonInteger)) {
    peer.log.warn(`The id ${quote(nonInteger)} has a decimal point, so all ids are compared as strings.`);
  }
  const directions = summaries.map((summary) => summary.isUndirected);
  return {
    isUndirected: directions.includes(true) && !directions.includes(false),
    isNumeric: nonInteger === undefined,
    splitters: splittersOf(summaries, nonInteger === undefined),
    edgeCount: sumOf(summaries, (summary) => summary.edgeCount),
    storedEdgeCount: sumOf(summaries, (summary) => summary.storedEdgeCount),
  };
}

/** One rank's vertices. Each vertex of the graph has a number, which is its place in the order of ids. */
export interface Vertices extends IdRanges {
  /** Rank `r` owns the numbers from `firsts[r]` up to `firsts[r + 1]`. The ranks of a thread share it. */
  readonly firsts: Uint32Array;
  /** This rank's ids, ascending. Within a rank, a vertex is an index into them. */
  readonly ids: IdList;
}

/** One rank's vertices and the edges that leave them. Targets are slots. It is a value, so a checkpoint can hold it. */
export interface Graph extends Adjacency {
  readonly vertices: Vertices;
  readonly slots: Slots;
}

const maxVertices = 2 ** 32 - 1;

export const vertexCount = ({ firsts }: Vertices): number => firsts.at(-1)!;

export const ownNumbers = ({ firsts, ids }: Vertices, rank: number): Uint32Array =>
  new Uint32Array(idCount(ids)).map((_, vertex) => firsts[rank]! + vertex);

export const graphSize = (vertices: Vertices): { vertices: number; edges: number } => ({
  vertices: vertexCount(vertices),
  edges: vertices.edgeCount,
});

/** The indices of the ids, in the order of their owners. */
type RowsByOwner = Runs & { readonly order: Uint32Array };

function rowsByOwner(ids: IdList, { splitters, isNumeric }: IdRanges): RowsByOwner {
  const owners = new Uint32Array(idCount(ids));
  for (let index = 0; index < owners.length; index++) owners[index] = countUpTo(splitters, ids, index, isNumeric);
  const rows = groupByRank(owners);
  discard(owners);
  return rows;
}

/** The first number of each rank, given how many vertices each has. */
function firstNumbers(counts: number[]): Uint32Array {
  if (sumOf(counts, (count) => count) > maxVertices) {
    throw new LockstepError("too-large", `The graph has more than ${maxVertices} vertices.`);
  }
  return countsToOffsets(Uint32Array.from([0, ...counts]));
}

/** The vertex number of each id that this rank loaded. `places` has each one's index at its owner, in `order`. */
function numbersOf({ ranks, starts, order }: RowsByOwner, places: Uint32Array, firsts: Uint32Array): Uint32Array {
  const numbers = new Uint32Array(order.length);
  for (let run = 0; run < ranks.length; run++) {
    for (let at = starts[run]!; at < starts[run + 1]!; at++) numbers[order[at]!] = firsts[ranks[run]!]! + places[at]!;
  }
  return numbers;
}

function numbered(edges: Adjacency, numbers: Uint32Array): Adjacency {
  const { targets } = edges;
  for (let at = 0; at < targets.length; at++) targets[at] = numbers[targets[at]!]!;
  return edges;
}

/** Numbers the vertices and moves each edge to the owner of its source. Five supersteps. */
export async function buildGraph(peer: GraphPeer): Promise<Graph> {
  const summaries = await peer.gather(0, summarizeIds(peer.data, peer.size));
  const { summary: idRanges } = await sparseAllToAll(peer, {
    note: summaries && chooseRanges(peer, summaries),
    summarize: ([ranges]) => ranges!,
  });
  const rows = rowsByOwner(peer.data.ids, idRanges);
  const named = await moveIds(peer, rows, pickIds(peer.data.ids, rows.order));
  const { ids, places } = distinctIds(named.ids, idRanges.isNumeric);
  discard(named.ids);
  const { columns: replies, summary: firsts } = await sparseAllToAll(peer, {
    columns: { places: columnOf(named.senders, places) },
    note: idCount(ids),
    summarize: firstNumbers,
  });
  const numbers = numbersOf(rows, replies.places.values, firsts);
  const leaving = numbered(pickRows(peer.data, rows.order), numbers);
  const columns = rowColumns(rows, leaving);
  discard(replies, rows.order, numbers, leaving.offsets);
  const arrived = rowsIn(await moveColumns(peer, columns));
  const edges = mergeRows(arrived, places, idCount(ids));
  discard(arrived, places);
  return { ...edges, vertices: { ...idRanges, firsts, ids }, slots: assignSlots(edges.targets, firsts) };
}

const TAB = 0x09;
const LF = 0x0a;

/** Formats a vertex's value as plain text where that fits on a line, and otherwise as JSON. */
function textOf(value: unknown): string {
  if (typeof value === "number" || typeof value === "bigint") return String(value);
  return typeof value === "string" && !/^"|[\t\r\n]/.test(value) ? value : toJson(value, "vertex.value");
}

/**
 * Puts the values of this rank's vertices into the output: as records in Parquet, and otherwise as lines of
 * `id<TAB>value`. A rank without vertices leaves no file. With `areIds`, the values are ids, which are saved as they
 * stand.
 */
export function saveValues(
  peer: GraphPeer,
  vertices: Pick<Vertices, "ids" | "isNumeric">,
  valueOf: (vertex: number) => unknown,
  areIds = false,
): void {
  const { ids, isNumeric } = vertices;
  if (peer.data.writesRecords) {
    for (let vertex = 0; vertex < idCount(ids); vertex++) {
      peer.write({ id: idValue(ids, vertex, isNumeric), value: valueOf(vertex) });
    }
    return;
  }
  const { bytes, offsets } = ids;
  let out = Buffer.allocUnsafe(bytes.length + 24 * idCount(ids));
  let used = 0;
  for (let vertex = 0; vertex < idCount(ids); vertex++) {
    const text = (areIds ? String : textOf)(valueOf(vertex));
    const neededBytes = used + offsets[vertex + 1]! - offsets[vertex]! + 3 * text.length + 2;
    if (neededBytes > out.length) out = Buffer.concat([out], Math.ceil(1.5 * neededBytes));
    for (let at = offsets[vertex]!; at < offsets[vertex + 1]!; at++) out[used++] = bytes[at]!;
    out[used++] = TAB;
    used += out.write(text, used);
    out[used++] = LF;
  }
  if (used > 0) peer.save(recordsFile(peer.rank, "tsv"), out.subarray(0, used));
}
