// One thread's part in one epoch of a map job: it takes pieces from the master, keeps its calls going, and tells the
// master what has come of them.
//
// It holds only as many rows as it gets through in a few rounds, and gives the rest back when it slows down. So rows
// never wait for a slow thread while another is free.
import { Notifier, childScope, onAbort } from "../../base/scope.js";
import { formatDuration } from "../../base/quantities.js";
import { abandoned } from "../runtime/job-failure.js";
import { Caller, type CallerContext } from "./caller.js";
import {
  noEffort,
  roundMsFor,
  type ChaosPoint,
  type Demand,
  type News,
  type Order,
  type Piece,
  type Settled,
} from "./messages.js";
import { Outcomes, type Outcome } from "./outcomes.js";
import { Permits } from "./permits.js";
import { sizeOf, type Range } from "./range-set.js";
import { RowCursor, type SourceRow } from "./row-cursor.js";

export interface RunnerLink {
  readonly containers: number;
  /** Over all containers. */
  readonly threads: number;
  /** Aborts when the epoch is over. */
  readonly signal: AbortSignal;
  tell(news: News): void;
  /** Is given the reason for a long wait, and undefined once there is none. */
  noteWait(reason: string | undefined): void;
}

/** In rounds: how much work a thread holds, how often it looks at its pace, and how many permits it keeps in stock. */
const rounds = { held: 8, betweenChecks: 2, stocked: 3 };
/** Calls that never wait would otherwise keep orders and timers out. */
const turnMs = 5;
/** Outcomes are sent after a tenth of the epoch's age, within these bounds: soon in a short job, in few pieces in a long one. */
const sendAfterMs = { min: 100, max: 1_000 };
const sendBytes = 2 * 2 ** 20;
const maxSendsAtOnce = 4;
/** A call that has taken this long shows in the job's status. */
const slowCallMs = 10_000;

/** One of the thread's `concurrency` places for a call. */
interface Slot {
  row: SourceRow | undefined;
  sinceMs: number;
}

export class Runner {
  /** Each resolves once its slot has made its last call. The next epoch's slots wait for that. */
  readonly slotsEnded: Promise<void>[];
  /** Resolves at the order to finish, and rejects if the epoch ends first or the input cannot be read. */
  readonly finished: Promise<void>;
  private readonly scope: AbortController;
  private readonly roundMs: number;
  private readonly caller: Caller;
  private readonly cursor: RowCursor;
  private readonly outcomes: Outcomes;
  private readonly permits: Permits;
  private readonly effort = noEffort();
  private readonly changes = new Notifier();
  private readonly slots: Slot[] = [];
  /** Rows that have not been started. */
  private readonly queue: { start: number; end: number; readonly piece: Piece }[] = [];
  private readonly chaos: ChaosPoint[] = [];
  private queuedRows = 0;
  private receivedRows = 0;
  private busySlots = 0;
  private sends = 0;
  /** While it is set, all slots wait for it: for rows to be read, or for the event loop's next turn. */
  private pause: Promise<void> | undefined;
  /** It starts with one row for each slot, since a first call that blocks the thread would keep all that it holds. */
  private pace = { rowsPerMs: 0, rows: 0, busySinceMs: 0 };
  private readonly times: { startMs: number; turnedMs: number; sentMs: number };
  private isStopped = false;
  private isDraining = false;
  private isNewsDue = false;
  private waitReason: string | undefined;
  private end!: { resolve(): void; reject(error: unknown): void };

  constructor(
    private readonly context: CallerContext,
    private readonly link: RunnerLink,
    earlier: Runner | undefined,
  ) {
    const { clock, settings, source, host } = context;
    const startMs = clock.now();
    this.scope = childScope(link.signal);
    const { signal } = this.scope;
    this.times = { startMs, turnedMs: startMs, sentMs: startMs };
    this.roundMs = roundMsFor(link.containers);
    this.cursor = new RowCursor(source.input);
    this.outcomes = new Outcomes(host);
    this.permits = new Permits(clock, this.effort, () => this.tellSoon());
    const takePermit = settings.callsPerSecond === Infinity ? () => undefined : () => this.permits.take();
    this.caller = new Caller(context, this.effort, takePermit, signal);
    this.finished = new Promise((resolve, reject) => (this.end = { resolve, reject }));
    const ended = earlier?.slotsEnded ?? [];
    this.slotsEnded = Array.from({ length: settings.concurrency }, (_, at) => this.runSlot(ended[at]).catch(this.fail));
    clock.every(rounds.betweenChecks * this.roundMs, signal, () => this.check());
    onAbort(signal, () => this.stop());
  }

