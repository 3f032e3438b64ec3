// The master of a map job. It runs none of the job's code. In each round it takes the threads' news, deals rows and
// permits, and decides whether there is something to commit and whether the job is over.
import type { Clock } from "../../base/clock.js";
import { LockstepError } from "../../base/errors.js";
import { counted } from "../../base/wording.js";
import type { RowProgress } from "../../proto/generated/index.js";
import type { MasterHooks } from "../interceptors/master-hooks.js";
import { InterceptedMaster } from "../interceptors/master.js";
import { supportOf } from "../interceptors/support.js";
import type { Host } from "../runtime/host.js";
import type { Report, Tally } from "../runtime/report.js";
import { MasterRole, type Contribution, type Master, type MasterAnswer } from "../runtime/roles.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { Chaos } from "./chaos.js";
import { numberChunks } from "./chunks.js";
import { Dealer, type SavedDeal } from "./dealer.js";
import type { MapResult } from "./definition.js";
import {
  noEffort,
  roundMsFor,
  type Crash,
  type MapSettings,
  type News,
  type Order,
  type RowFailure,
  type Settled,
} from "./messages.js";
import { PermitDealer } from "./permits.js";
import { RangeSet, sizeOf } from "./range-set.js";
import type { AllNews, Orders } from "./rounds.js";

export interface MapMasterHost extends Pick<Host, "ending"> {
  readonly maxSupersteps: number;
  readonly clock: Clock;
  readonly seed: number;
  readonly chaos: number;
  /** The ids of the epoch's containers, in order. */
  readonly containers: readonly string[];
  /** In each container. */
  readonly threads: number;
  readonly crashes: readonly Crash[];
  /** The highest superstep of an earlier epoch. */
  readonly reached: number;
  /** Of all partitions, in order. */
  readonly loadReports: readonly Report[];
  /** True once the job is to change its size at its next commit. */
  isPausing(): boolean;
}

/** A failure, and the row before which another would come first. */
type FirstFailure = RowFailure & { readonly before: number };

const earlierOf = (a: FirstFailure | undefined, b: FirstFailure | undefined): FirstFailure | undefined =>
  a && (!b || a.row < b.row) ? a : b;

/** The snapshot of a commit. It is a stored format. */
interface Saved {
  readonly deal: SavedDeal;
  readonly records: number;
  readonly firstFailure: FirstFailure | undefined;
  readonly isHunting: boolean;
  readonly fruitlessCrashes: number;
  /** The rows at which `--chaos` has struck. */
  readonly struck: number[];
}

/** A commit follows after a tenth of the epoch's age, within these bounds. Each adds a file that the job's end must read. */
const commitAfterMs = { min: 100, max: 2_000 };
/** For at least this long after a crash, each piece is committed before it is dealt. */
const huntMs = 3_000;
/** Finding a row among all others takes fewer, so with no row done between them they have another cause. */
const maxFruitlessCrashes = 16;
/**
 * How long it waits for calls before a change of size and before an early end, for rows before the first known failure,
 * and for `teardown`.
 */
const patienceMs = { drain: 2_000, earlyEnd: 30_000, earlierRows: 5_000, teardown: 30_000 };
const rateWindowMs = 10_000;

export class MapMaster extends MasterRole<MapSettings, MapMasterHost> {
  /** In this epoch. */
  acceptedRows = 0;
  private readonly dealer: Dealer;
  private readonly permits: PermitDealer;
  private readonly chaos: Chaos;
  private readonly threadCount: number;
  private readonly startMs: number;
  private progress: RowProgress;
  private records = 0;
  private firstFailure: FirstFailure | undefined;
  private fruitlessCrashes = 0;
  /** Set after a crash: until when, and until which rows are done, a further crash is to show what its container held. */
  private crashHunt: { untilMs: number; readonly rows: RangeSet } | undefined;
  /** Set once more rows have failed than the job tolerates. Those that are too many stay to do, for a `resume`. */
  private overTolerance: { first: FirstFailure; sinceMs: number } | undefined;
  private drainingSinceMs: number | undefined;
  private endingSinceMs: number | undefined;
  private finishing: { readonly threads: Set<number>; readonly sinceMs: number } | undefined;
  private committedMs: number;
  private hasChanged = false;
  private readonly samples: { atMs: number; done: number }[] = [];

