// Takes the rows of one call to their end: it checks them, calls the job's function under its timeout, tries again
// where that may help, and splits a batch that fails to find the rows that are to blame.
import type { Clock } from "../../base/clock.js";
import { LockstepError, messageOf, RetryableError } from "../../base/errors.js";
import { formatDuration } from "../../base/quantities.js";
import { retry } from "../../base/retry.js";
import type { Row } from "../../io/input/records/partition.js";
import { noJitter } from "../runtime/call.js";
import type { Host } from "../runtime/host.js";
import { abandoned, describeThrown, FailureError, withoutSecrets } from "../runtime/job-failure.js";
import { encodeRecord } from "../runtime/output-buffer.js";
import { seededRandom } from "../runtime/random.js";
import { flatCopyOf } from "../values/flat-lines.js";
import { deepCopy } from "../values/plain-data.js";
import type { MapJob } from "./definition.js";
import { failureLine, withoutFailure } from "./failures.js";
import type { Effort, MapSettings } from "./messages.js";
import { MapContext } from "./row-context.js";
import type { SourceRow } from "./row-cursor.js";
import type { RowSource } from "./row-source.js";
import { addOutcome, emptyOutcome, type Outcome } from "./outcomes.js";

/** What a thread's calls share, in all epochs. */
export interface CallerContext {
  readonly job: MapJob;
  readonly settings: MapSettings;
  readonly host: Host;
  readonly clock: Clock;
  readonly source: RowSource;
  /** What `setup` returned. */
  readonly resource: unknown;
  /** Is told as each try of the job's code starts and ends. */
  readonly noteCalls?: (change: 1 | -1) => void;
}

const backoff = { firstMs: 100, factor: 4, longestMs: 30_000 };
/** The numbers of the jitter come from a stream apart from those of `ctx.random()`. */
const jitterStream = -2;
const maxLoggedLines = 20;

const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === "function";

const copyOf = ({ cells }: SourceRow): Row => deepCopy(withoutFailure(cells));

const isRecord = (returned: unknown): boolean => returned !== undefined && returned !== null;

/** Nothing is added to the outcome of a single try. */
const noFailures: Outcome["failures"] = [];

class Timeout extends RetryableError {
  override readonly name = "TimeoutError";
}

/** Makes one thread's calls in one epoch. */
export class Caller {
  private readonly fn: "each" | "batch";
  /** The tries that have returned a promise which has not settled. */
  private readonly unsettled = new Set<MapContext>();
  private loggedLines = 0;

  /** `takePermit` returns a promise if the rate limit holds the call back. */
  constructor(
    private readonly context: CallerContext,
    private readonly effort: Effort,
    private readonly takePermit: () => Promise<void> | undefined,
    private readonly signal: AbortSignal,
  ) {
    this.fn = context.job.batch ? "batch" : "each";
    signal.addEventListener("abort", () => {
      for (const ctx of this.unsettled) MapContext.abort(ctx, abandoned());
    });
  }

  /** It rejects only once the epoch is over, or if the input cannot be read. */
  settle(rows: readonly SourceRow[]): Outcome | Promise<Outcome> {
    return this.context.job.row ? this.checkAndCall(rows) : this.call(rows, this.copiesOf(rows));
  }

  /** The outcome of a row that has failed for good. `subject` is how the message goes on after the row's place. */
  async fail(row: SourceRow, subject: string, error: string): Promise<Outcome> {
    const { source } = this.context;
    const place = source.placeOf(row);
    const message = withoutSecrets(`${place.file} row ${place.row}: ${subject}${error}`);
    this.log(message);
    const notation = await source.notationOf(row);
    const note = { ...place, key: source.ofRow(row), error: withoutSecrets(error.replace(/\n +at .*/g, "")), notation };
    const line = failureLine(withoutFailure(row.cells), note);
    return { ...emptyOutcome(), failures: [{ row: row.number, message, line }] };
  }

  private copiesOf(rows: readonly SourceRow[]): unknown[] {
    return rows.length === 1 ? [copyOf(rows[0]!)] : rows.map(copyOf);
  }

  private async checkAndCall(rows: readonly SourceRow[]): Promise<Outcome> {
    const outcome = emptyOutcome();
    const sound: SourceRow[] = [];
    const values: unknown[] = [];
    for (const row of rows) {
      const checked = await this.context.source.check(row);
      if ("refusal" in checked) addOutcome(outcome, await this.fail(row, "", checked.refusal));
      else {
        sound.push(row);
        values.push(checked.value);
      }
    }
    if (sound.length > 0) addOutcome(outcome, await this.call(sound, values));
    return outcome;
  }

  /** Most calls return at once and succeed, and then this makes no promise, which would cost more than they do. */
  private call(rows: readonly SourceRow[], values: unknown[]): Outcome | Promise<Outcome> {
    try {
      const outcome = this.attempt(rows, values);
      return outcome instanceof Promise ? outcome.catch((thrown) => this.recover(rows, thrown)) : outcome;
    } catch (thrown) {
      return this.recover(rows, thrown);
    }
  }

  private attempt(rows: readonly SourceRow[], values: unknown[]): Outcome | Promise<Outcome> {
    return this.takePermit()?.then(() => this.attemptNow(rows, values)) ?? this.attemptNow(rows, values);
  }

