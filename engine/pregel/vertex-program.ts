// Pregel's model of graph computation, built on a peers job: the loop that each rank runs, and `vertexProgram`.
import { LockstepError } from "../../base/errors.js";
import type { IdList } from "../../io/input/records/partition.js";
import { sumOf } from "../graph/arrays.js";
import { CheckpointSchedule } from "../graph/checkpoint-schedule.js";
import { loadEdges, type GraphPeer, type LoadedEdges } from "../graph/edges.js";
import { buildGraph, graphSize, saveValues, type Graph } from "../graph/graph.js";
import { idCount } from "../graph/ids.js";
import { fetchIds, watchSlots } from "../graph/slots.js";
import { peers, type Peer, type PeersJob } from "../peers/definition.js";
import { checkDefinition, checkKeys } from "../runtime/check-keys.js";
import { discard } from "../values/buffers.js";
import type { VertexProgramDefinition } from "./definition.js";
import { ValueList, type PackedValues, type VertexMessages } from "./messages.js";
import { Aggregation, VertexRunner, type Aggregates, type Program, type Round } from "./vertex-runner.js";

/** A rank's state before a round. Checkpoints hold it, so its field names are a stored format. */
interface State extends Round {
  readonly graph: Graph;
  readonly slotIds: IdList;
  /** Undefined before `initial` has run. */
  readonly values: PackedValues | undefined;
}

interface VertexProgramResult {
  vertices: number;
  edges: number;
  /** How many supersteps the program saw. */
  supersteps: number;
  /** The latest totals. */
  aggregated: Aggregates;
}

/** Estimates for the checkpoint schedule: the time to compute a vertex, to send a message, and to store a value. */
const costNs = { vertex: 100, message: 30, storedNumber: 50, storedOther: 2000 };

const storingNs = (packed: PackedValues): number =>
  packed.length * (Array.isArray(packed) ? costNs.storedOther : costNs.storedNumber);

/** The arrays of these batches that can be freed, because they hold none of the program's own objects. */
const numbersIn = (mail: readonly VertexMessages[]): unknown[] =>
  mail.map(({ to, messages }) => (Array.isArray(messages) ? to : [to, messages]));

/** True if what a rank sent can be freed after use. It arrives as one buffer, which the program's own arrays share. */
const isAllNumbers = (mail: readonly VertexMessages[], partial: Map<string, unknown>): boolean =>
  !mail.some(({ messages }) => Array.isArray(messages)) &&
  [...partial.values()].every((value) => typeof value !== "object");

const superstepLimitError = ({ superstep }: GraphPeer, round: number): LockstepError =>
  new LockstepError(
    "invalid",
    `Vertices are still at work after the program's superstep ${round}, the last that --max-supersteps ${superstep + 1} allows. Raise the limit, or halt and send nothing when ctx.isLast is true.`,
  );

async function firstState(peer: GraphPeer, aggregation: Aggregation): Promise<State> {
  const graph = await buildGraph(peer);
  const { ids, firsts } = graph.vertices;
  const watched = await watchSlots(peer, graph.slots, firsts);
  const slotIds = await fetchIds(peer, watched, ids);
  discard(watched);
  const awake = new Uint32Array(idCount(ids)).map((_, vertex) => vertex);
  return { graph, slotIds, round: 0, values: undefined, awake, mail: [], aggregated: aggregation.total([]) };
}

async function runProgram(peer: GraphPeer, program: Program): Promise<VertexProgramResult> {
  const aggregation = new Aggregation(program.aggregators);
  let state = (peer.restored as State | undefined) ?? (await firstState(peer, aggregation));
  const { graph, slotIds } = state;
  const values = new ValueList(state.values);
  const runner = new VertexRunner(program, peer, graph, slotIds, values, aggregation);
  const schedule = new CheckpointSchedule(graph.vertices);
  if (state.values === undefined) await runner.initialize(state);

  for (let freeable: VertexMessages[] = []; ;) {
    const { awake, computed } = await runner.compute(state);
    discard(freeable);
    const outgoing = runner.outbox.take();
    const sent = sumOf(outgoing, ({ to }) => to.length);
    const isBusy = awake.length + sent > 0;
    // Returning takes a superstep too, so the last one that the limit allows has no room for an exchange.
    if (peer.isLast) {
      if (isBusy) throw superstepLimitError(peer, state.round);
      state = { ...state, round: state.round + 1 };
      break;
    }
    const status = {
      isBusy,
      partial: aggregation.takePartial(),
      workNs: costNs.vertex * computed + costNs.message * sent,
      storingNs: storingNs(values.packed()) + sumOf(outgoing, ({ messages }) => storingNs(messages)),
    };
    const arrival = peer.allToAll(outgoing.map((mail) => ({ mail: mail.to.length > 0 ? [mail] : [], ...status })));
    discard(numbersIn(outgoing));
    const received = await arrival;
    freeable = received.flatMap(({ mail, partial }) => (isAllNumbers(mail, partial) ? mail : []));
    const aggregated = aggregation.total(received.map(({ partial }) => partial));
    const mail = received.flatMap(({ mail }) => mail);
    state = { graph, slotIds, round: state.round + 1, values: values.packed(), awake, mail, aggregated };
    if (!received.some(({ isBusy }) => isBusy)) break;
    const total = (field: "workNs" | "storingNs"): number => sumOf(received, (part) => part[field]);
    if (schedule.isDue(total("workNs"), total("storingNs")) && !peer.isLast) await peer.checkpoint(state);
  }

  saveValues(peer, graph.vertices, (vertex) => values.get(vertex));
  return { ...graphSize(graph.vertices), supersteps: state.round, aggregated: state.aggregated };
}

const members = ["params", "edges", "initial", "compute", "combine", "aggregators"] as const;
const edgeOptions = ["directed", "bipartite", "from", "to", "weight", "allowNegative"] as const;

function checkProgram(program: Program): void {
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
  // `LoadedEdges` is not part of the public types, so the job's data is declared as unknown.
  return peers<Params, unknown>({
    params,
    load(partition, ctx) {
      const options = typeof edges === "function" ? edges(ctx.params) : edges;
      checkKeys(`vertexProgram()'s "edges"`, options, edgeOptions);
      return loadEdges(partition, ctx, options, options.directed === false ? "both" : "one");
    },
    run: (peer) => runProgram(peer as Peer<Params, LoadedEdges>, program),
  });
}
