import { format } from "node:util";
import type { Log, PartitionContext, UpdateContext } from "../context.js";
import { LockstepError } from "../errors.js";
import { limits } from "../limits.js";
import { checkSaveName } from "../output/names.js";
import { toJson } from "../values/json.js";
import { cutShort } from "./describe-thrown.js";
import type { CallSite, Host, LogLevel } from "./host.js";
import { JobFailure, usedLate } from "./job-failure.js";
import { OutputBuffer } from "./output-buffer.js";
import { seededRandom } from "./random.js";
import { addWarning, checkMeasureCount, type Report } from "./report.js";

/** Part of the seed of `ctx.random()`, so these numbers are fixed. */
const randomStreams = { load: 0, init: 1, compute: 2, update: 3, combine: 4, run: 5 } as const;

const randomAt = (seed: number, { fn, partition = -1, superstep }: CallSite): (() => number) =>
  seededRandom(seed, randomStreams[fn], partition, superstep);

export interface CallExtras {
  readonly cache?: Map<unknown, unknown>;
  readonly arrived?: readonly number[];
}

export function checkSave(name: string, bytes: unknown): void {
  checkSaveName(name);
  if (typeof bytes === "string" || ArrayBuffer.isView(bytes)) return;
  throw new LockstepError("invalid", `ctx.save("${name}") needs text or a Uint8Array.`);
}

function checkMeasure(method: string, name: unknown, value: unknown): void {
  if (typeof name !== "string" || name === "" || name.length > limits.nameLength) {
    throw new LockstepError("invalid", `ctx.${method} needs a name of 1 to ${limits.nameLength} characters.`);
  }
  if (typeof value !== "number" || (method === "count" && !Number.isFinite(value))) {
    throw new LockstepError("invalid", `ctx.${method}("${name}") needs a number, and got ${format("%o", value)}.`);
  }
}

/** The `ctx` of one try of one call. Its methods are bound, so a job may destructure it. */
export class CallContext implements PartitionContext<unknown>, UpdateContext<unknown> {
  readonly jobId: string;
  readonly superstep: number;
  readonly isLast: boolean;
  readonly params: unknown;
  readonly partitions: number;
  readonly partition: number;
  readonly cache: Map<unknown, unknown>;
  readonly arrived: readonly number[];
  readonly #host: Host;
  readonly #site: CallSite;
  #report: Report | undefined;
  #output: OutputBuffer | undefined;
  #random: (() => number) | undefined;
  #log: Log | undefined;
  #isClosed = false;

  constructor(host: Host, site: CallSite, extras: CallExtras) {
    this.#host = host;
    this.#site = site;
    this.jobId = host.jobId;
    this.superstep = site.superstep;
    this.isLast = site.superstep + 1 >= host.maxSupersteps;
    this.params = host.params;
    this.partitions = host.partitions;
    // The public types show each of these only to the functions that have it.
    this.partition = site.partition!;
    this.cache = extras.cache!;
    this.arrived = extras.arrived!;
  }

  /** Fails the job if the call has returned. It does not throw, since nothing awaits the code that came late. */
  static checkOpen(ctx: CallContext, deed: string): void {
    if (ctx.#isClosed) ctx.#host.fail(new JobFailure(ctx.#site, usedLate(deed, ctx.#site.fn)));
  }

  /**
   * What the call reported, once all of its output is stored; undefined if it reported nothing. A try that threw is
   * never closed: what it left running may go on using its `ctx`, to no effect.
   */
  static async close(ctx: CallContext): Promise<Report | undefined> {
    ctx.#isClosed = true;
    if (ctx.#output) ctx.#reported().output = await ctx.#output.close();
    return ctx.#report;
  }

  readonly random = (): number => {
    CallContext.checkOpen(this, "ctx.random() was called");
    this.#random ??= randomAt(this.#host.seed, this.#site);
    return this.#random();
  };

  readonly file = (name: string): string => {
    CallContext.checkOpen(this, "ctx.file() was called");
    const path = this.#host.files.get(name);
    if (path !== undefined) return path;
    throw new LockstepError("invalid", `The job has no side file "${name}". Pass --file ${name}=PATH.`);
  };

  readonly count = (name: string, n = 1): void => {
    CallContext.checkOpen(this, "ctx.count() was called");
    checkMeasure("count", name, n);
    const counters = (this.#reported().counters ??= new Map<string, number>());
    checkMeasureCount(counters.set(name, (counters.get(name) ?? 0) + n), "counter");
  };

  readonly metric = (name: string, value: number): void => {
    CallContext.checkOpen(this, "ctx.metric() was called");
    checkMeasure("metric", name, value);
    checkMeasureCount((this.#reported().metrics ??= new Map<string, number>()).set(name, value), "metric");
  };

  readonly write = (record: unknown): void => {
    CallContext.checkOpen(this, "ctx.write() was called");
    const json = toJson(record, "record");
    this.#outputBuffer().write(json);
  };

  readonly save = (name: string, bytes: Uint8Array | string): void => {
    CallContext.checkOpen(this, "ctx.save() was called");
    checkSave(name, bytes);
    this.#outputBuffer().save(
      name,
      typeof bytes === "string"
        ? new TextEncoder().encode(bytes)
        : new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength).slice(),
    );
  };

  get log(): Log {
    const at =
      (level: LogLevel) =>
      (...parts: unknown[]): void => {
        CallContext.checkOpen(this, "ctx.log() was called");
        const message = format(...parts);
        this.#host.log(level, message, this.#site);
        if (level === "warn") this.#warn(cutShort(message, limits.warningLength));
      };
    return (this.#log ??= Object.assign(at("info"), {
      debug: at("debug"),
      info: at("info"),
      warn: at("warn"),
      error: at("error"),
    }));
  }

  #reported(): Report {
    return (this.#report ??= { partition: this.#site.partition });
  }

  #warn(warning: string): void {
    addWarning((this.#reported().warnings ??= []), warning);
  }

  #outputBuffer(): OutputBuffer {
    return (this.#output ??= new OutputBuffer(this.#host, this.#site.partition));
  }
}
