// The public types of a vertex program, and of what its functions receive.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { EdgeColumns } from "../../io/input/records/partition.js";
import type { VertexId } from "../graph/ids.js";
import type { Context } from "../runtime/context.js";

export interface Edge {
  readonly target: VertexId;
  /** 1 where the input has no weights. */
  readonly weight: number;
}

/** The edges that leave a vertex, in input order and then as added. Each is made when it is asked for. */
export interface Edges extends Iterable<Edge> {
  readonly length: number;
  /** As an array's `at`. */
  at(index: number): Edge | undefined;
}

/** A vertex and its `edges` are valid until the function that got them returns. */
export interface Vertex<Value = unknown, Message = unknown> {
  readonly id: VertexId;
  value: Value;
  readonly edges: Edges;
  /**
   * To any vertex of the graph, which gets it in the next superstep unless it has been removed. Neither side may change
   * a sent message.
   */
  send(to: VertexId, message: Message): void;
  /** Once along each of `edges`. */
  sendToNeighbors(message: Message): void;
  /** Skips this vertex from now on, until a message wakes it. */
  halt(): void;
}

export interface Aggregator<Value> {
  /** Each superstep's total starts from this. */
  readonly initial: Value;
  /** It must be associative, and must change neither argument. */
  combine(a: Value, b: Value): Value;
}

export interface VertexContext<Params = Record<string, unknown>, Aggregates = unknown> extends Context<Params> {
  /** The program's own round, numbered from 0. It leaves out the supersteps that build and checkpoint the graph. */
  readonly superstep: number;
  /** How many vertices the graph has in this superstep. */
  readonly vertices: number;
  /** The aggregators' totals from the superstep before. */
  readonly aggregated: Readonly<Aggregates>;
  aggregate<Name extends keyof Aggregates>(name: Name, value: Aggregates[Name]): void;
}

/**
 * What `compute` gets. Its changes to the graph take effect at the end of the superstep, in this order: edges are
 * removed, vertices are removed, vertices are added, and edges are added. In an undirected graph, a change to an edge
 * applies to both of its directions.
 */
export interface ComputeContext<
  Params = Record<string, unknown>,
  Aggregates = unknown,
  Value = unknown,
> extends VertexContext<Params, Aggregates> {
  /** Removes every edge from `from` to `to`, if there is any. */
  removeEdges(from: VertexId, to: VertexId): void;
  /** Removes a vertex, if it exists, with its value and all edges from and to it. */
  removeVertex(id: VertexId): void;
  /** Adds a vertex, unless it exists. It starts awake, with a copy of `value` or else with what `initial` gives. */
  addVertex(id: VertexId, value?: Value): void;
  /** Adds an edge, also beside one with the same ends, and adds each end that is missing. The default weight is 1. */
  addEdge(from: VertexId, to: VertexId, weight?: number): void;
}

export type EdgeOptions = EdgeColumns;

export interface VertexProgramDefinition<Params, Value, Message, Aggregates> {
  /** A Standard Schema, such as zod's, that checks the parameters before the job starts. */
  params?: StandardSchemaV1<unknown, Params>;
  /** How to read the edge list. */
  edges?: EdgeOptions | ((params: Params) => EdgeOptions);
  /** Gives a vertex's value, before superstep 0 or before the first superstep of an added vertex. */
  initial: (
    vertex: Pick<Vertex, "id" | "edges">,
    ctx: VertexContext<Params, NoInfer<Aggregates>>,
  ) => Value | Promise<Value>;
  /** Runs for each vertex that has not halted or has messages. These are ordered by sender, then by sending order. */
  compute: (
    vertex: Vertex<Value, Message>,
    messages: Message[],
    ctx: ComputeContext<Params, NoInfer<Aggregates>, NoInfer<Value>>,
  ) => void | Promise<void>;
  /** Joins two messages to one vertex, `a` being the earlier. It must be associative, and must change neither. */
  combine?: (a: Message, b: Message) => Message;
  aggregators?: { [Name in keyof Aggregates]: Aggregator<Aggregates[Name]> };
}
