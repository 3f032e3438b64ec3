// Shares the resource-manager's one thread among the callers of the public API. Each team starts one call in a turn of
// the event loop and has only a few worked on at once, so a team that floods delays its own calls and no other's. What
// a team may hold open is limited too, so one that stops reading cannot use up the memory.
import type { Clock } from "../../../base/clock.js";
import { LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";

const callsAtOnce = 16;
/** A call that takes longer than this is waiting for something, and lets the next begin. */
const longestTurnMs = 250;

const allowances = {
  calls: [limits.openCalls, "calls open"],
  streams: [limits.openStreams, "uploads and streams of logs open"],
  downloads: [limits.openDownloads, "streams of results, files and records open"],
  watchedJobs: [limits.watchedJobs, "jobs in its watches"],
} satisfies Record<string, [limit: number, what: string]>;

type Allowance = keyof typeof allowances;

/** What a call holds from its turn to its end, besides being a call. */
export type Holding = Partial<Record<Exclude<Allowance, "calls">, number>>;

export interface Admission {
  /** Lets the team's next call begin. */
  readonly endTurn: () => void;
  readonly close: () => void;
}

class TeamLine {
  private readonly open: Record<Allowance, number> = { calls: 0, streams: 0, downloads: 0, watchedJobs: 0 };
  private readonly waiting = new Set<() => void>();
  private working = 0;
  private hasJustStarted = false;

  constructor(
    private readonly clock: Clock,
    private readonly team: string,
  ) {}

  async enter(holding: Holding, signal: AbortSignal | undefined): Promise<Admission> {
    const releases = [this.take("calls", 1)];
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
    return { endTurn, close };
  }

  /** Returns the function that gives it back. */
  private take(allowance: Allowance, count: number): () => void {
    const [limit, what] = allowances[allowance];
    if (this.open[allowance] + count > limit) {
      const who = this.team === "" ? "The cluster's token" : `Team ${this.team}`;
      throw new LockstepError("too-large", `${who} may have at most ${limit} ${what}. Let some end first.`);
    }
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
    this.clock.soon(() => {
      this.hasJustStarted = false;
      this.startNext();
    });
    start();
  }
}

export class CallGate {
  private readonly lines = new Map<string, TeamLine>();

  constructor(private readonly clock: Clock) {}

  /** Resolves at the call's turn. It rejects as "too-large" past a limit, at once if that is the one on calls. */
  enter(team: string, holding: Holding, signal?: AbortSignal): Promise<Admission> {
    if (!this.lines.has(team)) this.lines.set(team, new TeamLine(this.clock, team));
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
}
