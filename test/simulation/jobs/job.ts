// A job as a seed draws it. A new kind of job is a `JobKind`, which `kinds` lists.
import type { FinalRecord } from "../../../cluster/records.js";
import type { Job as Definition } from "../../../engine/job.js";
import type { JobSpecInit, Resources } from "../../../proto/generated/index.js";
import { JobReferee } from "../checks/job-referee.js";
import type { Cluster } from "../cluster.js";
import { operator } from "../teams.js";
import { podTemplate } from "../world/kubernetes.js";
import { secret, type Container } from "../world/machine.js";
import type { SimulatedProcess } from "../world/process.js";
import { leaseMs } from "../world/timeline.js";
import { commandsKind } from "./commands.js";
import { graphKind, graphSupersteps } from "./graph.js";
import { iterativeKind } from "./iterative.js";
import { mapKind } from "./map.js";
import { peersKind } from "./peers.js";
import type { Temper } from "./tempers.js";

/** Where a job's code runs. */
export interface Place {
  readonly container: Container;
  readonly thread: SimulatedProcess;
}

/** What a job that succeeds must give, whatever has happened to it. */
export interface Answer {
  readonly result: unknown;
  readonly counters: Record<string, number>;
  /** The text of each file of its output. */
  readonly files: Record<string, string>;
}

export interface JobKind {
  readonly name: string;
  /** The ways in which a job of this kind can be other than sound. */
  readonly tempers: readonly Temper[];
  /** The fields of the spec that only this kind has. `upload` is the id of a bundle or a file. */
  specOf(job: Job, upload: string): JobSpecInit;
  /** The job's code, as one thread imports it. */
  define?(job: Job, place: Place): Definition;
  /** `result` is the one that the job has given. Only a job with a partial barrier may depend on it. */
  answerOf(job: Job, result: unknown): Answer;
}

export const kinds = [iterativeKind, peersKind, commandsKind, mapKind, graphKind];

export const howManyFit = (wanted: Resources, { cores, memoryBytes }: Resources): number =>
  Math.floor(Math.min(cores / wanted.cores, wanted.memoryBytes > 0 ? memoryBytes / wanted.memoryBytes : Infinity));

export class Job {
  readonly kind: JobKind;
  readonly temper: Temper;
  readonly team: string;
  /** The fields of the spec that all kinds have. */
  readonly common: JobSpecInit;
  readonly resources: Resources;
  readonly size: { containers?: number; minContainers?: number };
  /** For command groups, the number of instances. */
  readonly partitions: number;
  readonly supersteps: number;
  /** The longest that the partitions take together over a superstep. */
  readonly superstepMs: number;
  /** The longest that a thread takes to import the job's code. */
  readonly importMs: number;
  /** Where an ill-tempered job goes wrong. Superstep -1 is the loading. */
  readonly fateful: { superstep: number; partition: number };
  /** A value over 64 KiB takes the data plane, and a state over 128 KiB is stored as a checkpoint. */
  readonly has: Record<"largeValues" | "largeState" | "output" | "csv" | "log" | "keys" | "interceptors", boolean>;
  /** What its output folder holds before it starts. */
  readonly oldFiles: Record<string, string>;
  readonly referee: JobReferee;

  /** These four are set from what is written to storage. */
  id: string | undefined;
  spec: JobSpecInit | undefined;
  queuedAtMs: number | undefined;
  final: FinalRecord | undefined;
  /** True once the client has been told its id. */
  isAccepted = false;
  /** True once the client has seen all that it wants of the job. */
  isDone = false;

  /** Of a map job: the rows of all calls that have returned. */
  calledRows = 0;

