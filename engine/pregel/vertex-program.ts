// Pregel's model of graph computation, built on a peers job: the loop that each rank runs, and `vertexProgram`.
import { concat } from "../../base/concat.js";
import { LockstepError } from "../../base/errors.js";
import { addingHowToSet } from "../../io/input/edges/option-error.js";
import type { IdList } from "../../io/input/records/partition.js";
import { ascendingDistinct, sumOf } from "../graph/arrays.js";
import { CheckpointSchedule } from "../graph/checkpoint-schedule.js";
import { checkpointGraph, restoredGraph } from "../graph/checkpoints.js";
import { loadEdges, type GraphPeer, type LoadedEdges } from "../graph/edges.js";
import { buildGraph, saveValues } from "../graph/graph.js";
import { IdTable } from "../graph/id-table.js";
import { idCount, pickIds } from "../graph/ids.js";
import { fetchIds, watchSlots } from "../graph/slots.js";
import { isEndingEarly, withSupport } from "../interceptors/support.js";
import { peers, type Peer, type PeersJob } from "../peers/definition.js";
import { sparseAllToAll } from "../peers/internals.js";
import { checkDefinition, checkKeys } from "../runtime/check-keys.js";
import { discard } from "../values/buffers.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { ChangeLog, type ChangeBatch } from "./change-log.js";
import type { EdgeOptions, VertexProgramDefinition } from "./definition.js";
import { edgeOptionNames, howToSetEdges, unappliedParamsWarning } from "./edge-options.js";
import { LocalGraph, type Size, type StoredGraph } from "./local-graph.js";
import { mailIn, type MailColumns, type MailExtras } from "./messages.js";
import { ValueList, type PackedValues } from "./value-list.js";
import { Aggregation, VertexRunner, type Aggregates, type Program, type Round } from "./vertex-runner.js";

/** A rank's state before a round. Checkpoints hold it, so its field names are a stored format. */
interface State extends Round, StoredGraph {
  readonly values: PackedValues;
}

interface VertexProgramResult {
  vertices: number;
  edges: number;
  /** How many supersteps the program saw. */
  supersteps: number;
  /** The latest totals. */
  aggregated: Aggregates;
}

/** Estimates for the checkpoint schedule: the time for a vertex, a message and a change, and to store a value. */
const costNs = { vertex: 100, message: 30, change: 300, storedNumber: 50, storedOther: 2000 };

const storingNs = (packed: PackedValues): number =>
  packed.length * (Array.isArray(packed) ? costNs.storedOther : costNs.storedNumber);

/** What a rank tells all others after a round. */
interface Status {
  readonly isBusy: boolean;
  readonly aggregates: Map<string, unknown>;
  readonly workNs: number;
  readonly storingNs: number;
  /** Present if the rank has asked for any change to the graph. */
  readonly removedVertices?: IdList;
}

/** The statuses of all ranks, in one. */
interface Totals extends Pick<Status, "isBusy" | "workNs" | "storingNs"> {
  /** Encoded, so that each rank gets a copy of its own for the program. */
  readonly aggregated: Uint8Array;
  /** Present if any rank has asked for any change to the graph. */
  readonly removedVertices?: IdTable;
}

function totalsOf(all: readonly Status[], aggregation: Aggregation): Totals {
  const removals = all.flatMap(({ removedVertices }) => removedVertices ?? []);
  return {
    isBusy: all.some(({ isBusy }) => isBusy),
    workNs: sumOf(all, (status) => status.workNs),
    storingNs: sumOf(all, (status) => status.storingNs),
    aggregated: encodeValue(aggregation.total(all.map(({ aggregates }) => aggregates)), "aggregated"),
    removedVertices: removals.length > 0 ? IdTable.of(removals) : undefined,
  };
}

/** What one rank has for another beside the columns. */
type Extras = MailExtras & { readonly changes?: ChangeBatch };

/** The arrays of the columns, which hold none of the program's own objects and so can be freed. */
const arraysOf = ({ to, numbers }: MailColumns): unknown[] => [to.values, numbers.values];

