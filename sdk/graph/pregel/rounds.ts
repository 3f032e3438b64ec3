import { inspect } from "node:util";
import type { IdList } from "../../input/partition.js";
import { join } from "../arrays.js";
import type { Graph } from "../graph.js";
import { idCount } from "../ids.js";
import type { Vertex, VertexContext } from "../vertex.js";
import type { Aggregates, Aggregators } from "./aggregation.js";
import type { Column } from "./column.js";
import { VertexCursor } from "./cursor.js";
import { Inbox } from "./inbox.js";
import type { Combine } from "./mailbag.js";
import { Outbox, type Mail } from "./outbox.js";

export type ProgramContext = VertexContext<unknown, Aggregates>;

/** A vertex program with its own types erased. */
export interface Program {
  readonly initial: (vertex: Vertex, ctx: ProgramContext) => unknown;
  readonly compute: (vertex: Vertex, messages: unknown[], ctx: ProgramContext) => unknown;
  readonly combine?: Combine;
  readonly aggregators?: Aggregators;
}

/** Below one vertex in this many, sorting them is quicker than a pass over all. */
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

/** Calls a program's functions for one rank's vertices, in the order of their ids. */
export class Rounds {
  readonly outbox: Outbox;
  private readonly inbox: Inbox;
  private readonly cursor: VertexCursor;
  private readonly count: number;

  constructor(
    private readonly program: Program,
    graph: Graph,
    slotIds: IdList,
    private readonly values: Column,
  ) {
    this.outbox = new Outbox(graph, slotIds, program.combine);
    this.inbox = new Inbox(graph.vertices, program.combine);
    this.cursor = new VertexCursor(graph, slotIds, this.outbox);
    this.count = idCount(graph.vertices.ids);
  }

  async initialize(ctx: ProgramContext): Promise<void> {
    const { program, cursor, values } = this;
    try {
      for (let vertex = 0; vertex < this.count; vertex++) {
        cursor.moveTo(vertex, undefined);
        const value = program.initial(cursor, ctx);
        values.push(value instanceof Promise ? await value : value);
      }
    } catch (error) {
      throw this.placed(error, "initial");
    }
  }

  /** Gives the vertices that did not halt, and how many were computed. It uses up `awake`. */
  async compute(
    awake: Uint32Array,
    mail: readonly Mail[],
    ctx: ProgramContext,
  ): Promise<{ awake: Uint32Array; computed: number }> {
    const { program, cursor, values, inbox } = this;
    const addressed = inbox.fill(mail);
    const due = awake.length === this.count ? awake : ascendingDistinct(join([awake, addressed]), this.count);
    let kept = 0;
    try {
      for (let at = 0; at < due.length; at++) {
        const vertex = due[at]!;
        cursor.moveTo(vertex, values.get(vertex));
        const done = program.compute(cursor, inbox.take(vertex), ctx);
        if (done instanceof Promise) await done;
        values.set(vertex, cursor.value);
        if (!cursor.isHalted) due[kept++] = vertex;
      }
    } catch (error) {
      throw this.placed(error, `superstep ${ctx.superstep} of compute`);
    }
    return { awake: due.subarray(0, kept), computed: due.length };
  }

  /** The error itself is kept, as its class and stack decide what happens next and what is shown. */
  private placed(error: unknown, where: string): unknown {
    if (error instanceof Error)
      Reflect.set(error, "message", `${error.message} (vertex ${inspect(this.cursor.id)}, in ${where})`);
    return error;
  }
}
