import { BACKWARD, FORWARD, pickRows, type Adjacency } from "../../graph/adjacency.js";
import { lowerBound, pick } from "../../graph/arrays.js";
import type { Graph } from "../../graph/graph.js";

/** Rows of distinct neighbours, ascending. A neighbour's direction has both bits if edges lead both ways. */
export interface Neighbours extends Adjacency {
  readonly directions: Uint8Array;
}

/** Some of one rank's rows, for a rank that owns one of the neighbours in each. Vertices are given by number. */
export interface Fans {
  readonly hubs: Uint32Array;
  readonly rows: Neighbours;
}

const edgesBetween = (direction: number): number => (direction === (FORWARD | BACKWARD) ? 2 : 1);

/** The neighbours that `keeps` accepts. */
function filtered(all: Neighbours, keeps: (vertex: number, edge: number) => boolean): Neighbours {
  const offsets = new Uint32Array(all.offsets.length);
  const kept = new Uint32Array(all.targets.length);
  let count = 0;
  for (let vertex = 0; vertex + 1 < offsets.length; vertex++) {
    for (let edge = all.offsets[vertex]!; edge < all.offsets[vertex + 1]!; edge++)
      if (keeps(vertex, edge)) kept[count++] = edge;
    offsets[vertex + 1] = count;
  }
  const edges = kept.subarray(0, count);
  return { offsets, targets: pick(all.targets, edges), weights: undefined, directions: pick(all.directions, edges) };
}

/** Drops self-loops and repeats. It reorders the graph's targets. `first` is this rank's first number. */
export function neighboursOf({ offsets, targets, directions, slots }: Graph, first: number): Neighbours {
  const merged = new Uint8Array(targets.length);
  const bySlot = new Uint8Array(slots.numbers.length);
  for (let vertex = 0; vertex + 1 < offsets.length; vertex++) {
    const [start, end] = [offsets[vertex]!, offsets[vertex + 1]!];
    for (let edge = start; edge < end; edge++) bySlot[targets[edge]!]! |= directions?.[edge] ?? FORWARD | BACKWARD;
    if (end - start > 1) targets.subarray(start, end).sort();
    for (let edge = start; edge < end; edge++) {
      merged[edge] = bySlot[targets[edge]!]!;
      bySlot[targets[edge]!] = 0;
    }
  }
  const all = { offsets, targets, weights: undefined, directions: merged };
  return filtered(all, (vertex, edge) => merged[edge] !== 0 && slots.numbers[targets[edge]!] !== first + vertex);
}

/**
 * Keeps each pair of neighbours only at the one with fewer neighbours. No row is then longer than the square root of twice
 * the edges, and each triangle is found once.
 */
export function upward(all: Neighbours, numbers: Uint32Array, degreeBySlot: Uint32Array, first: number): Neighbours {
  return filtered(all, (vertex, edge) => {
    const slot = all.targets[edge]!;
    const lead = degreeBySlot[slot]! - (all.offsets[vertex + 1]! - all.offsets[vertex]!);
    return lead > 0 || (lead === 0 && numbers[slot]! > first + vertex);
  });
}

/** Each rank's fans from the vertex `from` on, until about `budget` neighbours are in them, and the vertex to go on from. */
export function fansFrom(
  up: Neighbours,
  { numbers, starts }: Graph["slots"],
  first: number,
  from: number,
  budget: number,
): { fans: Fans[]; next: number } {
  const { offsets, targets } = up;
  const hubs = Array.from({ length: starts.length - 1 }, (): number[] => []);
  let next = from;
  for (let left = budget; left > 0 && next + 1 < offsets.length; next++) {
    const [start, end] = [offsets[next]!, offsets[next + 1]!];
    for (let edge = start, owner = -1; end - start > 1 && edge < end; edge++) {
      if (targets[edge]! < starts[owner + 1]!) continue;
      owner = lowerBound(starts, targets[edge]! + 1) - 1;
      hubs[owner]!.push(next);
      left -= end - start;
    }
  }
  const fans = hubs.map((list) => {
    const vertices = Uint32Array.from(list);
    const rows = pickRows(up, vertices) as Neighbours;
    return { hubs: vertices.map((vertex) => first + vertex), rows: { ...rows, targets: pick(numbers, rows.targets) } };
  });
  return { fans, next };
}

/** For each vertex, the edges found so far between its neighbours. A vertex's count may lie partly in both. */
export interface Credits {
  readonly bySlot: Float64Array;
  readonly byVertex: Float64Array;
}

/**
 * Finds the triangles of a fan's hub, one of this rank's vertices in the fan, and another vertex in it. Each corner is
 * credited with the edges between the other two. `marks` has a zero for each slot. Returns the steps taken.
 */
export function closeTriangles(
  { hubs, rows }: Fans,
  { offsets, targets, directions }: Neighbours,
  numbers: Uint32Array,
  first: number,
  marks: Uint8Array,
  { bySlot, byVertex }: Credits,
): number {
  let steps = 0;
  hubs.forEach((hub, row) => {
    const [start, end] = [rows.offsets[row]!, rows.offsets[row + 1]!];
    const hubSlot = lowerBound(numbers, hub);
    const marked: number[] = [];
    for (let at = start, slot = 0; at < end; at++) {
      slot = lowerBound(numbers, rows.targets[at]!, slot);
      if (numbers[slot] !== rows.targets[at]) continue;
      marks[slot] = edgesBetween(rows.directions[at]!);
      marked.push(slot);
    }
    for (let at = start; at < end; at++) {
      const vertex = rows.targets[at]! - first;
      if (vertex < 0 || vertex >= byVertex.length) continue;
      steps += offsets[vertex + 1]! - offsets[vertex]!;
      for (let edge = offsets[vertex]!; edge < offsets[vertex + 1]!; edge++) {
        const third = targets[edge]!;
        if (marks[third] === 0) continue;
        bySlot[hubSlot]! += edgesBetween(directions[edge]!);
        bySlot[third]! += edgesBetween(rows.directions[at]!);
        byVertex[vertex]! += marks[third]!;
      }
    }
    for (const slot of marked) marks[slot] = 0;
  });
  return steps;
}
