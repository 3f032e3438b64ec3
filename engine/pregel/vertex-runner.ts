// Calls a vertex program's own functions for the vertices of one rank.
import { inspect } from "node:util";
import { concat } from "../../base/concat.js";
import { LockstepError } from "../../base/errors.js";
import type { IdList } from "../../io/input/records/partition.js";
import { ascendingDistinct } from "../graph/arrays.js";
import type { GraphPeer } from "../graph/edges.js";
import { idValue, type VertexId } from "../graph/ids.js";
import { failJobOf } from "../peers/internals.js";
import { lateUseError } from "../runtime/job-failure.js";
import type { ChangeLog } from "./change-log.js";
import type { Aggregator, ComputeContext, Edge, Edges, Vertex, VertexProgramDefinition } from "./definition.js";
import type { LocalGraph } from "./local-graph.js";
import { Inbox, Outbox, type VertexMessages } from "./messages.js";
import type { ValueList } from "./value-list.js";

export type Aggregates = Readonly<Record<string, unknown>>;

/** A vertex program with its own types erased. */
export type Program = VertexProgramDefinition<unknown, unknown, unknown, Aggregates>;

/** Folds what one rank's vertices aggregate, and then all ranks' folds in rank order. */
export class Aggregation {
  private readonly aggregators: Map<string, Aggregator<unknown>>;
  private partial = new Map<string, unknown>();

  constructor(aggregators: Program["aggregators"] = {}) {
    this.aggregators = new Map(Object.entries(aggregators));
  }

  add(name: string, value: unknown): void {
    const { aggregators, partial } = this;
    const aggregator = aggregators.get(name);
    if (aggregator === undefined) {
      const known =
        aggregators.size > 0 ? `There are: ${[...aggregators.keys()].join(", ")}` : 'Add it to "aggregators"';
      throw new LockstepError("invalid", `There is no aggregator "${name}". ${known}.`);
    }
    partial.set(name, partial.has(name) ? aggregator.combine(partial.get(name), value) : value);
  }

  takePartial(): Map<string, unknown> {
    const { partial } = this;
    this.partial = new Map();
    return partial;
  }

  total(partials: readonly Map<string, unknown>[]): Aggregates {
    return Object.fromEntries(
      [...this.aggregators].map(([name, aggregator]) => [
        name,
        partials.reduce(
          (total, partial) => (partial.has(name) ? aggregator.combine(total, partial.get(name)) : total),
          structuredClone(aggregator.initial),
        ),
      ]),
    );
  }
}

class EdgeCursor implements Edges {
  first = 0;
  length = 0;
  /** The edge last handed out, so that sending to its target needs no search. */
  lastEdge = 0;
  lastTarget: VertexId | undefined;

  // A cursor lasts for one round at most, and the graph replaces these arrays only between rounds.
  private readonly targets: Uint32Array;
  private readonly weights: Float64Array | undefined;
  private readonly slotIds: IdList;
  private readonly isNumeric: boolean;

  constructor({ edges, slotIds, vertices }: LocalGraph) {
    this.targets = edges.targets;
    this.weights = edges.weights;
    this.slotIds = slotIds.list;
    this.isNumeric = vertices.isNumeric;
  }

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
    const { targets, weights } = this;
    const target = idValue(this.slotIds, targets[edge]!, this.isNumeric);
    this.lastEdge = edge;
    this.lastTarget = target;
    return { target, weight: weights === undefined ? 1 : weights[edge]! };
  }
}

/**
 * The one object that stands for each of a rank's vertices in turn, until it is closed. Its methods are bound, so a job
 * may destructure it.
 */
class VertexCursor implements Vertex {
  readonly edges: EdgeCursor;
  isHalted = false;
  /** Once this is set, each use of the vertex is reported to `onLateUse`. */
  isClosed = false;
  #value: unknown;
  #vertex = 0;
  readonly #onLateUse: (action: string) => void;
  readonly #graph: LocalGraph;
  readonly #outbox: Outbox;

  constructor(graph: LocalGraph, outbox: Outbox, onLateUse: (action: string) => void) {
    this.#onLateUse = onLateUse;
    this.#graph = graph;
    this.#outbox = outbox;
    this.edges = new EdgeCursor(graph);
  }

  get id(): VertexId {
    if (this.isClosed) this.#onLateUse("vertex.id was read");
    const { ids, vertices } = this.#graph;
    return idValue(ids.list, this.#vertex, vertices.isNumeric);
  }

  get value(): unknown {
    if (this.isClosed) this.#onLateUse("vertex.value was read");
    return this.#value;
  }

  set value(value: unknown) {
    if (this.isClosed) this.#onLateUse("vertex.value was set");
    this.#value = value;
  }

  moveTo(vertex: number, value: unknown): void {
    const { starts, ends } = this.#graph.edges;
    this.#vertex = vertex;
    this.#value = value;
    this.isHalted = false;
    this.edges.first = starts[vertex]!;
    this.edges.length = ends[vertex]! - starts[vertex]!;
  }

  readonly send = (to: VertexId | undefined, message: unknown): void => {
    if (this.isClosed) return this.#onLateUse("vertex.send() was called");
    const { lastEdge, lastTarget } = this.edges;
    if (to === lastTarget && to !== undefined) this.#outbox.sendAlong(lastEdge, lastEdge + 1, message);
    else this.#outbox.sendTo(to, message);
  };

  readonly sendToNeighbors = (message: unknown): void => {
    if (this.isClosed) return this.#onLateUse("vertex.sendToNeighbors() was called");
    const { first, length } = this.edges;
    this.#outbox.sendAlong(first, first + length, message);
  };

  readonly halt = (): void => {
    if (this.isClosed) this.#onLateUse("vertex.halt() was called");
    this.isHalted = true;
  };
}

/** What a round starts from. Checkpoints hold it, so its field names are a stored format. */
export interface Round {
  readonly round: number;
  readonly awake: Uint32Array;
  /** The vertices that `initial` has yet to give a value, in the order of their ids. */
  readonly uninitialized?: Uint32Array;
  readonly mail: readonly VertexMessages[];
  readonly aggregated: Aggregates;
}

/** The `vertex` and the `ctx` that a series of calls gets. Once the cursor is closed, any use of them fails the job. */
interface CallScope {
  readonly cursor: VertexCursor;
  readonly ctx: ComputeContext<unknown, Aggregates>;
}

/**
 * Calls a program's functions for one rank's vertices, in the order of their ids. No other code can run between calls
 * that return no promise, so those share one scope. A call that had to be awaited closes its scope.
 */
export class VertexRunner {
  readonly outbox: Outbox;
  private readonly inbox: Inbox;