  constructor(settings: MapSettings, host: MapMasterHost) {
    super(settings, host);
    const { clock, containers, threads } = host;
    const chunks = numberChunks(host.loadReports);
    const total = chunks.at(-1)?.end ?? 0;
    this.startMs = clock.now();
    this.committedMs = this.startMs;
    this.threadCount = containers.length * threads;
    this.dealer = new Dealer(chunks, settings.batchSize, containers, threads);
    this.permits = new PermitDealer(
      settings.callsPerSecond,
      roundMsFor(containers.length),
      this.threadCount,
      this.startMs,
    );
    this.chaos = new Chaos(host.seed, host.chaos, total);
    this.progress = { total, done: 0, failed: 0, perSecond: 0, ...noEffort() };
  }

  /** A service may well have no rows for it, so an empty input is only worth a warning. */
  override start(loadReports: readonly Report[]): Promise<MasterAnswer> {
    return this.begin(
      this.progress.total > 0 ? loadReports : [...loadReports, { warnings: ["The input has no rows."] }],
    );
  }

  protected begin(loadReports: readonly Report[]): Promise<MasterAnswer> {
    return Promise.resolve(this.firstAnswer(0, loadReports));
  }

  resume(supersteps: number, snapshot: Uint8Array, tally: Tally): Promise<MasterAnswer> {
    const { deal, records, firstFailure, isHunting, fruitlessCrashes, struck } = decodeValue(snapshot) as Saved;
    const crashes = this.host.crashes.filter(({ containerId }) => deal.containers.some(({ id }) => id === containerId));
    this.tally = tally;
    this.progress = { ...tally.rows!, perSecond: 0 };
    this.records = records;
    this.firstFailure = firstFailure;
    this.chaos.spend(struck);
    this.dealer.restore(deal, crashes, isHunting);
    this.fruitlessCrashes = fruitlessCrashes + Math.min(crashes.length, 1);
    if (isHunting || crashes.length > 0) {
      this.crashHunt = {
        untilMs: this.startMs + huntMs,
        rows: new RangeSet(deal.containers.flatMap(({ held }) => held)),
      };
    }
    if (crashes.length === 0 || this.fruitlessCrashes <= maxFruitlessCrashes)
      return Promise.resolve(this.firstAnswer(supersteps, []));
    const problem = `The job's containers have ended ${this.fruitlessCrashes} times with no row done, and no row is the cause`;
    return Promise.reject(new LockstepError("invalid", `${problem}. The last one ${crashes.at(-1)!.message}.`));
  }

  update(superstep: number, { parts }: Contribution): Promise<MasterAnswer> {
    // The executor turns a throw into a rejection.
    return new Promise((resolve) => {
      const all = parts.flatMap(({ value }) => decodeValue(value) as AllNews);
      const reports = all.flatMap(([thread, news]) => this.hear(thread, news));
      resolve(this.answer(superstep + 1, reports, this.host.clock.now()));
    });
  }

  /**
   * An epoch's containers are committed before they get any work, so that each crash is counted. Its supersteps go on
   * from the highest so far: whether a map job that crashes is getting anywhere is for this master to judge.
   */
  private firstAnswer(supersteps: number, reports: readonly Report[]): MasterAnswer {
    return this.commit(Math.max(supersteps, this.host.reached + 1), reports, [], { mustWait: true });
  }

