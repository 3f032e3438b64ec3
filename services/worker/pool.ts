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
    this.refillSoon();
    return this.idle.shift() ?? this.start();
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

  private refillSoon(): void {
    if (this.isClosed) return;
    this.refillTimer ??= setTimeout(() => {
      this.refillTimer = undefined;
      this.fill(this.size);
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
        this.refillSoon();
      });
    }
  }
}
