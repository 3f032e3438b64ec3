import type { StandardSchemaV1 } from "@standard-schema/spec";
import { checkKeys } from "../check-keys.js";
import { checkDefinition } from "../engine/check-definition.js";
import type { EdgeColumns } from "../input/partition.js";
import { peers, type PeersJob } from "../peers/definition.js";
import type { Peer } from "../peers/peer.js";
import type { Program } from "./pregel/rounds.js";
import { runProgram } from "./pregel/run-program.js";
import { loadShare, type Share } from "./share.js";
import type { Aggregator, Vertex, VertexContext } from "./vertex.js";

export interface EdgeOptions extends EdgeColumns {
  /**
   * With `false`, each edge also leads back.
   * @default true
   */
  readonly directed?: boolean;
}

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

const members = ["params", "edges", "initial", "compute", "combine", "aggregators"] as const;
const edgeOptions = ["directed", "from", "to", "weight", "allowNegative"] as const;

function checkProgram(program: Program & { params?: unknown; edges?: unknown }): void {
  checkKeys("vertexProgram()", program, members);
  const { initial, compute, combine, aggregators = {} } = program;
  const functions: Record<string, unknown> = { initial, compute, ...(combine === undefined ? {} : { combine }) };
  for (const [name, aggregator] of Object.entries(aggregators)) {
    functions[`aggregators.${name}.combine`] = Reflect.get(Object(aggregator) as object, "combine");
  }
  checkDefinition("vertexProgram", { params: program.params, ...functions }, Object.keys(functions));
}

/** Declares a job in which each vertex of a graph computes on its messages, until all have halted and none has mail. */
export function vertexProgram<
  Params = Record<string, unknown>,
  Value = unknown,
  Message = Value,
  Aggregates = Record<never, never>,
>(definition: VertexProgramDefinition<Params, Value, Message, Aggregates>): PeersJob<Params> {
  const program = definition as unknown as Program;
  checkProgram(program);
  const { params, edges = {} } = definition;
  // How a partition holds its share of the graph is no part of the public types.
  return peers<Params, unknown>({
    params,
    load(partition, ctx) {
      const options = typeof edges === "function" ? edges(ctx.params) : edges;
      checkKeys(`vertexProgram()'s "edges"`, options, edgeOptions);
      return loadShare(partition, ctx, options, options.directed === false ? "both" : "one");
    },
    run: (peer) => runProgram(peer as Peer<Params, Share>, program),
  });
}
