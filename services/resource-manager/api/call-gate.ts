// Shares the resource-manager's one thread among the callers of the public API. Each team starts one call in a turn of
// the event loop and has only a few worked on at once, so a team that floods delays its own calls and no other's. What
// a team may hold open is limited too, so one that stops reading cannot use up the memory.
import type { Clock } from "../../../base/clock.js";
import { LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";

const callsAtOnce = 16;
/** A call that takes longer than this is waiting for something, and lets the next begin. */
const longestTurnMs = 250;
/**
 * Another team's call takes several turns of the event loop, and would meet one of a flood in each. So while others are
 * calling, a team with a line of calls rests after each, for so many times as long as that one took.
 */
const rest = { factor: 4, longestMs: 100, whileOthersWithinMs: 1_000 };

/** Downloads past their limit wait for a place, unless none of those that are open has been read for this long. */
const stalledMs = 10_000;

const allowances = {
  calls: [limits.openCalls, "calls open"],
  streams: [limits.openStreams, "uploads and streams of logs open"],
  watchedJobs: [limits.watchedJobs, "jobs in its watches"],
} satisfies Record<string, [limit: number, what: string]>;

type Allowance = keyof typeof allowances;

/** What a call holds from its turn to its end, besides being a call. */
export type Holding = Partial<Record<Exclude<Allowance, "calls">, number>> & { readonly isDownload?: boolean };

export interface Admission {
  /** Says that a stream has a response to send. The first lets the team's next call begin. */
  readonly responding: () => void;
  readonly close: () => void;
}

const refusal = (team: string, limit: number, what: string): LockstepError =>
  new LockstepError("too-large", `${team === "" ? "The cluster's token" : `Team ${team}`} may have at most ${limit} ${what}.`);

/** A team's places for streams of results, files and records. One download of a folder takes several. */
class DownloadPlaces {
  private taken = 0;
  private movedAtMs = 0;
  private readonly waiting = new Set<{ resolve: () => void; reject: (error: Error) => void }>();
  private cancelTimer: (() => void) | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly team: string,
  ) {}

  noteMovement(): void {
    this.movedAtMs = this.clock.now();
  }

  async take(): Promise<void> {
    if (this.taken < limits.openDownloads) this.taken++;
    else {
      await new Promise<void>((resolve, reject) => {
        this.waiting.add({ resolve, reject });
        this.refuseIfStalled();
      });
    }
    this.noteMovement();
  }

  /** The place goes straight to the first that waits. */
  release(): void {
    const [next] = this.waiting;
    if (next) this.waiting.delete(next);
    else this.taken--;
    if (this.waiting.size === 0) this.cancelTimer?.();
    next?.resolve();
  }

  private refuseIfStalled(): void {
    this.cancelTimer?.();
    const leftMs = this.movedAtMs + stalledMs - this.clock.now();
    if (leftMs > 0) {
      this.cancelTimer = this.clock.after(leftMs, () => this.refuseIfStalled());
      return;
    }
    const what = "streams of results, files and records open, and it has that many which it does not read";
    for (const { reject } of this.waiting) reject(refusal(this.team, limits.openDownloads, what));
    this.waiting.clear();
  }
}

class TeamLine {
  private readonly open: Record<Allowance, number> = { calls: 0, streams: 0, watchedJobs: 0 };
  private readonly waiting = new Set<() => void>();
  private readonly downloads: DownloadPlaces;
  private working = 0;
  private hasJustStarted = false;
  calledAtMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly team: string,
    private readonly areOthersCalling: () => boolean,
  ) {
    this.downloads = new DownloadPlaces(clock, team);
  }

  async enter({ isDownload, ...holding }: Holding, signal: AbortSignal | undefined): Promise<Admission> {
    this.calledAtMs = this.clock.now();
    const releases = [this.take("calls", 1)];
    if (isDownload) {
      await this.downloads.take().catch((error: unknown) => {
        releases[0]!();
        throw error;
      });
      releases.push(() => this.downloads.release());
    }
    await new Promise<void>((start) => {
      this.waiting.add(start);
      this.startNext();
    });
    let isOwnTurn = true;
    const endTurn = (): void => {
      if (!isOwnTurn) return;
      isOwnTurn = false;
      cancelTimer();
      this.working--;
      this.startNext();
    };
    const cancelTimer = this.clock.after(longestTurnMs, endTurn);
    const close = (): void => {
      endTurn();
      for (const release of releases.splice(0)) release();
    };
    try {
      if (signal?.aborted) throw new LockstepError("unavailable", "The caller has given up.");
      for (const [allowance, count] of Object.entries(holding)) releases.push(this.take(allowance as Allowance, count));
    } catch (error) {
      close();
      throw error;
    }
    const responding = (): void => {
      if (isDownload) this.downloads.noteMovement();
      endTurn();
    };
    return { responding, close };
  }

  /** Returns the function that gives it back. */
  private take(allowance: Allowance, count: number): () => void {
    const [limit, what] = allowances[allowance];
    if (this.open[allowance] + count > limit) throw refusal(this.team, limit, what);
    this.open[allowance] += count;
    return () => {
      this.open[allowance] -= count;
    };
  }

  private startNext(): void {
    if (this.hasJustStarted || this.working >= callsAtOnce) return;
    const [start] = this.waiting;
    if (!start) return;
    this.waiting.delete(start);
    this.working++;
    this.hasJustStarted = true;
    const { clock } = this;
    const startedAtMs = clock.now();
    const goOn = (): void => {
      this.hasJustStarted = false;
      this.startNext();
    };
    clock.soon(() => {
      if (this.waiting.size < callsAtOnce || !this.areOthersCalling()) return goOn();
      clock.after(Math.min(rest.factor * (clock.now() - startedAtMs), rest.longestMs), goOn);
    });
    start();
  }
}

export class CallGate {
  private readonly lines = new Map<string, TeamLine>();

  constructor(private readonly clock: Clock) {}

  /** Resolves at the call's turn. It rejects as "too-large" past a limit, at once if that is the one on calls. */
  enter(team: string, holding: Holding, signal?: AbortSignal): Promise<Admission> {
    if (!this.lines.has(team)) this.lines.set(team, new TeamLine(this.clock, team, () => this.areOthersCalling(team)));
    return this.lines.get(team)!.enter(holding, signal);
  }

  async run<Value>(team: string, holding: Holding, signal: AbortSignal | undefined, work: () => Value | Promise<Value>): Promise<Value> {
    const { close } = await this.enter(team, holding, signal);
    try {
      return await work();
    } finally {
      close();
    }
  }

  private areOthersCalling(team: string): boolean {
    const sinceMs = this.clock.now() - rest.whileOthersWithinMs;
    return [...this.lines].some(([name, { calledAtMs }]) => name !== team && calledAtMs > sinceMs);
  }
}
