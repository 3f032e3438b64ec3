// The pool: containers that have started and wait for a job, so that neither a new job nor a recovery waits for Node.
//
// Node fixes its time zone and locale as it starts, so a spare serves only jobs with the same ones. The pool starts with
// the worker's own. A job that finds no spare pushes out the oldest, and refills have the latest job's settings, so the
// pool comes to hold what the cluster's users ask for.
import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../../base/clock.js";
import { LockstepError } from "../../base/errors.js";
import type { FailureCode } from "../../cluster/failure-table.js";
import type { WorkerMessage } from "../../container/assignment.js";
import type { JobSpec } from "../../proto/generated/index.js";
import { baseEnv, ContainerProcess, jobEnv } from "./container-process.js";
import type { Machine } from "./machine.js";

/** A process takes about 0.3 s of processor time to start, which the job that has just taken one needs more. */
const refillDelayMs = 1_000;
/** Spares that keep dying are not replaced until the next job, whose own launch then shows the cause. */
const maxLostSpares = 10;

/** Each spare keeps a connection to the owners of the latest jobs, up to this many. */
const keptOwners = 4;

interface PoolOptions {
  readonly clock: Clock;
  readonly machine: Machine;
  /** Gives what each spare is sent once it has started, and again when the application-masters have changed. */
  readonly warmUp: (applicationMasters: readonly string[]) => WorkerMessage;
  /** The pool starts with `initialSize` spares, and is refilled to `size`. */
  readonly initialSize: number;
  readonly size: number;
}

const discard = (spare: ContainerProcess): void =>
  spare.kill({ code: "FAILURE_CODE_STOPPED", message: "was not needed" });

export class Pool {
  private readonly spares: ContainerProcess[] = [];
  private refillEnv: NodeJS.ProcessEnv;
  private cancelRefill: (() => void) | undefined;
  /** The size to which the next refill brings the pool. */
  private refillSize = 0;
  /** How many spares have ended by themselves since the last job. */
  private lostSpares = 0;
  private owners: readonly string[] = [];
  /** The list of owners that each spare has last been sent. */
  private readonly toldOwners = new WeakMap<ContainerProcess, readonly string[]>();
  private isClosed = false;

  constructor(private readonly options: PoolOptions) {
    this.refillEnv = baseEnv(options.machine);
    this.fill(options.initialSize);
  }

  /** Many variables take effect only when a process starts, so a job that sets any gets a new process. */
  take(spec: JobSpec, owner?: string): ContainerProcess {
    if (owner && !this.owners.includes(owner)) this.owners = [...this.owners, owner].slice(-keptOwners);
    const env = jobEnv(this.options.machine, spec);
    if (spec.env.length + spec.secrets.length > 0) return this.startWithJobVariables(env);
    this.refillEnv = env;
    this.lostSpares = 0;
    const taken = this.takeSpare(env) ?? this.start(env);
    // One spare is enough for a recovery. The others can wait until the job no longer needs the processor.
    this.refillSoon(1);
    void taken.ended.then(() => this.refillSoon(this.options.size));
    return taken;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.cancelRefill?.();
    const spares = this.spares.splice(0);
    spares.forEach(discard);
    await Promise.all(spares.map(({ ended }) => ended));
  }

  private takeSpare(env: NodeJS.ProcessEnv): ContainerProcess | undefined {
    const index = this.spares.findIndex((spare) => isDeepStrictEqual(spare.options.env, env));
    if (index >= 0) return this.spares.splice(index, 1)[0];
    const oldest = this.spares.shift();
    if (oldest) discard(oldest);
    return undefined;
  }

  private start(env: NodeJS.ProcessEnv, starting: FailureCode = "FAILURE_CODE_LAUNCH_FAILED"): ContainerProcess {
    const deathCodes = { starting, ready: "FAILURE_CODE_CRASH" } as const;
    return new ContainerProcess(this.options.machine, { program: "container", env, deathCodes });
  }

  /** A job's variables, such as NODE_OPTIONS, can keep Node from starting, so such a death counts against the job. */
  private startWithJobVariables(env: NodeJS.ProcessEnv): ContainerProcess {
    try {
      return this.start(env, "FAILURE_CODE_CRASH");
    } catch (error) {
      // A worker with a small stack limit has less room for variables than was checked at submission.
      if ((error as NodeJS.ErrnoException).code !== "E2BIG") throw error;
      throw new LockstepError("invalid", "its variables are too large for this worker. Pass large data with --file");
    }
  }

  private refillSoon(size: number): void {
    if (this.isClosed) return;
    this.refillSize = Math.min(this.options.size, Math.max(this.refillSize, size));
    this.cancelRefill ??= this.options.clock.after(refillDelayMs, () => {
      this.cancelRefill = undefined;
      this.fill(this.refillSize);
      this.refillSize = 0;
    });
  }

  private fill(size: number): void {
    const suitsLatestJob = this.spares.some(({ options }) => isDeepStrictEqual(options.env, this.refillEnv));
    if (size > 0 && !suitsLatestJob && this.spares.length < this.options.size) this.addSpare();
    while (this.spares.length < size) this.addSpare();
    for (const spare of this.spares) void spare.ready.then(() => this.warmUp(spare));
  }

  private warmUp(spare: ContainerProcess): void {
    if (!this.spares.includes(spare) || this.toldOwners.get(spare) === this.owners) return;
    this.toldOwners.set(spare, this.owners);
    spare.send(this.options.warmUp(this.owners));
  }

  private addSpare(): void {
    const spare = this.start(this.refillEnv);
    this.spares.push(spare);
    void spare.ended.then(() => {
      if (!this.spares.includes(spare)) return;
      this.spares.splice(this.spares.indexOf(spare), 1);
      this.lostSpares++;
      if (this.lostSpares <= maxLostSpares) this.refillSoon(this.spares.length + 1);
    });
  }
}
