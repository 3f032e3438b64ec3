// A job from its acceptance until its end has been stored, and the status that clients see of it.
import type { Logger } from "pino";
import { Notifier } from "../../../base/scope.js";
import { shortened } from "../../../base/wording.js";
import { statusReportFrom } from "../../../cluster/command-ledger.js";
import type { FinalRecord, Submission } from "../../../cluster/records.js";
import { traceIdOf } from "../../../cluster/telemetry/spans.js";
import type { Job, Progress, StatusReport } from "../../../proto/generated/index.js";

const noProgress: Progress = { supersteps: 0, counters: [], metrics: [], warnings: [], uncommittedSupersteps: 0 };
/** The longest error or reason in a summary. */
const summaryTextLength = 300;
const waitingForOwner = "Waiting for an application-master to take the job.";

export class ActiveJob {
  readonly changes = new Notifier();
  /** Set once the job begins to end. It resolves once the end is stored, or the term is over. */
  ending: Promise<void> | undefined;
  /** Resolves once its end is stored and shown. */
  readonly ended: Promise<void>;
  /** Aborts when it begins to end, or the term is over. */
  readonly beforeEnd = new AbortController();
  /** The latest adoption whose owner has called. An earlier owner is refused. */
  adoption = 0;
  /** The application-master of that adoption. */
  ownerAddress: string | undefined;
  /** A client has asked to cancel it, perhaps after it had begun to end. */
  isCancelled = false;
  /** Who that client is, on a cluster with teams. */
  cancelledBy: string | undefined;
  /** True once it has left the backlog, and so is for an application-master to drive. */
  isActivated = false;
  /** The time in the final record that this leader proposes. It stays the same, so a record whose answer was lost is known. */
  proposedEndMs: number | undefined;
  /** The steps of an end are repeated until all succeed, but the end is reported once. */
  isEndReported = false;
  private statusReport: StatusReport = { progress: null, epochs: 0, reason: "", containers: [] };
  /** What the resource-manager itself waits for. The status shows it in place of the application-master's reason. */
  private waitReason = waitingForOwner;
  private waitingFor: string[] = [];
  /** Why it lacks containers, though it runs. */
  private shortfall = "";
  private onEnded!: () => void;
  private final: Job | undefined;

  constructor(
    public submission: Submission,
    readonly log: Logger,
    private readonly scheduler: { whyInBacklog(jobId: string): string | undefined },
  ) {
    if (submission.spec.commands) this.statusReport = statusReportFrom(submission.spec.commands);
    this.ended = new Promise((resolve) => {
      this.onEnded = resolve;
    });
  }

  /** A job joins the queue once it waits for no other. */
  get queuedAtMs(): number {
    return Math.max(this.submission.submittedAtMs, this.submission.waitedUntilMs);
  }

  // What a listing sorts and filters by, under the names that a status has.

  get jobId(): string {
    return this.submission.jobId;
  }

  get submittedAtMs(): number {
    return this.submission.submittedAtMs;
  }

  get team(): string | undefined {
    return this.submission.team || undefined;
  }

  get name(): string {
    return this.submission.spec.name;
  }

  get builtin(): string {
    return this.submission.spec.builtin ?? "";
  }

  get labels(): Job["labels"] {
    return this.submission.spec.labels;
  }

  get state(): Job["state"] {
    return this.final?.state ?? (this.statusReport.epochs > 0 ? "JOB_STATE_RUNNING" : "JOB_STATE_PENDING");
  }

  /** Without its shortfall, the job has a reason only if it is held up. */
  status({ withShortfall = true } = {}): Job {
    const { jobId, spec, traceparent, submittedAtMs } = this.submission;
    const { progress, epochs, reason, containers } = this.statusReport;
    if (this.final) return this.final;
    // An application-master without containers passes on the scheduler's reason itself.
    const shortfall = withShortfall && !this.ending && !reason.includes(this.shortfall) ? this.shortfall : "";
    const inBacklog = this.isActivated || this.ending ? undefined : this.scheduler.whyInBacklog(jobId);
    return {
      jobId,
      name: spec.name,
      team: this.team,
      state: this.state,
      reason: inBacklog ?? (this.waitReason || `${shortfall} ${reason}`.trim()),
      error: "",
      errorCode: "JOB_ERROR_CODE_UNSPECIFIED",
      progress: progress ?? noProgress,
      epochs,
      partitions: spec.partitions,
      seed: spec.seed,
      traceId: traceIdOf(traceparent),
      submittedAtMs,
      endedAtMs: 0,
      containers,
      builtin: this.builtin,
      labels: spec.labels,
      pageUrl: "",
      metricHistory: [],
      waitingFor: this.waitingFor,
    };
  }

  /** Known progress is kept, since an owner that has just adopted the job may not know it yet. */
  setStatusReport(statusReport: StatusReport): void {
    const { progress, epochs } = this.statusReport;
    this.statusReport = {
      ...statusReport,
      progress: statusReport.progress ?? progress,
      epochs: Math.max(statusReport.epochs, epochs),
    };
    this.changes.notify();
  }

  /** `waitingFor` names the jobs, if it is other jobs that it waits for. */
  setWaitReason(waitReason: string, waitingFor: string[] = []): void {
    this.waitReason = waitReason;
    this.waitingFor = waitingFor;
    this.changes.notify();
  }

  setShortfall(shortfall: string): void {
    if (shortfall === this.shortfall) return;
    this.shortfall = shortfall;
    this.changes.notify();
  }

  /** Takes the submission that stands once the job's wait for others is over. */
  resolve(submission: Submission): void {
    this.submission = submission;
    this.setWaitReason(waitingForOwner);
  }

  setFinal(final: Job): void {
    this.final = final;
    this.onEnded();
    this.changes.notify();
  }
}

export const hasEnded = ({ state }: Pick<Job, "state">): boolean =>
  state !== "JOB_STATE_PENDING" && state !== "JOB_STATE_RUNNING";

export const hasSucceeded = ({ state }: Pick<Job, "state">): boolean => state === "JOB_STATE_SUCCEEDED";

export const statusOf = (job: ActiveJob | FinalRecord): Job => (job instanceof ActiveJob ? job.status() : job.job);

export const teamOf = (job: ActiveJob | FinalRecord): string =>
  (job instanceof ActiveJob ? job.team : job.job.team) ?? "";

/** A status that is small enough for a full page of a listing to fit in one message. */
export function summaryOf(job: Job): Job {
  const progress = job.progress && { ...job.progress, counters: [], metrics: [], warnings: [] };
  if (progress?.commands) {
    const groups = progress.commands.groups.map((group) => ({ ...group, restartCause: undefined }));
    progress.commands = { ...progress.commands, groups };
  }
  const error = shortened(job.error, summaryTextLength);
  return {
    ...job,
    progress,
    containers: [],
    waitingFor: [],
    metricHistory: [],
    error,
    reason: shortened(job.reason, summaryTextLength),
  };
}