  constructor(
    private readonly program: Program,
    private readonly peer: GraphPeer,
    private readonly graph: LocalGraph,
    private readonly values: ValueList,
    private readonly aggregation: Aggregation,
  ) {
    this.outbox = new Outbox(graph, program.combine);
    this.inbox = new Inbox(graph, program.combine);
  }

  /** Gives these vertices their first values. */
  async initialize(round: Round, vertices: Uint32Array): Promise<void> {
    const { program, values } = this;
    this.outbox.open();
    let scope = this.openScope("initial", round);
    try {
      for (let at = 0; at < vertices.length; at++) {
        const vertex = vertices[at]!;
        scope.cursor.moveTo(vertex, undefined);
        const value = program.initial(scope.cursor, scope.ctx);
        values.set(vertex, value instanceof Promise ? await value : value);
        if (value instanceof Promise) {
          scope.cursor.isClosed = true;
          scope = this.openScope("initial", round);
        }
      }
    } catch (error) {
      throw withVertexInMessage(error, scope.cursor, "initial");
    }
    scope.cursor.isClosed = true;
  }

  /** Runs one round, and returns the vertices that did not halt and how many were computed. It overwrites `awake`. */
  async compute(round: Round, changes: ChangeLog): Promise<{ awake: Uint32Array; computed: number }> {
    const { awake, mail } = round;
    const { program, graph, values, inbox } = this;
    const { count } = graph.ids;
    this.outbox.open();
    const addressed = inbox.fill(mail);
    const due = graph.sortById(awake.length === count ? awake : ascendingDistinct(concat([awake, addressed]), count));
    let kept = 0;
    let scope = this.openScope("compute", round, changes);
    try {
      for (let at = 0; at < due.length; at++) {
        const vertex = due[at]!;
        const { cursor, ctx } = scope;
        cursor.moveTo(vertex, values.get(vertex));
        const done = program.compute(cursor, inbox.take(vertex), ctx);
        if (done instanceof Promise) await done;
        values.set(vertex, cursor.value);
        if (!cursor.isHalted) due[kept++] = vertex;
        if (done instanceof Promise) {
          scope.cursor.isClosed = true;
          scope = this.openScope("compute", round, changes);
        }
      }
    } catch (error) {
      throw withVertexInMessage(error, scope.cursor, `superstep ${scope.ctx.superstep} of compute`);
    }
    scope.cursor.isClosed = true;
    return { awake: due.subarray(0, kept), computed: due.length };
  }

  private openScope(fn: "initial" | "compute", { round, aggregated }: Round, changes?: ChangeLog): CallScope {
    const { peer, graph, aggregation } = this;
    const onLateUse = (action: string): void => failJobOf(peer, lateUseError(action, fn));
    const cursor = new VertexCursor(graph, this.outbox, onLateUse);
    /** Returns `target`, after failing the job if the scope is closed. */
    function checked<Target>(target: Target, action: string): Target {
      if (cursor.isClosed) onLateUse(action);
      return target;
    }
    function changeLog(action: string): ChangeLog {
      if (changes !== undefined) return checked(changes, action);
      throw new LockstepError("invalid", `${action}, but only compute may change the graph.`);
    }
    const ctx: CallScope["ctx"] = {
      jobId: peer.jobId,
      superstep: round,
      isLast: peer.isLast,
      params: peer.params,
      partitions: peer.partitions,
      log: peer.log,
      vertices: graph.size.vertices,
      aggregated,
      aggregate: (name, value) => checked(aggregation, "ctx.aggregate() was called").add(name, value),
      removeEdges: (from, to) => changeLog("ctx.removeEdges() was called").removeEdges(from, to),
      removeVertex: (id) => changeLog("ctx.removeVertex() was called").removeVertex(id),
      addVertex: (id, value) => changeLog("ctx.addVertex() was called").addVertex(id, value),
      addEdge: (from, to, weight) => changeLog("ctx.addEdge() was called").addEdge(from, to, weight),
      random: () => checked(peer, "ctx.random() was called").random(),
      file: (name) => checked(peer, "ctx.file() was called").file(name),
      table: (name) => checked(peer, "ctx.table() was called").table(name),
      count: (name, n) => checked(peer, "ctx.count() was called").count(name, n),
      metric: (name, value) => checked(peer, "ctx.metric() was called").metric(name, value),
      write: (record) => checked(peer, "ctx.write() was called").write(record),
      save: (name, bytes) => checked(peer, "ctx.save() was called").save(name, bytes),
    };
    return { cursor, ctx };
  }
}

/** Adds the vertex to an error's message. The error is not wrapped, because its class decides whether it is retried. */
function withVertexInMessage(error: unknown, { id }: VertexCursor, where: string): unknown {
  if (error instanceof Error) Reflect.set(error, "message", `${error.message} (vertex ${inspect(id)}, in ${where})`);
  return error;
}