  /** A job that resumes another is the same job, with its fault mended. */
  constructor(
    readonly cluster: Cluster,
    readonly name: string,
    readonly resumes?: Job,
  ) {
    const { random, teams } = cluster;
    if (resumes) {
      const temper = ["partial", "chaotic", "tolerant", "poisoned"].includes(resumes.temper) ? resumes.temper : "sound";
      const unsubmitted = { id: undefined, final: undefined, isAccepted: false, isDone: false };
      Object.assign(this, resumes, { name, resumes, temper, calledRows: 0, ...unsubmitted });
      this.referee = new JobReferee(cluster, this);
      return;
    }
    this.kind = teams && random.chance(0.5) ? iterativeKind : random.pick([iterativeKind, iterativeKind, ...kinds]);
    const { tempers } = this.kind;
    const temper = random.chance(teams ? 0.8 : 0.6)
      ? "sound"
      : random.pick(random.chance(0.3) ? tempers.slice(0, 3) : tempers);
    this.temper = temper;
    const team = teams?.drawOwner() ?? operator;
    const maxCores = teams?.settingsOf(team).maxCores ?? Infinity;
    // A team with a ceiling would have such a job refused for ever.
    this.team = temper === "oversized" && maxCores < Infinity ? operator : team;
    const isInPods =
      cluster.kubernetes !== undefined &&
      random.chance(teams ? 0.5 : 0.8) &&
      !["ruinous", "oversized"].includes(temper);

    const memoryBytes = temper === "greedy" || random.chance(0.2) ? 2 ** 30 : 0;
    this.resources = { cores: temper === "oversized" ? 64 : random.pick([1, 1, 1, 2]), memoryBytes };
    const room = cluster.living("worker").reduce((sum, { size }) => sum + howManyFit(this.resources, size), 0);
    const least = random.between(1, Math.max(1, Math.min(room, 4, Math.floor(maxCores / this.resources.cores))));
    this.size = random.pick([
      {},
      { containers: least },
      { minContainers: least, containers: least + random.between(0, 3) },
    ]);
    this.partitions = this.kind === commandsKind ? least : random.between(1, teams ? 4 : 6);

    // Some jobs outlast every timer, in many supersteps or in a few that are busy for longer than a lease.
    // With teams there are many jobs, so most of them are short.
    const pace = temper === "sound" && (!teams || random.chance(0.3)) ? random.fraction() : 1;
    this.supersteps = pace < 0.06 ? random.between(20, 30) : random.between(1, pace < 0.1 ? 2 : teams ? 3 : 7);
    this.superstepMs =
      pace < 0.06 ? 900 : pace < 0.1 ? 2.5 * leaseMs : random.pick([teams ? 1_200 : 20, 300, 600, 900]);
    // A late write can harm only a job that is still running when it lands.
    if (cluster.faultKinds.includes("late writes to the store") && pace >= 0.1) {
      this.supersteps = 7;
      this.superstepMs = 600;
    }
    // A graph job has as many supersteps as its program takes. They are many, and a failure repeats up to ten.
    if (this.kind === graphKind) {
      this.supersteps = graphSupersteps(this);
      this.superstepMs = Math.min(this.superstepMs, 150);
    }
    this.importMs = random.chance(0.12) ? leaseMs : 20;
    if (temper === "deserting" && this.partitions === 1) this.temper = "sound";
    this.fateful = {
      superstep: random.between(temper === "hanging" ? 0 : -1, this.supersteps - 1),
      partition: random.between(0, this.partitions - 1),
    };
    this.has = {
      largeValues:
        this.supersteps < 10 &&
        random.chance(cluster.faultKinds.includes("containers cut off from each other") ? 0.8 : 0.1),
      largeState: this.supersteps < 10 && random.chance(cluster.faultKinds.includes("damaged checkpoint") ? 0.8 : 0.08),
      output: temper === "unpublishable" || this.kind === mapKind || random.chance(0.4),
      csv: random.chance(0.15),
      log: random.chance(0.15),
      keys: random.chance(teams ? 0.03 : 0.15) && this.kind !== graphKind,
      interceptors:
        this.kind !== commandsKind && (this.supersteps + this.partitions + this.fateful.superstep) % 4 === 0,
    };
    const hasFolder = temper === "unpublishable" || random.chance(this.has.output ? 0.6 : 0.1);
    const overwrite = hasFolder && random.chance(0.4);
    this.oldFiles = overwrite ? { "old.txt": "old", "part-00000.jsonl": "old" } : {};
    this.common = {
      name,
      priority: random.between(0, 2),
      output: hasFolder ? `/output/${name}` : "",
      overwrite,
      podTemplate: isInPods ? podTemplate : "",
      secrets: temper === "misconfigured" ? ["MISSING"] : this.has.log ? [secret.name] : [],
      timeoutMs: temper === "oversized" ? 2 * leaseMs : 0,
    };
    this.referee = new JobReferee(cluster, this);
  }

  /** The cores of the least containers with which it starts. */
  get gangCores(): number {
    const { minContainers, containers = 1 } = this.size;
    const count = this.kind === commandsKind ? this.partitions : Math.min(minContainers ?? containers, this.partitions);
    return count * this.resources.cores;
  }

  toString(): string {
    const has = Object.keys(this.has).filter((what) => this.has[what]);
    return `${this.name}${this.team && ` of team ${this.team}`} (${[this.kind.name, this.temper, `${this.supersteps} supersteps`, ...has].join(", ")})`;
  }
}
