import type { Clock } from "../base/clock.js";
import { limits } from "../base/limits.js";
import { Throttle } from "../base/throttle.js";
import { shortened } from "../base/wording.js";
import type { AttachRequestInit, Failure, Progress, Timings } from "../proto/generated/index.js";
import type { Task } from "./task.js";

export type Outcome = { succeeded: true } | { paused: true } | { failure: Failure };

/** Times and progress can change with every superstep, and nobody reads them that often. */
const leastRestMs = 100;

/** What a container tells its application-master. */
export class Status {
  /** Undefined while there is no stream. */
  send: ((report: AttachRequestInit) => void) | undefined;
  /** Set where the master is. */
  takeTimings: (() => Timings | undefined) | undefined;
  private task: Task | undefined;
  private progress: Progress | undefined;
  private outcome: Outcome | undefined;
  /** By who waits. */
  private readonly waits = new Map<string, string>();
  private activity: string | undefined;
  private isMap = false;
  private readonly progressReports: Throttle;

  constructor(
    clock: Clock,
    private readonly redact: (text: string) => string,
    private readonly identity: Pick<AttachRequestInit, "pid" | "dataAddress">,
  ) {
    this.progressReports = new Throttle(clock, leastRestMs, () => this.report());
  }

  report(): void {
    const { task, progress, outcome, waits } = this;
    const reason = [...waits.values()].at(-1) ?? this.activity;
    this.progressReports.withdraw();
    this.send?.({
      ...this.identity,
      isMap: this.isMap,
      epochNumber: task?.epoch.number,
      epochId: task?.epoch.id,
      epochAdoption: task?.epoch.adoption,
      partitions: task?.inputs.map(({ partition }) => partition),
      progress,
      timings: this.takeTimings?.(),
      reason: reason && this.shown(reason),
      ...outcome,
    });
  }

  noteTask(task: Task): void {
    this.task = task;
    this.progress = undefined;
    this.outcome = undefined;
    this.activity = undefined;
    this.takeTimings = undefined;
    this.waits.clear();
    this.report();
    this.progressReports.endRest(leastRestMs);
  }

  noteMapJob(): void {
    this.isMap = true;
    this.report();
  }

  noteProgress(progress: Progress): void {
    this.progress = progress;
    this.reportSoon();
  }

  /**
   * Reports at once, with the progress that a commit has just brought. The next is due within `intervalMs`, and what
   * changes meanwhile waits for it, so reports are paced as commits are.
   */
  noteCommit(intervalMs: number): void {
    this.progressReports.endRest(Math.max(leastRestMs, 1.25 * intervalMs));
  }

  /** Reports now, unless it has just done so for progress. It then reports when that rest is over. */
  reportSoon(): void {
    this.progressReports.request();
  }

  /** `reason` is undefined once the wait is over. */
  noteWait(who: string, reason: string | undefined): void {
    if (reason === this.waits.get(who)) return;
    if (reason === undefined) this.waits.delete(who);
    else this.waits.set(who, reason);
    this.report();
  }

  /** What the container does for the rest of the epoch. Any wait is shown in its place, since that names a cause. */
  noteActivity(activity: string): void {
    this.activity = activity;
    this.report();
  }

  /** An epoch's first outcome stands. */
  noteOutcome(outcome: Outcome): void {
    this.outcome ??=
      "failure" in outcome
        ? { failure: { ...outcome.failure, message: this.shown(outcome.failure.message) } }
        : outcome;
    this.report();
  }

  /** Secrets are hidden first, since a part of one would not be found. */
  private shown(text: string): string {
    return shortened(this.redact(text), limits.errorLength);
  }
}