const superstepLimitError = ({ superstep }: GraphPeer, round: number): LockstepError =>
  new LockstepError(
    "invalid",
    `Vertices are still at work after the program's superstep ${round}, the last that --max-supersteps ${superstep + 1} allows. Raise the limit, or halt, and send and change nothing, when ctx.isLast is true.`,
  );

const changeLimitError = ({ superstep }: GraphPeer, round: number): LockstepError =>
  new LockstepError(
    "invalid",
    `The program's superstep ${round} changed the graph, and --max-supersteps ${superstep + 1} leaves no superstep to apply that. Raise the limit.`,
  );

const indicesUpTo = (count: number): Uint32Array => new Uint32Array(count).map((_, index) => index);

async function firstState(peer: GraphPeer, aggregation: Aggregation): Promise<State> {
  const graph = await buildGraph(peer);
  const { ids, firsts } = graph.vertices;
  const watched = await watchSlots(peer, graph.slots, firsts);
  const slotIds = await fetchIds(peer, watched, ids);
  discard(watched);
  const awake = indicesUpTo(idCount(ids));
  const values = new Float64Array(awake.length);
  return { graph, slotIds, values, round: 0, awake, uninitialized: awake, mail: [], aggregated: aggregation.total([]) };
}

/** The parts of a state that go from round to round in their own forms. The state itself is not kept alive. */
function unpack(state: State): { graph: LocalGraph; values: ValueList; round: Round } {
  const { round, awake, uninitialized, mail, aggregated } = state;
  return {
    graph: new LocalGraph(state),
    values: new ValueList(state.values),
    round: { round, awake, uninitialized, mail, aggregated },
  };
}

/**
 * Applies the changes that were asked for before `round`. Only an owner knows which of them had any effect, so the
 * ranks take one superstep to learn the graph's new size, and whether any vertex is left with work.
 */
async function changeGraph(
  peer: GraphPeer,
  graph: LocalGraph,
  values: ValueList,
  batches: readonly ChangeBatch[],
  removed: IdTable,
  round: Round,
): Promise<{ round: Round; isBusy: boolean }> {
  if (peer.isLast && !isEndingEarly(peer)) throw changeLimitError(peer, round.round - 1);
  const { growth, added, uninitialized } = graph.apply(batches, removed, values);
  const inOrder = (vertices: Uint32Array): Uint32Array => ascendingDistinct(vertices, graph.ids.count);
  const awake = inOrder(concat([graph.withoutRemoved(round.awake), Uint32Array.from(added)]));
  const { summary } = await sparseAllToAll(peer, {
    note: { ...growth, isBusy: awake.length + round.mail.length > 0 },
    summarize(all) {
      const total = (field: keyof Size): number => sumOf(all, (each) => each[field]);
      const size = { vertices: total("vertices"), edges: total("edges"), storedEdges: total("storedEdges") };
      return { size, isBusy: all.some(({ isBusy }) => isBusy) };
    },
  });
  graph.grow(summary.size);
  return {
    round: { ...round, awake, uninitialized: graph.sortById(inOrder(Uint32Array.from(uninitialized))) },
    isBusy: summary.isBusy,
  };
}

function saveGraph(peer: GraphPeer, graph: LocalGraph, values: ValueList): void {
  if (graph.isRemoved === undefined) return saveValues(peer, graph.vertices, (vertex) => values.get(vertex));
  const left = graph.sortById(graph.withoutRemoved(indicesUpTo(graph.ids.count)));
  saveValues(peer, { ...graph.vertices, ids: pickIds(graph.ids.list, left) }, (at) => values.get(left[at]!));
}

