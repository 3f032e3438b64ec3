import { isDeepStrictEqual } from "node:util";
import type { JobSpec } from "../../proto/generated/index.js";
import { LockstepError } from "../../sdk/errors.js";
import type { WorkerMessage } from "./assignment.js";
import { containerEnv } from "./container-env.js";
import { ContainerProcess } from "./container-process.js";

/** A process takes about 0.3 s of processor time to start, which the job that has just taken one needs more. */
const refillDelayMs = 1_000;
/** Spares that keep dying are not replaced until the next job, whose own launch then shows the cause. */
const maxLostSpares = 10;

interface Spare {
  readonly container: ContainerProcess;
  readonly env: NodeJS.ProcessEnv;
}

const discard = ({ container }: Spare): void =>
  container.kill({ cause: "was not needed", code: "FAILURE_CODE_STOPPED" });

/** A worker with a small stack limit takes less than the limits that were checked at submission. */
function startWithVariables(env: NodeJS.ProcessEnv): ContainerProcess {
  try {
    return new ContainerProcess(env, "FAILURE_CODE_CRASH");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "E2BIG") throw error;
    throw new LockstepError("invalid", "its variables are too large for this worker. Pass large data with --file");
  }
}

/**
 * Containers that have started and wait for a job, so that neither a new job nor a recovery waits for Node.
 *
 * Node fixes its time zone and locale as it starts, so a spare serves only jobs with the same ones. The pool starts with
 * the worker's own. A job that finds no spare pushes out the oldest, and refills have the latest job's settings, so the
 * pool comes to hold what the cluster's users ask for.
 */
export class Pool {
  private readonly idle: Spare[] = [];
  private refillEnv = containerEnv({ env: [], secrets: [] });
  private refillTimer: NodeJS.Timeout | undefined;
  /** The size to which the next refill brings it. */
  private owed = 0;
  /** How many have ended by themselves since the last job. */
  private lostSpares = 0;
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
    const env = containerEnv(spec);
    if (spec.env.length + spec.secrets.length > 0) return startWithVariables(env);
    this.refillEnv = env;
    this.lostSpares = 0;
    const index = this.idle.findIndex((spare) => isDeepStrictEqual(spare.env, env));
    const [removed] = this.idle.splice(Math.max(index, 0), 1);
    if (removed && index < 0) discard(removed);
    const taken = removed && index >= 0 ? removed.container : new ContainerProcess(env, "FAILURE_CODE_LAUNCH_FAILED");
    // One spare is enough for a recovery. The others can wait until the job no longer needs the processor.
    this.refillSoon(1);
    void taken.ended.then(() => this.refillSoon(this.size));
    return taken;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.refillTimer);
    const spares = this.idle.splice(0);
    spares.forEach(discard);
    await Promise.all(spares.map(({ container }) => container.ended));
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
    const hasSpare = this.idle.some(({ env }) => isDeepStrictEqual(env, this.refillEnv));
    if (size > 0 && !hasSpare && this.idle.length < this.size) this.addSpare();
    while (this.idle.length < size) this.addSpare();
  }

  private addSpare(): void {
    const container = new ContainerProcess(this.refillEnv, "FAILURE_CODE_LAUNCH_FAILED");
    const spare = { container, env: this.refillEnv };
    this.idle.push(spare);
    void container.ready.then(() => this.idle.includes(spare) && container.tell(this.rehearsal));
    void container.ended.then(() => {
      if (!this.idle.includes(spare)) return;
      this.idle.splice(this.idle.indexOf(spare), 1);
      this.lostSpares++;
      if (this.lostSpares <= maxLostSpares) this.refillSoon(this.idle.length + 1);
    });
  }
}
