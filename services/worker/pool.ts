import type { JobSpec } from "../../proto/generated/index.js";
import type { WorkerMessage } from "./assignment.js";
import { containerEnv } from "./container-env.js";
import { ContainerProcess } from "./container-process.js";

/** A process takes about 0.3 s of processor time to start, which the job that has just taken one needs more. */
const refillDelayMs = 1_000;

/** Containers that have started and wait for a job, so that neither a new job nor a recovery waits for Node. */
export class Pool {
  private readonly idle: ContainerProcess[] = [];
  private refillTimer: NodeJS.Timeout | undefined;
  /** The size to which the next refill brings it. */
  private owed = 0;
  private isClosed = false;

  /** It starts with `initial` processes, and is refilled to `size`. */
  constructor(
    private readonly rehearsal: WorkerMessage,
    private readonly size: number,
    initial = size,
  ) {
    this.fill(initial);
  }

  /** Many variables take effect only when a process starts, so a job that sets any gets a new one. */
  take(spec: JobSpec): ContainerProcess {
    if (spec.env.length + spec.secrets.length > 0) return new ContainerProcess(containerEnv(spec), "BLAME_JOB");
    const taken = this.idle.shift() ?? this.start();
    // One spare is enough for a recovery. The others can wait until the job no longer needs the processor.
    this.refillSoon(1);
    void taken.ended.then(() => this.refillSoon(this.size));
    return taken;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.refillTimer);
    await Promise.all(
      this.idle.splice(0).map((idle) => (idle.kill({ cause: "was not needed", blame: "BLAME_NOBODY" }), idle.ended)),
    );
  }

  private start(): ContainerProcess {
    return new ContainerProcess(containerEnv({ env: [], secrets: [] }), "BLAME_WORKER");
  }

  private refillSoon(size: number): void {
    if (this.isClosed) return;
    this.owed = Math.min(this.size, Math.max(this.owed, size));
    this.refillTimer ??= setTimeout(() => {
      this.refillTimer = undefined;
      this.fill(this.owed);
      this.owed = 0;
    }, refillDelayMs);
  }

  private fill(size: number): void {
    while (this.idle.length < size) {
      const started = this.start();
      this.idle.push(started);
      void started.ready.then(() => this.idle.includes(started) && started.tell(this.rehearsal));
      void started.ended.then(() => {
        if (!this.idle.includes(started)) return;
        this.idle.splice(this.idle.indexOf(started), 1);
        this.refillSoon(this.idle.length + 1);
      });
    }
  }
}
