// Calls a vertex program's own functions for the vertices of one rank.
import { inspect } from "node:util";
import { LockstepError } from "../../base/errors.js";
import type { IdList } from "../../io/input/records/partition.js";
import { concat } from "../graph/arrays.js";
import type { GraphPeer } from "../graph/edges.js";
import { vertexCount, type Graph } from "../graph/graph.js";
import { idCount, idValue, type VertexId } from "../graph/ids.js";
import { failJobOf } from "../peers/definition.js";
import { lateUseError } from "../runtime/job-failure.js";
import type { Aggregator, Edge, Edges, Vertex, VertexContext, VertexProgramDefinition } from "./definition.js";
import { Inbox, Outbox, type ValueList, type VertexMessages } from "./messages.js";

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
class VertexCursor implements Vertex {
  readonly edges: EdgeCursor;
  isHalted = false;
  /** Once this is set, each use of the vertex is reported to `onLateUse`. */
  isClosed = false;
  #value: unknown;
  #vertex = 0;
  readonly #onLateUse: (action: string) => void;
  readonly #graph: Graph;
  readonly #outbox: Outbox;

  constructor(graph: Graph, slotIds: IdList, outbox: Outbox, onLateUse: (action: string) => void) {
    this.#onLateUse = onLateUse;
    this.#graph = graph;
    this.#outbox = outbox;
    this.edges = new EdgeCursor(graph, slotIds);
  }

  get id(): VertexId {
    if (this.isClosed) this.#onLateUse("vertex.id was read");
    const { ids, isNumeric } = this.#graph.vertices;
    return idValue(ids, this.#vertex, isNumeric);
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
    const { offsets } = this.#graph;
    this.#vertex = vertex;
    this.#value = value;
    this.isHalted = false;
    this.edges.first = offsets[vertex]!;
    this.edges.length = offsets[vertex + 1]! - offsets[vertex]!;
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

/** If fewer than one vertex in this many is listed, sorting the list is quicker than a pass over all vertices. */
const sparseness = 32;

function ascendingDistinct(vertices: Uint32Array, count: number): Uint32Array {
  let used = 0;
  if (vertices.length * sparseness < count) {
    for (const vertex of vertices.sort()) if (used === 0 || vertices[used - 1] !== vertex) vertices[used++] = vertex;
  } else {
    const marks = new Uint8Array(count);
    for (let at = 0; at < vertices.length; at++) marks[vertices[at]!] = 1;
    for (let vertex = 0; vertex < count; vertex++) if (marks[vertex] === 1) vertices[used++] = vertex;
  }
  return vertices.subarray(0, used);
}

/** What a round starts from. Checkpoints hold it, so its field names are a stored format. */
export interface Round {
  readonly round: number;
  readonly awake: Uint32Array;
  readonly mail: readonly VertexMessages[];
  readonly aggregated: Aggregates;
}

/** The `vertex` and the `ctx` that a series of calls gets. Once the cursor is closed, any use of them fails the job. */
interface CallScope {
  readonly cursor: VertexCursor;
  readonly ctx: VertexContext<unknown, Aggregates>;
}

/**
 * Calls a program's functions for one rank's vertices, in the order of their ids. No other code can run between calls
 * that return no promise, so those share one scope. A call that had to be awaited closes its scope.
 */
export class VertexRunner {
  readonly outbox: Outbox;
  private readonly inbox: Inbox;
  private readonly count: number;

  constructor(
    private readonly program: Program,
    private readonly peer: GraphPeer,
    private readonly graph: Graph,
    private readonly slotIds: IdList,
    private readonly values: ValueList,
    private readonly aggregation: Aggregation,
  ) {
    this.outbox = new Outbox(graph, slotIds, program.combine);
    this.inbox = new Inbox(graph.vertices, program.combine);
    this.count = idCount(graph.vertices.ids);
  }

  async initialize(round: Round): Promise<void> {
    const { program, values } = this;
    let scope = this.openScope("initial", round);
    try {
      for (let vertex = 0; vertex < this.count; vertex++) {
        scope.cursor.moveTo(vertex, undefined);
        const value = program.initial(scope.cursor, scope.ctx);
        values.push(value instanceof Promise ? await value : value);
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
  async compute(round: Round): Promise<{ awake: Uint32Array; computed: number }> {
    const { awake, mail } = round;
    const { program, values, inbox } = this;
    const addressed = inbox.fill(mail);
    const due = awake.length === this.count ? awake : ascendingDistinct(concat([awake, addressed]), this.count);
    let kept = 0;
    let scope = this.openScope("compute", round);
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
          scope = this.openScope("compute", round);
        }
      }
    } catch (error) {
      throw withVertexInMessage(error, scope.cursor, `superstep ${scope.ctx.superstep} of compute`);
    }
    scope.cursor.isClosed = true;
    return { awake: due.subarray(0, kept), computed: due.length };
  }

  private openScope(fn: "initial" | "compute", { round, aggregated }: Round): CallScope {
    const { peer, graph, aggregation } = this;
    const onLateUse = (action: string): void => failJobOf(peer, lateUseError(action, fn));
    const cursor = new VertexCursor(graph, this.slotIds, this.outbox, onLateUse);
    /** Returns `target`, after failing the job if the scope is closed. */
    function checked<Target>(target: Target, action: string): Target {
      if (cursor.isClosed) onLateUse(action);
      return target;
    }
    const ctx: CallScope["ctx"] = {
      jobId: peer.jobId,
      superstep: round,
      isLast: peer.isLast,
      params: peer.params,
      partitions: peer.partitions,
      log: peer.log,
      vertices: vertexCount(graph.vertices),
      aggregated,
      aggregate: (name, value) => checked(aggregation, "ctx.aggregate() was called").add(name, value),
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