  take({ pieces, permits, end }: Order): void {
    if (end === "finish") {
      this.end.resolve();
      return this.scope.abort();
    }
    if (this.isIdle()) this.pace.busySinceMs = this.context.clock.now();
    for (const piece of pieces) {
      this.queue.push({ start: piece.start, end: piece.end, piece });
      this.queuedRows += sizeOf(piece);
      this.receivedRows += sizeOf(piece);
      this.chaos.push(...(piece.chaos ?? []));
    }
    this.permits.add(permits);
    this.isDraining ||= end === "drain";
    if (this.isDraining) this.check();
    if (pieces.length > 0) this.changes.notify();
    this.tellSoon();
  }

  /** The news that follows `teardown`. */
  lastNews(): News {
    return { ...this.newsOf([], []), isIdle: true, hasFinished: true };
  }

  private readonly fail = (error: unknown): void => {
    this.end.reject(error);
    this.scope.abort();
  };

  private stop(): void {
    this.isStopped = true;
    this.end.reject(abandoned());
    // The calls that wait for a permit then find that the epoch is over.
    this.permits.add(this.slots.length);
    this.noteWait(undefined);
    void Promise.resolve(this.pause)
      .finally(() => this.cursor.close())
      .catch(() => undefined);
  }

  private isIdle(): boolean {
    return this.queuedRows === 0 && this.busySlots === 0;
  }

  private async runSlot(earlier: Promise<void> | undefined): Promise<void> {
    const { clock, settings } = this.context;
    const { signal } = this.scope;
    await earlier;
    const slot: Slot = { row: undefined, sinceMs: 0 };
    this.slots.push(slot);
    this.tellSoon();
    slot.sinceMs = clock.now();
    while (!this.isStopped) {
      const next = this.queue[0];
      if (this.pause || !next || this.sends >= maxSendsAtOnce) {
        await (this.pause ?? this.changes.changed(signal));
        slot.sinceMs = clock.now();
        continue;
      }
      const { start, piece } = next;
      const end = Math.min(next.end, start - (start % settings.batchSize) + settings.batchSize);
      const rows = this.cursor.peek(start, end);
      if (!rows || slot.sinceMs - this.times.turnedMs > turnMs) {
        this.pauseFor(
          rows ? new Promise((resolve) => clock.soon(resolve)) : this.cursor.read(start, end, piece.chunks),
        );
        continue;
      }

      next.start = end;
      if (end === next.end) this.queue.shift();
      this.queuedRows -= rows.length;
      this.busySlots++;
      slot.row = rows[0];
      const settling = this.settle(rows, piece);
      const outcome = settling instanceof Promise ? await settling : settling;
      slot.row = undefined;
      this.busySlots--;
      const nowMs = clock.now();
      this.effort.callMs += nowMs - slot.sinceMs;
      slot.sinceMs = nowMs;
      this.pace.rows += rows.length;
      this.outcomes.add(start, end, piece.partition, outcome);
      if (this.isIdle()) this.check(true);
      else if (this.outcomes.size >= sendBytes) this.send();
    }
  }

  private pauseFor(work: Promise<void>): void {
    this.pause = work.then(() => {
      this.pause = undefined;
      this.times.turnedMs = this.context.clock.now();
    });
  }

  private settle(rows: SourceRow[], { crash }: Piece): Outcome | Promise<Outcome> {
    // How an end is seen depends on other failures at that moment, so it is in the message and not in the output.
    if (crash !== undefined)
      return this.caller.fail(rows[0]!, `Its container ${crash}. `, "It ended its container, again and again.");
    if (this.chaos.length === 0) return this.caller.settle(rows);
    const point = this.chaos.find(({ row }) => row >= rows[0]!.number && row <= rows.at(-1)!.number);
    return point ? this.settleWithChaos(rows, point) : this.caller.settle(rows);
  }

