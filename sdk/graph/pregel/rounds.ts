import { inspect } from "node:util";
import { usedLate } from "../../engine/job-failure.js";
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

/** Makes a round's `ctx`, whose methods each call `onUse` first. */
export type ContextMaker = (onUse: (deed: string) => void) => ProgramContext;

/** The `vertex` and the `ctx` that a run of calls gets. Once they are closed, any use of them fails the job. */
interface Loan {
  readonly cursor: VertexCursor;
  readonly ctx: ProgramContext;
  readonly close: () => void;
}

/**
 * Calls a program's functions for one rank's vertices, in the order of their ids. No other code can run between calls
 * that return no promise, so those share one loan. A call that has been awaited ends its loan.
 */
export class Rounds {
  readonly outbox: Outbox;
  private readonly inbox: Inbox;
  private readonly count: number;

  /** @param failJob Fails the job from code that nothing awaits. */
  constructor(
    private readonly program: Program,
    private readonly graph: Graph,
    private readonly slotIds: IdList,
    private readonly values: Column,
    private readonly failJob: (thrown: unknown) => void,
  ) {
    this.outbox = new Outbox(graph, slotIds, program.combine);
    this.inbox = new Inbox(graph.vertices, program.combine);
    this.count = idCount(graph.vertices.ids);
  }

  async initialize(makeContext: ContextMaker): Promise<void> {
    const { program, values } = this;
    let loan = this.lend("initial", makeContext);
    try {
      for (let vertex = 0; vertex < this.count; vertex++) {
        loan.cursor.moveTo(vertex, undefined);
        const value = program.initial(loan.cursor, loan.ctx);
        values.push(value instanceof Promise ? await value : value);
        if (value instanceof Promise) {
          loan.close();
          loan = this.lend("initial", makeContext);
        }
      }
    } catch (error) {
      throw placed(error, loan.cursor, "initial");
    }
    loan.close();
  }

  /** Gives the vertices that did not halt, and how many were computed. It uses up `awake`. */
  async compute(
    awake: Uint32Array,
    mail: readonly Mail[],
    makeContext: ContextMaker,
  ): Promise<{ awake: Uint32Array; computed: number }> {
    const { program, values, inbox } = this;
    const addressed = inbox.fill(mail);
    const due = awake.length === this.count ? awake : ascendingDistinct(join([awake, addressed]), this.count);
    let kept = 0;
    let loan = this.lend("compute", makeContext);
    try {
      for (let at = 0; at < due.length; at++) {
        const vertex = due[at]!;
        const { cursor, ctx } = loan;
        cursor.moveTo(vertex, values.get(vertex));
        const done = program.compute(cursor, inbox.take(vertex), ctx);
        if (done instanceof Promise) await done;
        values.set(vertex, cursor.value);
        if (!cursor.isHalted) due[kept++] = vertex;
        if (done instanceof Promise) {
          loan.close();
          loan = this.lend("compute", makeContext);
        }
      }
    } catch (error) {
      throw placed(error, loan.cursor, `superstep ${loan.ctx.superstep} of compute`);
    }
    loan.close();
    return { awake: due.subarray(0, kept), computed: due.length };
  }

  private lend(fn: "initial" | "compute", makeContext: ContextMaker): Loan {
    const cursor = new VertexCursor(this.graph, this.slotIds, this.outbox);
    const onLateUse = (deed: string): void => this.failJob(usedLate(deed, fn));
    let isClosed = false;
    const ctx = makeContext((deed) => (isClosed ? onLateUse(deed) : undefined));
    function close(): void {
      isClosed = true;
      cursor.close(onLateUse);
    }
    return { cursor, ctx, close };
  }
}

/** The error itself is kept, as its class and stack decide what happens next and what is shown. */
function placed(error: unknown, { id }: VertexCursor, where: string): unknown {
  if (error instanceof Error) Reflect.set(error, "message", `${error.message} (vertex ${inspect(id)}, in ${where})`);
  return error;
}
