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

/** The edges that leave a vertex, in input order. Each is made when it is asked for. */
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
  /** To any vertex of the graph, which gets it in the next superstep. Neither side may change a sent message. */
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
  /** How many vertices the graph has. */
  readonly vertices: number;
  /** The aggregators' totals from the superstep before. */
  readonly aggregated: Readonly<Aggregates>;
  aggregate<Name extends keyof Aggregates>(name: Name, value: Aggregates[Name]): void;
}

export type EdgeOptions = EdgeColumns;

export interface VertexProgramDefinition<Params, Value, Message, Aggregates> {
  /** A Standard Schema, such as zod's, that checks the parameters before the job starts. */
  params?: StandardSchemaV1<unknown, Params>;
  /** How to read the edge list. */
  edges?: EdgeOptions | ((params: Params) => EdgeOptions);
  /** Gives a vertex's value, before superstep 0. */
  initial: (
    vertex: Pick<Vertex, "id" | "edges">,
    ctx: VertexContext<Params, NoInfer<Aggregates>>,
  ) => Value | Promise<Value>;
  /** Runs for each vertex that has not halted or has messages. These are ordered by sender, then by sending order. */
  compute: (
    vertex: Vertex<Value, Message>,
    messages: Message[],
    ctx: VertexContext<Params, NoInfer<Aggregates>>,
  ) => void | Promise<void>;
  /** Joins two messages to one vertex, `a` being the earlier. It must be associative, and must change neither. */
  combine?: (a: Message, b: Message) => Message;
  aggregators?: { [Name in keyof Aggregates]: Aggregator<Aggregates[Name]> };
}
