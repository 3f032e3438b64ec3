// Calls into a job's own code: the `ctx` that each call receives, the checks around the call, and its retries.
import { format } from "node:util";
import { systemClock } from "../../base/clock.js";
import { LockstepError, messageOf, RetryableError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { systemRandom } from "../../base/random.js";
import { retry } from "../../base/retry.js";
import { checkSaveName, type OutputFormat } from "../../io/output/listing.js";
import { viewBytes } from "../values/buffers.js";
import { watchValue, type IsUnchanged } from "../values/watch.js";
import type { Log, PartitionContext, UpdateContext } from "./context.js";
import type { CallSite, Host, LogLevel } from "./host.js";
import { callFailure, FailureError, lateUseError, redactAndShorten } from "./job-failure.js";
import { OutputBuffer } from "./output-buffer.js";
import { seededRandom } from "./random.js";
import { addWarning, checkMeasureCount, type Report } from "./report.js";

const paramWatches = new WeakMap<object, IsUnchanged>();

/**
 * Throws if a job's parameters have changed since it was first given them. All calls on a thread share them, and
 * freezing does not protect a Map, Set, Date or typed array that a schema has made.
 */
function checkParamsUnchanged(params: unknown): void {
  if (typeof params !== "object" || params === null) return;
  const isUnchanged = paramWatches.get(params);
  if (isUnchanged === undefined) paramWatches.set(params, watchValue(params));
  else if (!isUnchanged())
    throw new LockstepError("invalid", "It changed ctx.params, which is read-only. Change a copy.");
}

/** The number of each function goes into the seed of `ctx.random()`. Changing one would change results. */
const randomStreams = {
  load: 0,
  init: 1,
  compute: 2,
  update: 3,
  combine: 4,
  run: 5,
  setup: 6,
  each: 7,
  batch: 7,
  teardown: 8,
  beforeJob: 9,
  beforeSuperstep: 10,
  afterSuperstep: 11,
  afterJob: 12,
} as const;

const randomAt = (seed: number, { fn, partition = -1, superstep, row, interceptor }: CallSite): (() => number) =>
  seededRandom(seed, randomStreams[fn], partition, row ?? superstep, ...(interceptor ? [interceptor.index] : []));

/** The members of `ctx` that only some functions have. */
type CallExtras = Partial<Pick<CallContext, "cache" | "arrived" | "isLastOnThread">>;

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

/** Builds a `ctx.log` that passes each line to `write`. */
export function createLog(write: (level: LogLevel, parts: unknown[]) => void): Log {
  const at =
    (level: LogLevel) =>
    (...parts: unknown[]): void =>
      write(level, parts);
  return Object.assign(at("info"), { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") });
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
  /** These five are for the engine's own jobs. The public types do not show them. */
  readonly outputFormat: OutputFormat | undefined;
  readonly files: Host["files"];
  /** True if `isLast` is so because an interceptor has asked. */
  readonly isEndingEarly: boolean;
  /** True if `--max-supersteps` allows no further superstep. */
  readonly isAtLimit: boolean;
  /** In `compute`: true if no further partition of this thread computes in this superstep. */
  readonly isLastOnThread: boolean;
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
    this.isEndingEarly = host.ending !== undefined && site.superstep >= host.ending.from;
    this.isAtLimit = site.superstep + 1 >= host.maxSupersteps;
    this.isLast = this.isEndingEarly || this.isAtLimit;
    this.params = host.params;
    this.partitions = host.partitions;
    this.outputFormat = host.outputFormat;
    this.files = host.files;
    // The public types show each of these only to the functions that have it.
    this.partition = site.partition!;
    this.cache = extras.cache!;
    this.arrived = extras.arrived!;
    this.isLastOnThread = extras.isLastOnThread!;
  }

  /** Fails the job if the call has already returned. It does not throw, because nothing awaits the late caller. */
  static checkOpen(ctx: CallContext, action: string): void {
    if (ctx.#isClosed) ctx.#host.fail(callFailure(ctx.#site, lateUseError(action, ctx.#site.fn)));
  }

  /**
   * Ends the call, and returns its report, if it reported anything, once any output is stored. A try that threw is
   * never closed, so work that it left running may go on using its `ctx`, to no effect.
   */
  static close(ctx: CallContext): Report | undefined | Promise<Report> {
    ctx.#isClosed = true;
    return ctx.#output?.close().then((output) => ({ ...ctx.#reported(), output })) ?? ctx.#report;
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

  readonly table = <TableRow>(name: string): readonly TableRow[] => {
    CallContext.checkOpen(this, "ctx.table() was called");
    const rows = this.#host.tables?.get(name);
    if (rows !== undefined) return rows as readonly TableRow[];
    throw new LockstepError("invalid", `The job has no table "${name}". Pass --table ${name}=PATH.`);
  };

  readonly count = (name: string, n = 1): void => {
    CallContext.checkOpen(this, "ctx.count() was called");
    checkMeasure("count", name, n);
    const report = this.#reported();
    report.counters ??= new Map();
    report.counters.set(name, (report.counters.get(name) ?? 0) + n);
    checkMeasureCount(report.counters, "counter");
  };

  readonly metric = (name: string, value: number): void => {
    CallContext.checkOpen(this, "ctx.metric() was called");
    checkMeasure("metric", name, value);
    const report = this.#reported();
    report.metrics ??= new Map();
    report.metrics.set(name, value);
    checkMeasureCount(report.metrics, "metric");
  };

  readonly write = (record: unknown): void => {
    CallContext.checkOpen(this, "ctx.write() was called");
    this.#outputBuffer().write(record);
  };

  readonly save = (name: string, bytes: Uint8Array | string): void => {
    CallContext.checkOpen(this, "ctx.save() was called");
    checkSave(name, bytes);
    const copy = typeof bytes === "string" ? new TextEncoder().encode(bytes) : viewBytes(bytes).slice();
    this.#outputBuffer().add(name, copy);
  };

  get log(): Log {
    this.#log ??= createLog((level, parts) => {
      CallContext.checkOpen(this, "ctx.log() was called");
      const message = format(...parts);
      this.#host.log(level, message, this.#site);
      if (level !== "warn") return;
      const report = this.#reported();
      report.warnings ??= [];
      addWarning(report.warnings, redactAndShorten(message, limits.warningLength));
    });
    return this.#log;
  }

  #reported(): Report {
    this.#report ??= { partition: this.#site.partition };
    return this.#report;
  }

  #outputBuffer(): OutputBuffer {
    this.#output ??= new OutputBuffer(this.#host, this.#site.partition);
    return this.#output;
  }
}

