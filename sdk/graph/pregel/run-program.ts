import { LockstepError } from "../../errors.js";
import type { IdList } from "../../input/partition.js";
import { failThrough } from "../../peers/fail-job.js";
import { toJson } from "../../values/json.js";
import { sumOf } from "../arrays.js";
import { CheckpointSchedule } from "../checkpoint-schedule.js";
import { discard } from "../discard.js";
import { buildGraph, sizeOf, vertexCount, type Graph, type GraphPeer } from "../graph.js";
import { idCount } from "../ids.js";
import { saveValues } from "../save-values.js";
import { fetchIds, watch } from "../slots.js";
import { Aggregation, type Aggregates } from "./aggregation.js";
import { Column, type Cells } from "./column.js";
import type { Mail } from "./outbox.js";
import { Rounds, type ContextMaker, type Program } from "./rounds.js";

/** Where a rank stands before a round. */
interface State {
  readonly graph: Graph;
  readonly slotIds: IdList;
  readonly round: number;
  /** Undefined before `initial` has run. */
  readonly values: Cells | undefined;
  readonly awake: Uint32Array;
  readonly mail: readonly Mail[];
  readonly aggregated: Aggregates;
}

export interface VertexProgramResult {
  vertices: number;
  edges: number;
  /** How many the program saw. */
  supersteps: number;
  /** The latest totals. */
  aggregated: Aggregates;
}

/** For the checkpoint schedule: the time to compute a vertex or to carry a message, and to store either. */
const costNs = { vertex: 100, message: 30, storedNumber: 50, storedOther: 2000 };

const storingNs = (cells: Cells): number =>
  cells.length * (Array.isArray(cells) ? costNs.storedOther : costNs.storedNumber);

/** Plain text where that fits on a line, and otherwise JSON. */
function textOf(value: unknown): string {
  if (typeof value === "number" || typeof value === "bigint") return String(value);
  return typeof value === "string" && !/^"|[\t\r\n]/.test(value) ? value : toJson(value, "vertex.value");
}

/** The arrays that hold none of the program's own objects. */
const numbersIn = (mail: readonly Mail[]): unknown[] =>
  mail.map(({ to, messages }) => (Array.isArray(messages) ? to : [to, messages]));

/** A parcel arrives as one buffer, which any typed array that the program put in it shares. */
const isAllNumbers = (mail: readonly Mail[], partial: Map<string, unknown>): boolean =>
  !mail.some(({ messages }) => Array.isArray(messages)) &&
  [...partial.values()].every((value) => typeof value !== "object");

const pastLimit = ({ superstep }: GraphPeer, round: number): LockstepError =>
  new LockstepError(
    "invalid",
    `Vertices are still at work after the program's superstep ${round}, the last that --max-supersteps ${superstep + 1} allows. Raise the limit, or halt and send nothing when ctx.isLast is true.`,
  );

async function firstState(peer: GraphPeer, aggregation: Aggregation): Promise<State> {
  const graph = await buildGraph(peer);
  const { ids, firsts } = graph.vertices;
  const watched = await watch(peer, graph.slots, firsts);
  const slotIds = await fetchIds(peer, watched, ids);
  discard(watched);
  const awake = new Uint32Array(idCount(ids)).map((_, vertex) => vertex);
  return { graph, slotIds, round: 0, values: undefined, awake, mail: [], aggregated: aggregation.total([]) };
}

function contextOf(peer: GraphPeer, { graph, round, aggregated }: State, aggregation: Aggregation): ContextMaker {
  const { jobId, isLast, params, partitions, log } = peer;
  const vertices = vertexCount(graph.vertices);
  return (onUse) => ({
    jobId,
    superstep: round,
    isLast,
    params,
    partitions,
    log,
    vertices,
    aggregated,
    aggregate(name, value) {
      onUse("ctx.aggregate() was called");
      aggregation.add(name, value);
    },
    random() {
      onUse("ctx.random() was called");
      return peer.random();
    },
    file(name) {
      onUse("ctx.file() was called");
      return peer.file(name);
    },
    count(name, n) {
      onUse("ctx.count() was called");
      peer.count(name, n);
    },
    metric(name, value) {
      onUse("ctx.metric() was called");
      peer.metric(name, value);
    },
    write(record) {
      onUse("ctx.write() was called");
      peer.write(record);
    },
    save(name, bytes) {
      onUse("ctx.save() was called");
      peer.save(name, bytes);
    },
  });
}

export async function runProgram(peer: GraphPeer, program: Program): Promise<VertexProgramResult> {
  const aggregation = new Aggregation(program.aggregators);
  let state = (peer.restored as State | undefined) ?? (await firstState(peer, aggregation));
  const { graph, slotIds } = state;
  const values = new Column(state.values);
  const rounds = new Rounds(program, graph, slotIds, values, (thrown) => failThrough(peer, thrown));
  const schedule = new CheckpointSchedule(graph.vertices);
  if (state.values === undefined) await rounds.initialize(contextOf(peer, state, aggregation));

  for (let spent: Mail[] = []; ;) {
    const { awake, computed } = await rounds.compute(state.awake, state.mail, contextOf(peer, state, aggregation));
    discard(spent);
    const outgoing = rounds.outbox.take();
    const sent = sumOf(outgoing, ({ to }) => to.length);
    const isBusy = awake.length + sent > 0;
    // Returning takes a superstep too, so the last one that the limit allows has no room for an exchange.
    if (peer.isLast) {
      if (isBusy) throw pastLimit(peer, state.round);
      state = { ...state, round: state.round + 1 };
      break;
    }
    const status = {
      isBusy,
      partial: aggregation.takePartial(),
      workNs: costNs.vertex * computed + costNs.message * sent,
      storingNs: storingNs(values.cells()) + sumOf(outgoing, ({ messages }) => storingNs(messages)),
    };
    const arrival = peer.allToAll(outgoing.map((mail) => ({ mail: mail.to.length > 0 ? [mail] : [], ...status })));
    discard(numbersIn(outgoing));
    const parcels = await arrival;
    spent = parcels.flatMap(({ mail, partial }) => (isAllNumbers(mail, partial) ? mail : []));
    const aggregated = aggregation.total(parcels.map(({ partial }) => partial));
    const mail = parcels.flatMap((parcel) => parcel.mail);
    state = { graph, slotIds, round: state.round + 1, values: values.cells(), awake, mail, aggregated };
    if (!parcels.some(({ isBusy }) => isBusy)) break;
    const total = (field: "workNs" | "storingNs"): number => sumOf(parcels, (parcel) => parcel[field]);
    if (schedule.isDue(total("workNs"), total("storingNs")) && !peer.isLast) await peer.checkpoint(state);
  }

  saveValues(peer, graph.vertices.ids, (vertex) => textOf(values.get(vertex)));
  return { ...sizeOf(graph.vertices), supersteps: state.round, aggregated: state.aggregated };
}
