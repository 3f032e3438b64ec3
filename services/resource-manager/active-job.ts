import type { Logger } from "pino";
import type { Job, Progress, StatusReport } from "../../proto/generated/index.js";
import { statusReportFrom } from "../common/command-ledger.js";
import type { Submission } from "../common/records.js";
import { Notifier } from "../../base/scope.js";
import { traceIdOf } from "../common/traceparent.js";

const noProgress: Progress = { supersteps: 0, counters: [], metrics: [], warnings: [], uncommittedSupersteps: 0 };

/** A job from its acceptance until its end has been published. */
export class ActiveJob {
  readonly changes = new Notifier();
  /** Set once the job begins to end. It resolves when clients may be told. */
  ending: Promise<void> | undefined;
  /** The latest adoption whose owner has called. An earlier owner is refused. */
  adoption = 0;
  /** A client has asked to cancel it, perhaps after it had begun to end. */
  isCancelled = false;
  private statusReport: StatusReport = { progress: null, epochs: 0, reason: "", containers: [] };
  /** A wait of the resource-manager's own, which goes before the application-master's reason. */
  private obstacle = "Waiting for an application-master to take the job.";
  private final: Job | undefined;

  constructor(
    readonly submission: Submission,
    readonly log: Logger,
  ) {
    if (submission.spec.commands) this.statusReport = statusReportFrom(submission.spec.commands);
  }

  status(): Job {
    const { jobId, spec, traceparent, submittedAtMs } = this.submission;
    const { progress, epochs, reason, containers } = this.statusReport;
    return (
      this.final ?? {
        jobId,
        name: spec.name,
        state: epochs > 0 ? "JOB_STATE_RUNNING" : "JOB_STATE_PENDING",
        reason: this.obstacle || reason,
        error: "",
        progress: progress ?? noProgress,
        epochs,
        partitions: spec.partitions,
        seed: spec.seed,
        traceId: traceIdOf(traceparent),
        submittedAtMs,
        endedAtMs: 0,
        containers,
        builtin: spec.builtin ?? "",
        labels: spec.labels,
        pageUrl: "",
      }
    );
  }

  /** An owner that has just adopted the job may not know its progress yet. */
  noteStanding(statusReport: StatusReport): void {
    const { progress, epochs } = this.statusReport;
    this.statusReport = {
      ...statusReport,
      progress: statusReport.progress ?? progress,
      epochs: Math.max(statusReport.epochs, epochs),
    };
    this.changes.notify();
  }

  noteObstacle(obstacle: string): void {
    this.obstacle = obstacle;
    this.changes.notify();
  }

  noteEnd(final: Job): void {
    this.final = final;
    this.changes.notify();
  }
}

export const hasEnded = ({ state }: Job): boolean => state !== "JOB_STATE_PENDING" && state !== "JOB_STATE_RUNNING";