/** The pause before the next try: 0, then 100, 400 and 1,600 ms. */
const pauseMs = (failedTries: number): number => (failedTries === 1 ? 0 : 100 * 4 ** (failedTries - 2));

/** For a `retry` whose pauses are to be taken as they are given. */
export const noJitter = { ...systemRandom, fraction: () => 0 };

type Attempt<Value> = (ctx: CallContext, isRepeat: boolean) => Value | Promise<Value>;

/** The tries after the first, which has thrown `first`. */
async function tryAgain<Value>(
  host: Host,
  site: CallSite,
  extras: CallExtras & { canRetry?: boolean },
  attempt: Attempt<Value>,
  first: unknown,
): Promise<{ ctx: CallContext; value: Value }> {
  const { canRetry = true } = extras;
  let tries = 0;
  async function nextTry(): Promise<{ ctx: CallContext; value: Value }> {
    tries++;
    if (tries === 1) throw first;
    const ctx = new CallContext(host, site, extras);
    checkParamsUnchanged(host.params);
    const value = await attempt(ctx, true);
    checkParamsUnchanged(host.params);
    return { ctx, value };
  }
  return retry({ clock: host.clock ?? systemClock, random: noJitter }, nextTry, {
    retries: (thrown) => canRetry && thrown instanceof RetryableError && tries < limits.callAttempts,
    pauseMs: (_failures, thrown) => (thrown as RetryableError).retryAfterMs ?? pauseMs(tries),
    onFailure: (thrown) => host.log("info", `Trying ${site.fn} again: ${messageOf(thrown)}`, site),
  }).catch((thrown: unknown) => {
    throw thrown instanceof FailureError ? thrown : callFailure(site, thrown, canRetry ? tries : undefined);
  });
}

/**
 * Calls one of a job's functions, again after each `RetryableError`, and returns the value and report of the try that
 * succeeded. Set `canRetry` to false if a failed try may have changed arguments of which there is no copy: the job then
 * goes back to its last commit instead.
 */
export async function call<Value>(
  host: Host,
  site: CallSite,
  extras: CallExtras & { canRetry?: boolean },
  attempt: Attempt<Value>,
): Promise<{ value: Value; report: Report | undefined }> {
  // The first try stays outside `retry`, whose cost would be paid for each partition in each superstep.
  let ctx = new CallContext(host, site, extras);
  let value: Value;
  try {
    host.beforeCall?.(site);
    checkParamsUnchanged(host.params);
    value = await attempt(ctx, false);
    checkParamsUnchanged(host.params);
  } catch (thrown) {
    ({ ctx, value } = await tryAgain(host, site, extras, attempt, thrown));
  }
  host.afterCall?.(site);
  const report = CallContext.close(ctx);
  return { value, report: report instanceof Promise ? await report : report };
}