  private async settleWithChaos(rows: SourceRow[], { victim }: ChaosPoint): Promise<Outcome> {
    await this.caller.settle(rows);
    if (victim === "container") this.context.host.crash();
    return this.caller.settle(rows);
  }

  /** Measures the pace, gives back what is too much at that pace, and sends the outcomes if they are due. */
  private check(hasRunDry = false): void {
    if (this.isStopped || (this.isIdle() && !hasRunDry)) return;
    const { pace, times, outcomes } = this;
    const nowMs = this.context.clock.now();
    const busyMs = Math.max(nowMs - pace.busySinceMs, 0.01);
    this.pace = { rowsPerMs: pace.rows / busyMs, rows: 0, busySinceMs: nowMs };
    this.giveBack(this.isDraining ? 0 : 2 * this.wantedRows());
    const dueMs = Math.min(Math.max((nowMs - times.startMs) / 10, sendAfterMs.min), sendAfterMs.max);
    const isDue = hasRunDry || this.isDraining || outcomes.hasFailure || nowMs - times.sentMs >= dueMs;
    if (isDue && !outcomes.isEmpty) this.send();
    this.noteSlowCall(nowMs);
    this.tellSoon();
  }

  /** How many rows it wants in its queue. */
  private wantedRows(): number {
    const rowsForSlots = this.slots.length * this.context.settings.batchSize;
    return rowsForSlots + Math.floor(this.pace.rowsPerMs * rounds.held * this.roundMs);
  }

  private giveBack(keptRows: number): void {
    const { queue } = this;
    const { batchSize } = this.context.settings;
    const returned: Range[] = [];
    while (this.queuedRows > keptRows) {
      const last = queue.at(-1)!;
      const cut = last.end - (this.queuedRows - keptRows);
      const start = Math.max(last.start, cut - (cut % batchSize));
      returned.push({ start, end: last.end });
      this.queuedRows -= last.end - start;
      last.end = start;
      if (start === last.start) queue.pop();
    }
    if (returned.length > 0) this.link.tell(this.newsOf([], returned));
  }

  private send(): void {
    this.sends++;
    this.times.sentMs = this.context.clock.now();
    this.outcomes.take().then((settled) => {
      this.sends--;
      if (this.isStopped) return;
      if (this.sends === maxSendsAtOnce - 1) this.changes.notify();
      this.link.tell(this.newsOf(settled, []));
    }, this.fail);
  }

  private tellSoon(): void {
    if (this.isNewsDue) return;
    this.isNewsDue = true;
    this.context.clock.soon(() => {
      this.isNewsDue = false;
      if (!this.isStopped) this.link.tell(this.newsOf([], []));
    });
  }

  private newsOf(settled: Settled[], returned: Range[]): News {
    const effort = { ...this.effort };
    Object.assign(this.effort, noEffort());
    const isIdle = this.isIdle() && this.sends === 0;
    return { settled, returned, effort, demand: this.demand(), isIdle, hasFinished: false };
  }

  private demand(): Demand {
    const { batchSize, callsPerSecond } = this.context.settings;
    const { receivedRows, queuedRows } = this;
    const startedRows = receivedRows - queuedRows;
    const freeRows = (this.slots.length - this.busySlots) * batchSize;
    const stocked = Math.floor((callsPerSecond * rounds.stocked * this.roundMs) / 1000 / this.link.threads);
    // It asks for much at a time, since each piece may cost a search in the input.
    const isLow = queuedRows <= this.wantedRows() / 2;
    return {
      rows: isLow ? startedRows + freeRows + this.wantedRows() : 0,
      rowsNeeded: startedRows + freeRows,
      permits: this.permits.demand(Math.min(stocked, Math.ceil(queuedRows / batchSize))),
      permitsReceived: this.permits.received,
    };
  }

  private noteSlowCall(nowMs: number): void {
    const slow = this.slots.find(({ row, sinceMs }) => row && nowMs - sinceMs > slowCallMs);
    const place = slow && this.context.source.placeOf(slow.row!);
    const waited = `has taken over ${formatDuration(slowCallMs)}, in its call or waiting for its turn`;
    this.noteWait(place && `Row ${place.row} of ${place.file} ${waited}.`);
  }

  private noteWait(reason: string | undefined): void {
    if (reason !== this.waitReason) this.link.noteWait(reason);
    this.waitReason = reason;
  }
}
