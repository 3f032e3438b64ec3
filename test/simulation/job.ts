import type { JobSpec, Resources } from "../../proto/generated/index.js";
import { JobReferee } from "./checks/job-referee.js";
import { leaseMs } from "./engine/timers.js";
import type { Position } from "./program.js";
import type { World } from "./world.js";

/** How a job's code behaves. The first three must succeed, and the others must fail. A ruinous one ends its worker. */
export const tempers = [
  "sound",
  "partial",
  "flaky",
  "crashing",
  "ruinous",
  "stillborn",
  "retrying",
  "throwing",
  "hanging",
  "misconfigured",
  "oversized",
] as const;
export type Temper = (typeof tempers)[number];

export interface Final {
  readonly state: "JOB_STATE_SUCCEEDED" | "JOB_STATE_FAILED" | "JOB_STATE_CANCELLED";
  readonly epochId?: string;
  readonly error?: string;
}

export const howManyFit = (spec: Pick<JobSpec, "threads" | "memoryBytes">, { cores, memoryBytes }: Resources): number =>
  Math.floor(Math.min(cores / spec.threads, spec.memoryBytes > 0 ? memoryBytes / spec.memoryBytes : Infinity));

function drawSpec({ random, workers }: World, temper: Temper): JobSpec {
  const partitions = random.between(1, 9);
  const threads = random.chance(0.8) ? 1 : 2;
  const memoryBytes = random.chance(0.3) ? 2 ** 30 : 0;
  const room = workers.reduce((sum, { server }) => sum + howManyFit({ threads, memoryBytes }, server.capacity), 0);
  const least = random.between(1, Math.min(room, 4));
  const size = random.pick([
    {},
    { containers: least },
    { minContainers: least, containers: least + random.between(0, 3) },
  ]);
  return {
    ...{ partitions, threads, memoryBytes, containers: 0, minContainers: 0, timeoutMs: 0, quorum: 0, graceMs: 0 },
    ...size,
    priority: random.between(0, 2),
    superstepTimeoutMs: temper === "hanging" || random.chance(0.3) ? leaseMs : 0,
    ...(temper === "partial" && { quorum: random.pick([0.3, 0.5, 0.8]), graceMs: random.pick([0, 20]) }),
    ...(temper === "oversized" && { threads: 64, timeoutMs: 2 * leaseMs }),
  } as JobSpec;
}

/** A job as its submitter wrote it, and what storage holds of it. */
export class Job {
  readonly temper: Temper;
  readonly spec: JobSpec;
  readonly supersteps: number;
  readonly loadMs: number;
  readonly superstepMs: number;
  /** Where an ill-tempered job goes wrong. */
  readonly fateful: { superstep: number; partition: number };
  readonly submitAtMs: number;
  readonly referee: JobReferee;

  isSubmitted = false;
  /** The number of its latest adoption. */
  adoptions = 0;
  /** Results, by the epoch that made them. */
  readonly staged = new Map<string, Position>();
  final: Final | undefined;

  constructor(
    world: World,
    readonly id: string,
  ) {
    const { random } = world;
    this.temper = random.chance(0.55) ? "sound" : random.pick(random.chance(0.4) ? tempers.slice(1, 3) : tempers)!;
    this.spec = drawSpec(world, this.temper);
    this.supersteps = random.between(1, this.temper === "flaky" ? 7 : 14);
    this.loadMs = random.between(1, 100);
    this.superstepMs = random.pick([20, 150, 300, this.temper === "partial" ? 50 : 500])!;
    // Some jobs outlast every timer, in many supersteps or in a few that are busy for longer than a lease.
    const pace = this.temper === "sound" ? random.fraction() : 1;
    if (pace < 0.15) [this.supersteps, this.superstepMs] = [random.between(30, 50), 500];
    else if (pace < 0.2) [this.supersteps, this.superstepMs] = [random.between(1, 3), 2.5 * leaseMs];
    this.fateful = {
      superstep: random.between(this.temper === "hanging" ? 0 : -1, this.supersteps - 1),
      partition: random.between(0, this.spec.partitions - 1),
    };
    if (this.temper === "partial" || this.superstepMs > leaseMs) this.spec.superstepTimeoutMs = 0;
    this.submitAtMs = random.between(300, 2_500);
    this.referee = new JobReferee(world, this);
  }

  toString(): string {
    const set = Object.entries(this.spec).filter(([, value]) => value);
    return `${this.id} (${this.temper}, ${this.supersteps} supersteps): ${set.map((entry) => entry.join(" ")).join(", ")}`;
  }
}