  /** Returns the reports of the rows that now count as done. */
  private hear(thread: number, { settled, returned, effort, demand, hasFinished }: News): Report[] {
    const { dealer, progress } = this;
    dealer.noteDemand(thread, demand);
    this.permits.noteDemand(thread, demand);
    for (const [name, amount] of Object.entries(effort)) progress[name as keyof typeof effort] += amount;
    if (hasFinished) this.finishing!.threads.add(thread);
    for (const range of returned) {
      dealer.takeBack(thread, range, { isDone: false });
      this.chaos.rearm(range);
    }
    return settled.flatMap((rows) => (this.accept(thread, rows) ? rows.report : []));
  }

  private accept(thread: number, settled: Settled): boolean {
    const { progress, dealer } = this;
    const failure = settled.firstFailure && { ...settled.firstFailure, before: settled.start };
    const isDone = progress.failed + settled.failed <= this.job.toleratedFailures;
    if (!isDone || this.overTolerance) {
      const first = earlierOf(failure, this.overTolerance?.first ?? this.firstFailure)!;
      this.overTolerance = { first, sinceMs: this.overTolerance?.sinceMs ?? this.host.clock.now() };
      dealer.limit = first.before;
    }
    dealer.takeBack(thread, settled, { isDone });
    if (!isDone) return false;
    this.acceptedRows += sizeOf(settled);
    progress.done += sizeOf(settled);
    progress.failed += settled.failed;
    this.records += settled.records;
    this.firstFailure = earlierOf(failure, this.firstFailure);
    this.crashHunt?.rows.remove(settled);
    this.fruitlessCrashes = 0;
    this.hasChanged = true;
    return true;
  }

  private answer(next: number, reports: Report[], nowMs: number): MasterAnswer {
    const { dealer, overTolerance, crashHunt } = this;
    if (this.finishing) return this.awaitTeardown(next, reports, nowMs);
    if (dealer.isDone || (overTolerance && nowMs - overTolerance.sinceMs > patienceMs.earlierRows)) {
      return this.finish(next, reports, nowMs);
    }
    if (next > (this.host.ending?.from ?? Infinity)) return this.endEarly(next, reports, nowMs);
    if (this.host.isPausing()) return this.drain(next, reports, nowMs);

    const dealt = dealer.deal();
    const isStruck = this.chaos.strike(dealt);
    const orders = this.ordersOf(dealt, nowMs);
    const isHuntOver = crashHunt && nowMs > crashHunt.untilMs && crashHunt.rows.size === 0 && !dealer.hasSuspects;
    if (isHuntOver) this.crashHunt = undefined;
    const mustWait = isStruck || (crashHunt !== undefined && (dealt.size > 0 || isHuntOver === true));
    const dueMs = Math.min(Math.max((nowMs - this.startMs) / 10, commitAfterMs.min), commitAfterMs.max);
    this.hasChanged ||= dealt.size > 0;
    if (mustWait || (this.hasChanged && nowMs - this.committedMs >= dueMs))
      return this.commit(next, reports, orders, { mustWait });
    return this.release(next, reports, encodeValue(orders, "orders"));
  }

  private finish(next: number, reports: Report[], nowMs: number): MasterAnswer {
    this.finishing = { threads: new Set(), sinceMs: nowMs };
    return this.commit(next, reports, this.orderAll("finish"), { mustWait: this.overTolerance !== undefined });
  }

  /** No further call starts, and those in flight get some time to end. */
  private endEarly(next: number, reports: Report[], nowMs: number): MasterAnswer {
    const orders = this.endingSinceMs === undefined ? this.orderAll("drain") : this.ordersOf(new Map(), nowMs);
    this.endingSinceMs ??= nowMs;
    const mayWait = this.dealer.isAnyHeld && nowMs - this.endingSinceMs < patienceMs.earlyEnd;
    return mayWait ? this.release(next, reports, encodeValue(orders, "orders")) : this.finish(next, reports, nowMs);
  }

  /** The next commit ends the epoch, so it waits a moment for the calls that would otherwise be repeated. */
  private drain(next: number, reports: Report[], nowMs: number): MasterAnswer {
    const orders = this.drainingSinceMs === undefined ? this.orderAll("drain") : this.ordersOf(new Map(), nowMs);
    this.drainingSinceMs ??= nowMs;
    const mayWait = this.dealer.isAnyHeld && nowMs - this.drainingSinceMs < patienceMs.drain;
    return mayWait ? this.release(next, reports, encodeValue(orders, "orders")) : this.commit(next, reports, []);
  }

