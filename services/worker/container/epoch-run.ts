import type { Epoch, Failure, Task } from "../../../proto/generated/index.js";
import { hasCode, messageOf } from "../../../sdk/errors.js";
import type { Credentials } from "../../../sdk/rpc/credentials.js";
import type { Link } from "../../../sdk/rpc/transport.js";
import { pause, whileUnavailable } from "../../../sdk/rpc/retry.js";
import { patienceInLeases } from "../../common/failure-table.js";
import { childScope } from "../../../base/scope.js";
import { dialBarrier, type SyncTarget } from "./dial.js";
import type { SyncMessage } from "./dial.js";
import type { Assignment } from "../assignment.js";
import type { Crew } from "./crew.js";
import type { DataPlane } from "./data-plane/data-plane.js";
import type { EpochPlane } from "./data-plane/epoch-plane.js";
import { openThreadPort } from "./data-plane/thread-port.js";
import { keepDirectLine } from "./direct-dialler.js";
import { ThreadError } from "./job-thread.js";
import { MasterRun } from "./master-run.js";
import { createParticipant, step, type Event } from "./participant.js";
import type { Status } from "./status.js";

export interface EpochContext {
  readonly assignment: Assignment;
  readonly credentials: Credentials;
  readonly crew: Crew;
  readonly status: Status;
  readonly dataPlane: DataPlane;
  readonly redact: (text: string) => string;
  /** To the replica that the epoch names. */
  readonly barrier: Link;
}

function failureOfCall(error: unknown): Failure {
  // These are how the sync-barrier refuses an epoch that is no longer the job's, and a token that was withdrawn.
  const isRefused = hasCode(error, "not-found", "conflict", "unauthenticated");
  return { code: isRefused ? "FAILURE_CODE_EPOCH_BROKEN" : "FAILURE_CODE_JOB_ERROR", message: messageOf(error) };
}

/** Connects a container's threads to one epoch's barrier. */
export class EpochRun {
  readonly epoch: Epoch;
  private readonly scope = childScope();
  private readonly participant = createParticipant();
  private readonly plane: EpochPlane;
  private readonly master: MasterRun | undefined;
  private readonly target: SyncTarget;
  /** True if the job's thread has a line of its own. This one then brings the loading's arrival, and shows life. */
  private readonly isDirect: boolean;
  private hasFailedTransfer = false;
  private send: (request: SyncMessage) => void = () => undefined;

  constructor(
    private readonly context: EpochContext,
    task: Task,
  ) {
    const { signal } = this.scope;
    this.epoch = task.epoch!;
    const {
      assignment: { containerId, submission, leaseMs },
      credentials,
    } = context;
    this.target = { address: this.epoch.barrierAddress, epochId: this.epoch.id, credentials, leaseMs };
    this.isDirect = submission.spec.threads === 1 && submission.spec.quorum === 0;
    this.plane = context.dataPlane.enter(this.epoch, submission.spec.threads > 1, {
      waiting: (reason) => signal.aborted || context.status.noteWait("pull", reason),
      failed: this.failTransfer,
    });
    this.load(task).catch(this.fail);
    if (this.epoch.master === containerId) this.master = new MasterRun(context, this.epoch, signal, this.fail);
    whileUnavailable(() => this.sync(), { signal }).catch(this.fail);
  }

  pause(): void {
    this.master?.pause();
  }

  abandon(): void {
    this.scope.abort();
  }

  private async load(task: Task): Promise<void> {
    const arrival = await this.context.crew.load(task, (holders) =>
      openThreadPort(this.plane, holders, this.scope.signal, this.failTransfer),
    );
    this.handle({ kind: "computed", arrival });
    const { signal } = this.scope;
    if (!this.isDirect || signal.aborted) return;
    const line = keepDirectLine(this.target, this.master, signal, {
      waiting: (reason) => signal.aborted || this.context.status.noteWait("direct line", reason),
      failed: this.fail,
    });
    await this.context.crew.goDirect(line, this.master?.terms);
  }

  private sync(): Promise<void> {
    return dialBarrier(this.target, this.scope.signal, {
      opened: (send) => {
        this.send = send;
        this.handle({ kind: "connected" });
      },
      received: ({ release, arrival }) =>
        this.handle(release ? { kind: "released", release } : { kind: "delivered", delivery: arrival }),
    });
  }

  private handle(event: Event): void {
    if (this.scope.signal.aborted || this.hasFailedTransfer) return;
    if (this.isDirect && (event.kind === "released" || event.kind === "delivered")) return;
    if ("release" in event) this.plane.advance(event.release.superstep);
    for (const effect of step(this.participant, event)) {
      if (effect.kind === "send") this.send(effect.request);
      else if (effect.kind === "compute") {
        const { superstep, value } = effect.release;
        this.context.crew
          .step(superstep, value)
          .then((arrival) => this.handle({ kind: "computed", arrival }), this.fail);
      } else {
        this.master!.answer(effect.delivery).then(
          (release) => release && this.handle({ kind: "answered", release }),
          this.fail,
        );
      }
    }
  }

  /** After a failure of the data plane nothing more goes to the barrier, since it might lack a part. */
  private readonly failTransfer = (failure: Failure): void => {
    this.fail(new ThreadError(failure));
    if (failure.code !== "FAILURE_CODE_STOPPED") this.hasFailedTransfer = true;
  };

  private readonly fail = (error: unknown): void => {
    const { code, message } = error instanceof ThreadError ? error.failure : failureOfCall(error);
    if (code === "FAILURE_CODE_STOPPED") void this.expectEnd();
    else if (!this.scope.signal.aborted) this.context.status.noteOutcome({ failure: { code, message } });
  };

  /** A thread drops its work only when the epoch is ending. If no end comes, the barrier would wait for ever. */
  private async expectEnd(): Promise<void> {
    const { containerId, leaseMs } = this.context.assignment;
    await pause(patienceInLeases.peer * leaseMs, this.scope.signal);
    const message = `Container ${containerId} dropped its work in epoch ${this.epoch.number}.`;
    this.fail(new ThreadError({ code: "FAILURE_CODE_EPOCH_BROKEN", message }));
  }
}
