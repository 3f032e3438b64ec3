// The main thread's part in one epoch: it has the threads load, holds the gRPC stream to the barrier, starts the
// superstep driver, and reports how the epoch ends here.
import { hasCode, messageOf } from "../../base/errors.js";
import { retry } from "../../base/retry.js";
import { childScope, onAbort } from "../../base/scope.js";
import type { Credentials } from "../../cluster/credentials.js";
import { patienceInLeases } from "../../cluster/failure-table.js";
import type { Link } from "../../cluster/rpc/transport.js";
import type { MapSettings } from "../../engine/map/messages.js";
import { FailureError, failureOf } from "../../engine/runtime/job-failure.js";
import type { Failure, SyncRequestInit } from "../../proto/generated/index.js";
import { barrierService } from "../../proto/schema.js";
import type { Assignment } from "../assignment.js";
import { Master } from "../commit/master.js";
import type { DataPlane, EpochPlane } from "../data-plane/data-plane.js";
import { serveExchange, type FromExchange, type ToExchange } from "../data-plane/exchange.js";
import type { ContainerPlatform } from "../platform.js";
import type { Status } from "../status.js";
import { peerFinder, type EpochView, type Task } from "../task.js";
import type { ThreadPool } from "../threads/thread-pool.js";
import { SuperstepDriver, type DriverSettings, type FromDriver, type SuperstepWork, type ToDriver } from "./driver.js";
import { mapWork } from "./map-work.js";

export interface EpochContext {
  readonly platform: ContainerPlatform;
  readonly assignment: Assignment;
  readonly credentials: Credentials;
  readonly threads: ThreadPool;
  readonly status: Status;
  readonly dataPlane: DataPlane;
  readonly redact: (text: string) => string;
  /** To the replica that the epoch names. */
  readonly barrier: Link;
  readonly noteSlowCarrier: (cause: string) => void;
}

function failureOfCall(error: unknown): Failure {
  if (error instanceof FailureError) return failureOf(error);
  // These are how the sync-barrier refuses an epoch that is no longer the job's, and a token that was withdrawn.
  const isRefused = hasCode(error, "not-found", "conflict", "unauthenticated");
  return { code: isRefused ? "FAILURE_CODE_EPOCH_BROKEN" : "FAILURE_CODE_JOB_ERROR", message: messageOf(error) };
}

export class EpochRun {
  readonly epoch: EpochView;
  private readonly scope = childScope();
  /** The driver stops before the epoch does if the data plane fails, since an arrival might then lack a part. */
  private readonly driving = childScope(this.scope.signal);
  private readonly plane: EpochPlane;
  private readonly master: Master | undefined;
  /** Undefined until the threads have loaded. */
  private tellDriver: ((message: ToDriver) => void) | undefined;
  /** Undefined while the gRPC stream has not joined the epoch. */
  private send: ((request: SyncRequestInit) => void) | undefined;
  private isPausing = false;

  constructor(
    private readonly context: EpochContext,
    task: Task,
  ) {
    const { platform, assignment, status, threads } = context;
    const { signal } = this.scope;
    const { epoch } = task;
    const failCall = (error: unknown): void => this.fail(failureOfCall(error));
    this.epoch = epoch;
    this.plane = context.dataPlane.enter(
      epoch,
      peerFinder(task, context.barrier),
      assignment.submission.spec.threads > 1,
      {
        waiting(reason) {
          if (!signal.aborted) status.noteWait("pull", reason);
        },
        failed: (failure) => this.failTransfer(failure),
      },
    );
    this.load(task).catch(failCall);
    if (epoch.master === assignment.containerId) {
      this.master = new Master({
        ...context,
        epoch: { ...epoch, placements: task.placements },
        signal,
        proceed: () => this.tellDriver!({ kind: "proceed" }),
        stage: (resultJson, output) => threads.stage(resultJson, output),
        fail: failCall,
      });
    }
    retry(platform.world, () => this.sync(), { signal }).catch(failCall);
  }

  pause(): void {
    this.isPausing = true;
    this.master?.pause();
  }

  abandon(): void {
    this.scope.abort();
  }

