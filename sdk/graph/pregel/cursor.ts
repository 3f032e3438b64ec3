import type { IdList } from "../../input/partition.js";
import type { Graph } from "../graph.js";
import { idValue, type VertexId } from "../ids.js";
import type { Edge, Edges, Vertex } from "../vertex.js";
import type { Outbox } from "./outbox.js";

class EdgeCursor implements Edges {
  first = 0;
  length = 0;
  /** The edge last handed out, so that sending to its target needs no search. */
  lastEdge = 0;
  lastTarget: VertexId | undefined;

  constructor(
    private readonly graph: Graph,
    private readonly slotIds: IdList,
  ) {}

  at(index: number): Edge | undefined {
    const offset = Math.trunc(index) + (index <= -1 ? this.length : 0);
    return offset >= 0 && offset < this.length ? this.edge(this.first + offset) : undefined;
  }

  [Symbol.iterator](): Iterator<Edge> {
    let edge = this.first;
    const end = edge + this.length;
    return { next: () => (edge < end ? { done: false, value: this.edge(edge++) } : { done: true, value: undefined }) };
  }

  private edge(edge: number): Edge {
    const { targets, weights, vertices } = this.graph;
    const target = idValue(this.slotIds, targets[edge]!, vertices.isNumeric);
    this.lastEdge = edge;
    this.lastTarget = target;
    return { target, weight: weights === undefined ? 1 : weights[edge]! };
  }
}

/**
 * The one object that stands for each of a rank's vertices in turn, until it is closed. Its methods are bound, so a job
 * may destructure it.
 */
export class VertexCursor implements Vertex {
  readonly edges: EdgeCursor;
  isHalted = false;
  #value: unknown;
  #vertex = 0;
  /** Set once the cursor is closed. */
  #onLateUse: ((deed: string) => void) | undefined;
  readonly #graph: Graph;
  readonly #outbox: Outbox;

  constructor(graph: Graph, slotIds: IdList, outbox: Outbox) {
    this.#graph = graph;
    this.#outbox = outbox;
    this.edges = new EdgeCursor(graph, slotIds);
  }

  get id(): VertexId {
    this.#onLateUse?.("vertex.id was read");
    const { ids, isNumeric } = this.#graph.vertices;
    return idValue(ids, this.#vertex, isNumeric);
  }

  get value(): unknown {
    this.#onLateUse?.("vertex.value was read");
    return this.#value;
  }

  set value(value: unknown) {
    this.#onLateUse?.("vertex.value was set");
    this.#value = value;
  }

  moveTo(vertex: number, value: unknown): void {
    const { offsets } = this.#graph;
    this.#vertex = vertex;
    this.#value = value;
    this.isHalted = false;
    this.edges.first = offsets[vertex]!;
    this.edges.length = offsets[vertex + 1]! - offsets[vertex]!;
  }

  /** From now on, each use of the vertex is told to `onLateUse`. */
  close(onLateUse: (deed: string) => void): void {
    this.#onLateUse = onLateUse;
  }

  readonly send = (to: VertexId | undefined, message: unknown): void => {
    if (this.#onLateUse) return this.#onLateUse("vertex.send() was called");
    const { lastEdge, lastTarget } = this.edges;
    if (to === lastTarget && to !== undefined) this.#outbox.sendAlong(lastEdge, lastEdge + 1, message);
    else this.#outbox.sendTo(to, message);
  };

  readonly sendToNeighbors = (message: unknown): void => {
    if (this.#onLateUse) return this.#onLateUse("vertex.sendToNeighbors() was called");
    const { first, length } = this.edges;
    this.#outbox.sendAlong(first, first + length, message);
  };

  readonly halt = (): void => {
    this.#onLateUse?.("vertex.halt() was called");
    this.isHalted = true;
  };
}