async function runProgram(peer: GraphPeer, program: Program, allowsNegative: boolean): Promise<VertexProgramResult> {
  const aggregation = new Aggregation(program.aggregators);
  const start = unpack(restoredGraph<State>(peer) ?? (await firstState(peer, aggregation)));
  const { graph, values } = start;
  let { round } = start;
  const runner = new VertexRunner(program, peer, graph, values, aggregation);
  const schedule = new CheckpointSchedule(graph.vertices);
  let changes = new ChangeLog(graph.vertices, allowsNegative);
  const summarize = (all: Status[]): Totals => totalsOf(all, aggregation);

  for (let freeable: unknown[] = []; ;) {
    if (round.uninitialized !== undefined) await runner.initialize(round, round.uninitialized);
    const { awake, computed } = await runner.compute(round, changes);
    discard(freeable);
    const outgoing = runner.outbox.take();
    const sent = outgoing.columns.to.values.length;
    const isBusy = awake.length + sent + changes.calls > 0;
    // Returning takes a superstep too, so the last one that the limit allows has no room for an exchange.
    if (peer.isLast) {
      if (isBusy && !isEndingEarly(peer)) throw superstepLimitError(peer, round.round);
      round = { ...round, round: round.round + 1 };
      break;
    }
    const asked = changes.calls > 0 ? changes.take() : undefined;
    const status: Status = {
      isBusy,
      aggregates: aggregation.takePartial(),
      workNs: costNs.vertex * computed + costNs.message * sent + costNs.change * changes.calls,
      storingNs:
        storingNs(values.packed()) +
        sent * (outgoing.columns.numbers.values.length > 0 ? costNs.storedNumber : costNs.storedOther),
      removedVertices: asked?.removedVertices,
    };
    if (asked) changes = new ChangeLog(graph.vertices, allowsNegative);
    const extras: Map<number, Extras> = outgoing.extras;
    asked?.batches.forEach((batch, rank) => extras.set(rank, { ...extras.get(rank), changes: batch }));
    const arrival = sparseAllToAll(peer, { columns: outgoing.columns, messages: extras, note: status, summarize });
    discard(arraysOf(outgoing.columns));
    const { columns, messages, summary: totals } = await arrival;
    freeable = arraysOf(columns);
    const mail = mailIn(columns, new Map(messages.map(({ from, value }) => [from, value])));
    round = { round: round.round + 1, awake, mail, aggregated: decodeValue(totals.aggregated) as Aggregates };
    if (!totals.isBusy) break;

    if (totals.removedVertices) {
      const batches = messages.flatMap(({ value }) => value.changes ?? []);
      const changed = await changeGraph(peer, graph, values, batches, totals.removedVertices, round);
      round = changed.round;
      if (!changed.isBusy) break;
    }
    const addedEdgesNs = costNs.storedNumber * (graph.size.storedEdges - graph.vertices.storedEdgeCount);
    if (schedule.isDue(totals.workNs, totals.storingNs + addedEdgesNs) && !peer.isLast) {
      const state: State = { ...graph.toStored(), ...round, values: values.packed() };
      await checkpointGraph(peer, state);
    }
  }

  saveGraph(peer, graph, values);
  const { vertices, edges } = graph.size;
  return { vertices, edges, supersteps: round.round, aggregated: round.aggregated };
}

const members = ["params", "edges", "initial", "compute", "combine", "aggregators"] as const;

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
  const optionsFor = (given: Params): EdgeOptions => (typeof edges === "function" ? edges(given) : edges);
  // `LoadedEdges` is not part of the public types, so the job's data is declared as unknown.
  const job = peers<Params, unknown>({
    params,
    load(partition, ctx) {
      const options = optionsFor(ctx.params);
      checkKeys(`vertexProgram()'s "edges"`, options, edgeOptionNames);
      if (params === undefined && partition.index === 0) {
        const warning = unappliedParamsWarning(ctx.params, optionsFor);
        if (warning) ctx.log.warn(warning);
      }
      const storage = options.directed === false ? "both" : "one";
      return loadEdges(partition, ctx, options, storage).catch(addingHowToSet(howToSetEdges));
    },
    run: (peer) =>
      runProgram(peer as Peer<Params, LoadedEdges>, program, optionsFor(peer.params).allowNegative ?? true),
  });
  return withSupport(job, { earlyEnd: "by-job" });
}