  private attemptNow(rows: readonly SourceRow[], values: unknown[]): Outcome | Promise<Outcome> {
    if (this.signal.aborted) throw abandoned();
    const { job, host, source, resource, noteCalls } = this.context;
    const ctx = new MapContext(host, this.fn, rows, source);
    let returned: unknown;
    noteCalls?.(1);
    try {
      returned = job.batch ? job.batch(values, ctx, resource) : job.each(values[0], ctx, resource);
    } finally {
      if (!isThenable(returned)) noteCalls?.(-1);
    }
    return isThenable(returned) ? this.outcomeInTime(ctx, returned) : this.outcomeOf(ctx, returned);
  }

  private async outcomeInTime(ctx: MapContext, returned: PromiseLike<unknown>): Promise<Outcome> {
    const { clock, settings, noteCalls } = this.context;
    const { timeoutMs } = settings;
    const settling = Promise.resolve(returned);
    this.unsettled.add(ctx);
    // A call that is past its timeout runs on, and may yet take the thread.
    if (noteCalls) void settling.catch(() => undefined).then(() => noteCalls(-1));
    try {
      if (timeoutMs === Infinity || (await clock.waitAtMost(timeoutMs, settling)))
        return this.outcomeOf(ctx, await settling);
      const timeout = new Timeout(`It took longer than its timeoutMs of ${formatDuration(timeoutMs)}.`);
      MapContext.abort(ctx, timeout);
      throw timeout;
    } finally {
      this.unsettled.delete(ctx);
    }
  }

  private outcomeOf(ctx: MapContext, returned: unknown): Outcome {
    return { records: this.recordsIn(returned), failures: noFailures, report: MapContext.close(ctx) };
  }

  private recordsIn(returned: unknown): Outcome["records"] {
    const isBatch = this.fn === "batch";
    if (Array.isArray(returned)) return (isBatch ? returned.flat() : returned).filter(isRecord).map(this.encode);
    if (!isRecord(returned)) return [];
    if (isBatch) throw new LockstepError("invalid", "It must return a list of records, or nothing.");
    return [this.encode(returned)];
  }

  private readonly encode = (record: unknown): Outcome["records"][number] => {
    const format = this.context.host.outputFormat;
    return (format !== "parquet" && flatCopyOf(record)) || encodeRecord(record, format);
  };

  /** A try may have changed its arguments, so each later one gets new ones. */
  private async attemptAnew(rows: readonly SourceRow[]): Promise<Outcome> {
    const { job, source } = this.context;
    if (!job.row) return this.attempt(rows, this.copiesOf(rows));
    const values: unknown[] = [];
    for (const row of rows) {
      const checked = await source.check(row);
      if ("refusal" in checked) throw new LockstepError("invalid", checked.refusal);
      values.push(checked.value);
    }
    return this.attempt(rows, values);
  }

  /** Goes on after a first try that has thrown `first`. */
  private async recover(rows: readonly SourceRow[], first: unknown, retries?: number): Promise<Outcome> {
    const { clock, settings, source } = this.context;
    const { signal, effort } = this;
    const jitter = seededRandom(jitterStream, rows[0]!.number);
    let tries = 0;
    const nextTry = (): Promise<Outcome> => {
      tries++;
      if (tries === 1) throw first;
      return this.attemptAnew(rows);
    };
    const pauseMs = (_failures: number, thrown: unknown): number => {
      const usualMs = Math.min(backoff.firstMs * backoff.factor ** (tries - 1), backoff.longestMs) * (1 - jitter() / 2);
      // A timer may fire up to a millisecond early.
      const ms = ((thrown as RetryableError).retryAfterMs ?? usualMs) + 1;
      const { file, row } = source.placeOf(rows[0]!);
      this.log(`${file} row ${row}: trying ${this.fn} again in ${formatDuration(ms)}. ${messageOf(thrown)}`);
      effort.retries++;
      effort.backoffMs += ms;
      return ms;
    };
    const mayRetry = (thrown: unknown): boolean =>
      thrown instanceof RetryableError && tries <= (retries ?? settings.retries);
    try {
      return await retry({ clock, random: noJitter }, nextTry, { signal, retries: mayRetry, pauseMs });
    } catch (thrown) {
      if (signal.aborted) throw abandoned();
      if (thrown instanceof FailureError) throw thrown;
      if (rows.length > 1) return this.bisect(rows, thrown);
      return this.fail(
        rows[0]!,
        `${this.fn} failed${tries > 1 ? ` after ${tries} tries` : ""}: `,
        describeThrown(thrown),
      );
    }
  }

  /** Calls the halves of a batch that has failed. If its retries are used up, only single rows get more. */
  private async bisect(rows: readonly SourceRow[], thrown: unknown): Promise<Outcome> {
    const hasUsedRetries = thrown instanceof RetryableError;
    if (hasUsedRetries && thrown.retryAfterMs) await this.context.clock.sleep(thrown.retryAfterMs + 1, this.signal);
    const outcome = emptyOutcome();
    const middle = Math.ceil(rows.length / 2);
    for (const half of [rows.slice(0, middle), rows.slice(middle)]) {
      // The job fails, so none of these rows will count as done.
      if (outcome.failures.length > this.context.settings.toleratedFailures) break;
      const retries = hasUsedRetries && half.length > 1 ? 0 : undefined;
      addOutcome(outcome, await this.attemptAnew(half).catch((again) => this.recover(half, again, retries)));
    }
    return outcome;
  }

  private log(message: string): void {
    this.loggedLines++;
    if (this.loggedLines > maxLoggedLines) return;
    const more = this.loggedLines === maxLoggedLines ? "\nThis thread logs no more retries and failures." : "";
    this.context.host.log("info", message + more, { fn: this.fn, superstep: 0 });
  }
}
