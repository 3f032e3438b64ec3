import { isLaterEpoch } from "../../../cluster/authority.js";
import type { AttachRequest, Exit } from "../../../proto/generated/index.js";
import { Link } from "../engine/link.js";
import { Process } from "../engine/process.js";
import type { StreamEnd } from "../engine/stream.js";
import { heartbeatMs, leaseMs } from "../engine/timers.js";
import type { Job } from "../job.js";
import { EpochRun } from "./epoch-run.js";
import type { AttachDown, Task } from "./job-driver.js";
import type { Worker } from "./worker.js";

export type Outcome = Pick<AttachRequest, "outcome" | "succeeded" | "failure" | "paused">;

/** As services/worker/container/container.ts and status.ts. */
export class Container extends Process {
  readonly loaded = new Set<number>();
  private epochRun: EpochRun | undefined;
  private status = {
    pid: 1,
    epochAdoption: 0,
    epochNumber: 0,
    epochId: "",
    partitions: [] as number[],
    progress: null,
    reason: "",
  } as AttachRequest;
  private stream: StreamEnd<AttachRequest, AttachDown> | undefined;
  private readonly syncBarrier = new Link(this, this.world.barriers);
  private owner = "";

  constructor(
    readonly worker: Worker,
    readonly job: Job,
    readonly id: string,
    private readonly exited: (cause: string, code: Exit["code"]) => void,
  ) {
    super(worker.world, `${job.id}/${id}`, worker.host);
    this.say?.(`starts on ${worker.name}`);
    job.referee.checkLaunch(this);
    if (job.temper === "stillborn") this.after(0, () => this.crash());
    this.after(1, () => this.keepTrying(this.scope, (again) => this.attach(again)));
    this.every(heartbeatMs, this.scope, () => this.stream?.send(this.status));
  }

  crash(): void {
    this.say?.("crashes");
    this.exited("was ended by SIGKILL", "FAILURE_CODE_CRASH");
    this.die();
  }

  dismiss(why: string): void {
    if (!this.isAlive) return;
    this.say?.(`is ended. ${why}`);
    this.job.referee.checkKill(this, why);
    this.exited("was dismissed", "FAILURE_CODE_STOPPED");
    this.die();
  }

  report(change: Partial<AttachRequest>): void {
    this.status = { ...this.status, ...change };
    this.stream?.send(this.status);
  }

  /** An epoch's first outcome stands. */
  noteOutcome(outcome: Outcome): void {
    if (this.status.outcome) return;
    this.say?.(`${outcome.outcome} in epoch ${this.status.epochId}`);
    this.world.noteDelicateMoment();
    this.report(outcome);
  }

  fail(code: Exit["code"], message: string): void {
    this.noteOutcome({ outcome: "failure", failure: { code, message } });
  }

  private attach(again: () => void): void {
    const { store, applicationMasters } = this.world;
    const { job, id } = this;
    this.syncBarrier.call<string | undefined>(
      (replica, reply) => store.transact(replica, () => store.holders.get(job.id)?.address, reply),
      (found) => {
        if (typeof found !== "string") this.owner = found.value ?? this.owner;
        if (this.owner === "") return again();
        const link = new Link(
          this,
          applicationMasters.filter(({ name }) => name === this.owner),
        );
        link.session<AttachRequest, AttachDown>(this.scope, {
          accept: ({ drivers }, stream) => (drivers.has(job) ? drivers.get(job)!.attach(id, stream) : stream.end()),
          opened: (stream) => (this.stream = stream).send(this.status),
          received: (message) => (message.kind === "task" ? this.take(message) : this.dismiss(message.reason)),
          ended: again,
        });
      },
      leaseMs / 4,
    );
  }

  private take(task: Task): void {
    const { adoption: epochAdoption, number: epochNumber, id: epochId, placements } = task.epoch;
    if (isLaterEpoch(task.epoch, { adoption: this.status.epochAdoption, number: this.status.epochNumber })) {
      const { partitions } = placements.find(({ containerId }) => containerId === this.id)!;
      this.epochRun?.scope.close();
      this.status = {
        pid: 1,
        epochAdoption,
        epochNumber,
        epochId,
        partitions,
        progress: null,
        reason: "",
      } as AttachRequest;
      this.stream?.send(this.status);
      this.epochRun = new EpochRun(this, task, partitions);
    }
    if (task.shouldPause && this.status.epochId === epochId) this.epochRun!.pause();
  }
}
