// One rank's part of a vertex program's graph, and how a round's changes are applied to it.
//
// A vertex keeps its index, and a target its slot, for the whole job: a removed vertex is only marked, and an added one
// goes behind the others. So a change renumbers nothing, and messages on their way keep their addresses. The ranges of
// ids stay as they were built, and decide which rank owns an added vertex.
import type { IdList } from "../../io/input/records/partition.js";
import { ascendingDistinct, grownTo, pick } from "../graph/arrays.js";
import { graphSize, type Graph, type Vertices } from "../graph/graph.js";
import { IdTable } from "../graph/id-table.js";
import { compareIds, countUpTo, idCount, pickIds, sortedOrder } from "../graph/ids.js";
import type { Slots } from "../graph/slots.js";
import type { ChangeBatch, Requests } from "./change-log.js";
import { EdgeStore } from "./edge-store.js";
import type { ValueList } from "./value-list.js";

/** The size of the whole graph, or how much one rank has added to it. */
export interface Size {
  vertices: number;
  /** As an undirected graph counts them: an edge is stored at both of its ends, and each of those counts as a half. */
  edges: number;
  storedEdges: number;
}

/** Checkpoints hold it, so its field names are a stored format. */
export interface StoredGraph {
  /** Its `vertices` and `slots` are as they were built. Its rows are the present ones, also of added vertices. */
  readonly graph: Graph;
  readonly slotIds: IdList;
  /** Absent until the program has asked for a change. */
  readonly changed?: { readonly ids: IdList; readonly isRemoved: Uint8Array; readonly size: Size };
}

/** What a round's changes have done to one rank. */
export interface Applied {
  readonly growth: Size;
  readonly added: number[];
  /** Those of `added` that were given no value. */
  readonly uninitialized: number[];
}

export class LocalGraph {
  /** The vertices and slots as they were built. Only those have numbers that other ranks know. */
  readonly vertices: Vertices;
  readonly slots: Slots;
  /** By index, the id of each vertex that this rank has ever had. */
  readonly ids: IdTable;
  readonly slotIds: IdTable;
  readonly edges: EdgeStore;
  size: Size;
  /** By vertex, 1 if it is removed. Undefined until the first change. */
  isRemoved: Uint8Array | undefined;
  /** By slot, 1 while edges to it are being removed. */
  private marks: Uint8Array = new Uint8Array(0);

  constructor({ graph, slotIds, changed }: StoredGraph) {
    const { vertices, slots } = graph;
    this.vertices = vertices;
    this.slots = slots;
    this.ids = new IdTable(changed?.ids ?? vertices.ids, idCount(vertices.ids), vertices.isNumeric);
    this.slotIds = new IdTable(slotIds, slots.numbers.length, vertices.isNumeric);
    this.edges = new EdgeStore(graph);
    this.size = changed?.size ?? { ...graphSize(vertices), storedEdges: vertices.storedEdgeCount };
    this.isRemoved = changed?.isRemoved;
  }

  toStored(): StoredGraph {
    const { vertices, slots, ids, isRemoved, size } = this;
    return {
      graph: { ...this.edges.toAdjacency(), vertices, slots },
      slotIds: this.slotIds.list,
      changed: isRemoved && { ids: ids.list, isRemoved: isRemoved.subarray(0, ids.count), size },
    };
  }

  /** Sorts distinct vertices by id, in place. Those that the graph was built with must be in order already. */
  sortById(vertices: Uint32Array): Uint32Array {
    const { list, count, sortedCount } = this.ids;
    if (count === sortedCount) return vertices;
    const { ids: builtIds, isNumeric } = this.vertices;
    const built = vertices.filter((vertex) => vertex < sortedCount);
    const added = vertices.filter((vertex) => vertex >= sortedCount);
    let next = 0;
    let used = 0;
    for (const vertex of pick(added, sortedOrder(pickIds(list, added), isNumeric))) {
      const builtBelow = countUpTo(builtIds, list, vertex, isNumeric);
      while (next < built.length && built[next]! < builtBelow) vertices[used++] = built[next++]!;
      vertices[used++] = vertex;
    }
    vertices.set(built.subarray(next), used);
    return vertices;
  }

  withoutRemoved(vertices: Uint32Array): Uint32Array {
    const { isRemoved } = this;
    return isRemoved ? vertices.filter((vertex) => isRemoved[vertex] === 0) : vertices;
  }

