// The `ctx` of one try of `each` or `batch`. Most calls use none of it, so each member is made when it is asked for.
import { CallContext } from "../runtime/call.js";
import type { Log } from "../runtime/context.js";
import type { CallSite, Host } from "../runtime/host.js";
import type { Report } from "../runtime/report.js";
import type { BatchContext } from "./definition.js";
import type { SourceRow } from "./row-cursor.js";

export interface Keys {
  ofRow(row: SourceRow): string;
  ofBatch(rows: readonly SourceRow[]): string;
}

export class MapContext implements BatchContext<unknown> {
  readonly #host: Host;
  readonly #fn: CallSite["fn"];
  readonly #rows: readonly SourceRow[];
  readonly #keys: Keys;
  #key: string | undefined;
  #rowKeys: string[] | undefined;
  #common: CallContext | undefined;
  #controller: AbortController | undefined;
  #isClosed = false;

  constructor(host: Host, fn: "each" | "batch", rows: readonly SourceRow[], keys: Keys) {
    this.#host = host;
    this.#fn = fn;
    this.#rows = rows;
    this.#keys = keys;
  }

  /** Ends a try that has succeeded, and returns its report, if it has reported anything. */
  static close(ctx: MapContext): Report | undefined {
    ctx.#isClosed = true;
    // It cannot have written, which is all that closing would wait for.
    return ctx.#common && (CallContext.close(ctx.#common) as Report | undefined);
  }

  static abort(ctx: MapContext, reason: Error): void {
    ctx.#controller ??= new AbortController();
    ctx.#controller.abort(reason);
  }

  get jobId(): string {
    return this.#host.jobId;
  }

  get params(): unknown {
    return this.#host.params;
  }

  get key(): string {
    this.#key ??= this.#keys.ofBatch(this.#rows);
    return this.#key;
  }

  get keys(): string[] {
    this.#rowKeys ??= this.#rows.map((row) => this.#keys.ofRow(row));
    return this.#rowKeys;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  get random(): CallContext["random"] {
    return this.#shared().random;
  }

  get file(): CallContext["file"] {
    return this.#shared().file;
  }

  get table(): CallContext["table"] {
    return this.#shared().table;
  }

  get count(): CallContext["count"] {
    return this.#shared().count;
  }

  get metric(): CallContext["metric"] {
    return this.#shared().metric;
  }

  get log(): Log {
    return this.#shared().log;
  }

  /** What every kind of job has in its context. */
  #shared(): CallContext {
    if (this.#common) return this.#common;
    this.#common = new CallContext(this.#host, { fn: this.#fn, superstep: 0, row: this.#rows[0]!.number }, {});
    if (this.#isClosed) void CallContext.close(this.#common);
    return this.#common;
  }
}