  private async load(task: Task): Promise<void> {
    const { platform, assignment, threads } = this.context;
    const { arrival: loaded, map } = await threads.load(task, (partitions) => {
      const [own, theirs] = platform.channel<ToExchange, FromExchange>();
      serveExchange(own, this.plane, partitions, (failure) => this.failTransfer(failure));
      onAbort(this.scope.signal, () => own.close());
      return theirs;
    });
    if (this.driving.signal.aborted) return;
    const settings: DriverSettings = {
      epochId: this.epoch.id,
      leaseMs: assignment.leaseMs,
      framedAddress: assignment.syncCarrier === "grpc" ? undefined : this.epoch.barrierAddress,
      loaded,
      flags: this.master?.flags.cells,
    };
    if (map) this.tellDriver = this.driveHere(settings, this.mapWork(task, map));
    else if (threads.hasOneThread) this.tellDriver = this.driveOnJobThread(settings);
    else this.tellDriver = this.driveHere(settings, threads.work);
    if (this.send) this.announceStream();
  }

  private driveOnJobThread(settings: DriverSettings): (message: ToDriver) => void {
    const { platform, threads } = this.context;
    const [own, theirs] = platform.channel<ToDriver, FromDriver>();
    own.on("message", (message) => this.hearDriver(message));
    onAbort(this.driving.signal, () => own.close());
    threads.drive(settings, theirs);
    return (message) => own.postMessage(message);
  }

  private mapWork(task: Task, settings: MapSettings): SuperstepWork {
    this.context.status.noteMapJob();
    const { signal } = this.driving;
    const isPausing = (): boolean => this.isPausing;
    return mapWork({ ...this.context, task, settings, signal, isPausing, fail: (failure) => this.fail(failure) });
  }

  private driveHere(settings: DriverSettings, given: SuperstepWork): (message: ToDriver) => void {
    const { platform } = this.context;
    const work = { ...given, released: (superstep: number) => this.plane.advance(superstep) };
    const hear = (message: FromDriver): void => this.hearDriver(message);
    const driver = new SuperstepDriver(platform.world, settings, work, hear, this.driving.signal);
    return (message) => driver.receive(message);
  }

  private hearDriver(message: FromDriver): void {
    if (this.driving.signal.aborted) return;
    switch (message.kind) {
      case "send":
        return this.send?.(message.request);
      case "loaded":
        // The master reports it if no commit can be read.
        return void this.master!.restore().then(
          (restored) => this.tellDriver!({ kind: "restored", restored }),
          () => undefined,
        );
      case "answered":
        for (const answered of message.superseded ?? []) this.master!.timed(answered);
        return this.master!.answered(message.answered);
      case "slow-carrier":
        return this.context.noteSlowCarrier(message.cause);
      case "failed":
        return this.fail(message.failure);
    }
  }

  /** This stream shows that the container lives, however long its threads compute. It can also carry the supersteps. */
  private sync(): Promise<void> {
    let write: (request: SyncRequestInit) => void;
    return this.context.barrier.session(barrierService.Sync, this.scope.signal, {
      opened: (send) => {
        write = send;
        send({ join: { epochId: this.epoch.id, showsLife: true } });
      },
      received: (response) => {
        if (!response.joined) return this.tellDriver?.({ kind: "received", response });
        this.send = write;
        this.announceStream();
      },
      closed: () => (this.send = undefined),
    });
  }

  private announceStream(): void {
    const { token, tls } = this.context.credentials;
    this.tellDriver?.({ kind: "connected", credentials: { token, tls } });
  }

  private failTransfer(failure: Failure): void {
    this.fail(failure);
    if (failure.code !== "FAILURE_CODE_STOPPED") this.driving.abort();
  }

  private fail(failure: Failure): void {
    if (this.scope.signal.aborted) return;
    if (failure.code === "FAILURE_CODE_STOPPED") void this.expectEnd();
    else this.context.status.noteOutcome({ failure });
  }

  /** A thread drops its work only when the epoch is ending. If no end comes, the barrier would wait for ever. */
  private async expectEnd(): Promise<void> {
    const { platform, assignment } = this.context;
    await platform.world.clock.sleep(patienceInLeases.peer * assignment.leaseMs, this.scope.signal);
    const message = `Container ${assignment.containerId} dropped its work in epoch ${this.epoch.number}.`;
    this.fail({ code: "FAILURE_CODE_EPOCH_BROKEN", message });
  }
}