  /**
   * Applies the batches for this rank, which must be in the order of their senders, and the removals of all ranks. It
   * keeps `values` in step with the vertices. All ranks must then pass the sum of their growths to `grow`.
   */
  apply(batches: readonly ChangeBatch[], removed: IdTable, values: ValueList): Applied {
    this.ids.hash();
    this.slotIds.hash();
    this.isRemoved ??= new Uint8Array(this.ids.count);
    this.marks = grownTo(this.marks, this.slotIds.count);
    const applied: Applied = { growth: { vertices: 0, edges: 0, storedEdges: 0 }, added: [], uninitialized: [] };
    const all = (kind: keyof ChangeBatch): Requests[] => batches.flatMap((batch) => batch[kind] ?? []);

    this.removeEdges(all("removedEdges"), applied.growth);
    this.removeVertices(removed, values, applied.growth);
    for (const { ids, values: given } of all("addedVertices")) {
      for (let at = 0; at < idCount(ids); at++) this.addVertex(ids, at, given[at], values, applied);
    }
    for (const requests of all("addedEdges")) this.addEdges(requests, values, applied);
    for (const { ids } of all("addedTargets")) {
      for (let at = 0; at < idCount(ids); at++) this.addVertex(ids, at, undefined, values, applied);
    }
    return applied;
  }

  grow(growth: Size): void {
    const total = (field: keyof Size): number => this.size[field] + growth[field];
    // In a graph with edges of both kinds, the two directions of an undirected edge change apart, and so count apart.
    const edges = total(this.vertices.isUndirected ? "edges" : "storedEdges");
    this.size = { vertices: total("vertices"), edges, storedEdges: total("storedEdges") };
  }

  /** It passes once over the row of each source, however many of its edges go. */
  private removeEdges(lists: readonly Requests[], growth: Size): void {
    const { marks } = this;
    const sources: number[] = [];
    const slots: number[] = [];
    for (const { ids, targets } of lists) {
      for (let at = 0; at < idCount(ids); at++) {
        const source = this.ids.find(ids, at);
        const slot = this.slotIds.find(targets, at);
        if (source < 0 || slot < 0) continue;
        sources.push(source);
        slots.push(slot);
      }
    }
    const order = Array.from(sources.keys()).sort((a, b) => sources[a]! - sources[b]!);
    for (let first = 0, end = 0; first < order.length; first = end) {
      const source = sources[order[first]!]!;
      for (; end < order.length && sources[order[end]!] === source; end++) marks[slots[order[end]!]!] = 1;
      this.removeFromRow(source, (slot) => marks[slot] === 1, growth);
      for (let at = first; at < end; at++) marks[slots[order[at]!]!] = 0;
    }
  }

  /** Removes those of the vertices that this rank owns, and its edges to any of them. */
  private removeVertices(removed: IdTable, values: ValueList, growth: Size): void {
    const { marks } = this;
    const isRemoved = this.isRemoved!;
    for (const vertex of this.ids.alsoIn(removed)) {
      if (isRemoved[vertex] === 1) continue;
      isRemoved[vertex] = 1;
      // A number frees the old value, and keeps a list of numbers a typed array.
      values.set(vertex, 0);
      growth.vertices--;
      this.removeFromRow(vertex, () => true, growth);
    }
    const slots = this.slotIds.alsoIn(removed);
    for (const slot of slots) marks[slot] = 1;
    for (const source of ascendingDistinct(this.edges.takeSources(slots), this.ids.count)) {
      this.removeFromRow(source, (slot) => marks[slot] === 1, growth);
    }
    for (const slot of slots) marks[slot] = 0;
  }

  private removeFromRow(vertex: number, isRemoved: (slot: number) => boolean, growth: Size): void {
    const ownSlot = this.slotIds.find(this.ids.list, vertex);
    this.edges.remove(vertex, (slot) => {
      if (!isRemoved(slot)) return false;
      growth.storedEdges--;
      growth.edges -= slot === ownSlot ? 1 : 0.5;
      return true;
    });
  }

  /** Returns the vertex's index. One that exists stays as it is. */
  private addVertex(ids: IdList, at: number, value: unknown, values: ValueList, applied: Applied): number {
    const { count } = this.ids;
    const vertex = this.ids.add(ids, at);
    if (vertex === count) {
      this.isRemoved = grownTo(this.isRemoved!, count + 1);
      this.edges.addRow();
      values.push(0);
    } else if (this.isRemoved![vertex] === 0) return vertex;
    this.isRemoved![vertex] = 0;
    applied.growth.vertices++;
    applied.added.push(vertex);
    if (value === undefined) applied.uninitialized.push(vertex);
    else values.set(vertex, value);
    return vertex;
  }

  private addEdges({ ids, targets, values: weights }: Requests, values: ValueList, applied: Applied): void {
    for (let at = 0; at < idCount(ids); at++) {
      const source = this.addVertex(ids, at, undefined, values, applied);
      this.edges.append(source, this.slotIds.add(targets, at), weights[at] as number);
      applied.growth.storedEdges++;
      applied.growth.edges += compareIds(ids, at, targets, at, false) === 0 ? 1 : 0.5;
    }
  }
}