  private awaitTeardown(next: number, reports: Report[], nowMs: number): MasterAnswer {
    const { threads, sinceMs } = this.finishing!;
    if (threads.size < this.threadCount && nowMs - sinceMs < patienceMs.teardown) {
      return this.release(next, reports, encodeValue([], "orders"));
    }
    if (this.overTolerance) {
      const { toleratedFailures } = this.job;
      const problem =
        toleratedFailures === 0
          ? "A row has failed. To go on past such rows, set toleratedFailures."
          : `More than ${counted(toleratedFailures, "row")} have failed, which is all that toleratedFailures allows. The first:`;
      throw new LockstepError("invalid", `${problem}\n${this.overTolerance.first.message}`);
    }
    const { total, done, failed } = this.progress;
    const rowsLeft = total - done || undefined;
    // A stop that came too late to leave any row out has ended nothing.
    if (rowsLeft === undefined) this.tally.endedEarly = undefined;
    this.tally.rows = this.measure();
    return this.result(
      next,
      reports,
      JSON.stringify({ rows: total, records: this.records, failed, rowsLeft } satisfies MapResult),
    );
  }

  private orderAll(end: Order["end"]): Orders {
    return Array.from({ length: this.threadCount }, (_, thread) => [thread, { pieces: [], permits: 0, end }]);
  }

  private ordersOf(dealt: ReturnType<Dealer["deal"]>, nowMs: number): Orders {
    const permits = this.permits.deal(nowMs);
    return Array.from(new Set([...dealt.keys(), ...permits.keys()]), (thread) => [
      thread,
      { pieces: dealt.get(thread) ?? [], permits: permits.get(thread) ?? 0 },
    ]);
  }

  /** With `mustWait`, no thread gets these orders before the commit is stored. */
  private commit(next: number, reports: readonly Report[], orders: Orders, { mustWait = false } = {}): MasterAnswer {
    const { records, firstFailure, fruitlessCrashes } = this;
    const isHunting = this.crashHunt !== undefined;
    const saved: Saved = {
      deal: this.dealer.save(),
      records,
      firstFailure,
      isHunting,
      fruitlessCrashes,
      struck: this.chaos.spent(),
    };
    this.committedMs = this.host.clock.now();
    this.hasChanged = false;
    this.tally.rows = this.measure();
    const answer = this.release(next, reports, encodeValue(orders, "orders"), encodeValue(saved, "snapshot"));
    // A checkpoint, even one without files, holds its superstep until it is committed.
    // The commit is written later, on this same thread, by when the tally has moved on.
    return { ...answer, tally: structuredClone(answer.tally), checkpointFiles: mustWait ? [] : undefined };
  }

  /** The progress, with its rate. */
  private measure(): RowProgress {
    const { samples, progress } = this;
    const atMs = this.host.clock.now();
    samples.push({ atMs, done: progress.done });
    while (samples.length > 2 && atMs - samples[1]!.atMs > rateWindowMs) samples.shift();
    const [first] = samples as [{ atMs: number; done: number }];
    return {
      ...progress,
      perSecond: atMs > first.atMs ? (1000 * (progress.done - first.done)) / (atMs - first.atMs) : 0,
    };
  }
}

/** A map job's master, inside its interceptors if it has `hooks`. `inner` is the master itself. */
export function createMapMaster(
  settings: MapSettings,
  host: MapMasterHost,
  hooks: MasterHooks | undefined,
): { master: Master; inner: MapMaster } {
  const ending = { from: Infinity };
  const inner = new MapMaster(settings, { ...host, ending });
  const support = supportOf({ kind: "map" });
  return {
    master: hooks ? new InterceptedMaster(inner, { ending, support, hooks, hasAfterJobRound: false }) : inner,
    inner,
  };
}
