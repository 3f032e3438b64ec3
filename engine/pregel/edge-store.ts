// The edges of one rank of a vertex program, in rows that can shrink and grow.
import { grownTo } from "../graph/arrays.js";
import type { Adjacency } from "../graph/edges.js";

/**
 * For each slot, a chain of the vertices that have an edge to it. A vertex stays in the chain when its edge is removed,
 * which costs only a needless look at its row.
 */
class SourceIndex {
  /** A link is one more than an index into `sources`, and 0 ends a chain. */
  private heads: Uint32Array = new Uint32Array(0);
  private readonly links: Uint32Array;
  private readonly sources: Uint32Array;
  private used = 0;

  constructor(capacity: number) {
    this.links = new Uint32Array(capacity);
    this.sources = new Uint32Array(capacity);
  }

  get isFull(): boolean {
    return this.used === this.sources.length;
  }

  add(slot: number, source: number): void {
    this.heads = grownTo(this.heads, slot + 1);
    this.links[this.used] = this.heads[slot]!;
    this.sources[this.used++] = source;
    this.heads[slot] = this.used;
  }

  /** Empties a slot's chain into `found`. */
  take(slot: number, found: number[]): void {
    if (slot >= this.heads.length) return;
    for (let link = this.heads[slot]!; link > 0; link = this.links[link - 1]!) found.push(this.sources[link - 1]!);
    this.heads[slot] = 0;
  }
}

/**
 * The edges of vertex `v` lie in `targets` and `weights` from `starts[v]` up to `ends[v]`. A row shrinks in place, and
 * one that outgrows its room moves behind all others. Until the first change, the arrays are those of the `Adjacency`.
 */
export class EdgeStore {
  starts: Uint32Array;
  ends: Uint32Array;
  targets: Uint32Array;
  weights: Float64Array | undefined;
  private rows: number;
  /** Where each row's room ends. Undefined until the first change. */
  private limits: Uint32Array | undefined;
  /** Where the room that no row has taken starts. */
  private used: number;
  /** Built when a vertex is first removed, and again after it has filled up. */
  private sourceIndex: SourceIndex | undefined;

  constructor({ offsets, targets, weights }: Adjacency) {
    this.starts = offsets;
    this.ends = offsets.subarray(1);
    this.targets = targets;
    this.weights = weights;
    this.rows = offsets.length - 1;
    this.used = targets.length;
  }

  /** Adds an empty row. */
  addRow(): void {
    const limits = this.makeChangeable();
    const row = this.rows++;
    this.starts = grownTo(this.starts, this.rows);
    this.ends = grownTo(this.ends, this.rows);
    this.limits = grownTo(limits, this.rows);
    this.starts[row] = 0;
  }

  /** Adds an edge behind the others of its row, in constant time on average. */
  append(row: number, slot: number, weight: number): void {
    const limits = this.makeChangeable();
    if (this.ends[row] === limits[row]) this.moveToEnd(row, limits);
    if (weight !== 1) this.weights ??= new Float64Array(this.targets.length).fill(1);
    const edge = this.ends[row]!++;
    this.targets[edge] = slot;
    if (this.weights) this.weights[edge] = weight;
    if (this.sourceIndex?.isFull) this.sourceIndex = undefined;
    this.sourceIndex?.add(slot, row);
  }

  /** Removes some edges of a row, and keeps the others in their order. */
  remove(row: number, isRemoved: (slot: number) => boolean): void {
    this.makeChangeable();
    const { targets, weights } = this;
    const end = this.ends[row]!;
    let kept = this.starts[row]!;
    for (let edge = kept; edge < end; edge++) {
      if (isRemoved(targets[edge]!)) continue;
      if (weights) weights[kept] = weights[edge]!;
      targets[kept++] = targets[edge]!;
    }
    this.ends[row] = kept;
  }

  /** The rows that may have an edge to one of these slots, with repeats. The caller must remove all such edges. */
  takeSources(slots: readonly number[]): Uint32Array {
    const found: number[] = [];
    for (const slot of slots) {
      this.sourceIndex ??= this.indexSources();
      this.sourceIndex.take(slot, found);
    }
    return Uint32Array.from(found);
  }

  /** The rows end to end, as a checkpoint holds them. */
  toAdjacency(): Adjacency {
    if (this.limits === undefined) {
      return { offsets: this.starts, targets: this.targets, weights: this.weights, directions: undefined };
    }
    const offsets = this.offsetsOf((row) => this.lengthOf(row));
    return { offsets, ...this.copyRows(offsets, offsets[this.rows]!), directions: undefined };
  }

  private lengthOf(row: number): number {
    return this.ends[row]! - this.starts[row]!;
  }

  /** Gives `ends` an array of its own, and returns the rows' limits. */
  private makeChangeable(): Uint32Array {
    if (this.limits === undefined) {
      this.limits = this.ends.slice();
      this.ends = this.ends.slice();
    }
    return this.limits;
  }

  private moveToEnd(row: number, limits: Uint32Array): void {
    const length = this.lengthOf(row);
    const room = 2 * length + 1;
    if (this.used + room > this.targets.length) this.compact(room, limits);
    this.targets.copyWithin(this.used, this.starts[row]!, this.ends[row]);
    this.weights?.copyWithin(this.used, this.starts[row]!, this.ends[row]);
    this.starts[row] = this.used;
    this.ends[row] = this.used + length;
    this.used += room;
    limits[row] = this.used;
  }

  /**
   * Copies the rows into new arrays without gaps. A row that has grown keeps its spare room, or it would move again at
   * its next edge. The free room is in proportion to the copy's cost, which makes copies rare.
   */
  private compact(neededRoom: number, limits: Uint32Array): void {
    const { starts, ends, rows } = this;
    const offsets = this.offsetsOf((row) => Math.min(limits[row]! - starts[row]!, 2 * this.lengthOf(row)));
    this.used = offsets[rows]!;
    const copy = this.copyRows(offsets, this.used + neededRoom + Math.ceil((this.used + rows) / 2));
    this.targets = copy.targets;
    this.weights = copy.weights;
    for (let row = 0; row < rows; row++) {
      ends[row] = offsets[row]! + this.lengthOf(row);
      starts[row] = offsets[row]!;
      limits[row] = offsets[row + 1]!;
    }
  }

  private offsetsOf(roomOf: (row: number) => number): Uint32Array {
    const offsets = new Uint32Array(this.rows + 1);
    for (let row = 0; row < this.rows; row++) offsets[row + 1] = offsets[row]! + roomOf(row);
    return offsets;
  }

  private copyRows(offsets: Uint32Array, capacity: number): Pick<Adjacency, "targets" | "weights"> {
    const targets = new Uint32Array(capacity);
    const weights = this.weights && new Float64Array(capacity);
    for (let row = 0; row < this.rows; row++) {
      for (let from = this.starts[row]!, to = offsets[row]!; from < this.ends[row]!; from++, to++) {
        targets[to] = this.targets[from]!;
        if (weights) weights[to] = this.weights![from]!;
      }
    }
    return { targets, weights };
  }

  private indexSources(): SourceIndex {
    const { starts, ends, targets, rows } = this;
    let count = 0;
    for (let row = 0; row < rows; row++) count += this.lengthOf(row);
    const index = new SourceIndex(count + Math.ceil((count + rows) / 4));
    for (let row = 0; row < rows; row++) {
      for (let edge = starts[row]!; edge < ends[row]!; edge++) index.add(targets[edge]!, row);
    }
    return index;
  }
}
