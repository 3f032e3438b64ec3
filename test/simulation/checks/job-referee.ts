// The checks that concern one job. They know what has really happened, which no service does.
import { limits } from "../../../base/limits.js";
import { compareRanks, isLaterEpoch } from "../../../cluster/authority.js";
import { patienceInLeases, retryLimits } from "../../../cluster/failure-table.js";
import { records, type Commit, type FinalRecord } from "../../../cluster/records.js";
import { znodes } from "../../../cluster/storage-layout.js";
import type { Epoch, Job as Status, Task } from "../../../proto/generated/index.js";
import type { Cluster } from "../cluster.js";
import type { Job, Place } from "../jobs/job.js";
import { diagnoses } from "../jobs/tempers.js";
import type { Container } from "../world/machine.js";
import { leaseMs } from "../world/timeline.js";
import type { Check } from "./referee.js";
import { storageLocation } from "../world/storage.js";

/** A second until a wait is worth a word, and then the time that it takes to notice a silent peer or two. */
const longestSilenceMs = 1_000 + 1.5 * leaseMs;

/** What one of the job's containers has been seen to do. */
interface Seen {
  /** The partitions that it has begun to load, and that each of its tasks since has given it. */
  readonly loaded: Set<number>;
  latestTask?: Epoch;
  /** The epoch for which it has last finished loading, and the last superstep of each partition and of itself there. */
  working?: { epochId: string; computed: Map<number, number>; arrived: number };
}

export class JobReferee {
  traceId: string | undefined;
  hasRootSpan = false;
  /** The reason in the client's latest status. Undefined while the client knows that it is not being told. */
  shownReason: string | undefined;
  /** Set once the client has checked the job's answer. */
  expectedFiles: Record<string, string> | undefined;
  /** True once the job may rightly lose its containers, since its end is on its way to storage. */
  isEnding = false;
  private isCancelled = false;
  private readonly seen = new Map<string, Seen>();
  /** Containers that may be ended though nothing is wrong with them. */
  private readonly forfeited = new Set<string>();
  private readonly placed = new Map<string, string>();
  /** For each epoch, how many supersteps were committed when it opened. */
  private readonly committedBefore = new Map<string, number>();
  /** For each adoption whose owner has reported the job's end, how many epochs it has asked for since. */
  private readonly epochsAfterFinish = new Map<number, number>();
  private readonly crashedSupersteps = new Set<number>();
  private readonly barrierArrivals = new Map<string, Set<number>>();
  private latest: { epoch: Epoch; isLoaded: boolean } | undefined;
  private highest = { superstep: -1, epochId: "" };
  private injectedCrashes = 0;
  private blankBarriers = 0;
  private hasLostState = false;
  private silentSinceMs: number | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly job: Job,
  ) {}

  forfeit(containerId: string): void {
    this.forfeited.add(containerId);
  }

  noteInjectedCrash(): void {
    this.injectedCrashes++;
  }

  /** The store has lost writes, or a checkpoint has been damaged, so committed supersteps may be repeated. */
  noteLostState(): void {
    this.hasLostState = true;
  }

  noteCancel(): void {
    this.isCancelled = true;
    this.isEnding = true;
  }

  noteEnding(): void {
    this.isEnding = true;
  }

  noteFinish(adoption: number): void {
    if (!this.epochsAfterFinish.has(adoption)) this.epochsAfterFinish.set(adoption, 0);
  }

  noteMotion(): void {
    this.silentSinceMs = this.cluster.timeline.nowMs;
  }

  isFirstCrashIn(superstep: number): boolean {
    const isFirst = !this.crashedSupersteps.has(superstep);
    this.crashedSupersteps.add(superstep);
    return isFirst;
  }

  hasLoaded({ id }: Container): boolean {
    return this.seen.get(id).loaded.size > 0;
  }

  // Containers

  checkLaunch(container: Container): void {
    const { id, machine } = container;
    if (this.seen.has(id)) this.fail("one owner", `has container ${id} launched twice.`);
    this.seen.set(id, { loaded: new Set() });
    const beside = this.cluster.assigned.filter((other) => other.machine === machine);
    const cores = beside.reduce((sum, { job }) => sum + job.resources.cores, 0);
    if (cores > machine.cores) this.fail("capacity", `makes ${cores} cores run on ${machine.worker.name}.`);
  }

  checkKill(container: Container, why: string): void {
    const isExcused =
      this.isEnding ||
      this.job.temper === "hanging" ||
      this.forfeited.has(container.id) ||
      this.cluster.referee.hasExcuse;
    if (isExcused) this.forfeit(container.id);
    else if (this.hasLoaded(container)) this.fail("no needless kill", `loses ${container.id}, which was sound. ${why}`);
  }

  /** The reason may never reach the container, so it is taken from the application-master's log. */
  checkEpochEnd(reason: string): void {
    const { referee, store, transcript } = this.cluster;
    const isSilent = reason.includes("was silent for too long");
    const isCutOff = reason.includes("could not reach the sync-barrier");
    if ((isSilent || isCutOff) && store.awayForMs > leaseMs / 2) {
      this.fail("no needless kill", `gives a container up while the store is away. ${reason}`);
    }
    if (reason.includes("taken back") && referee.isCalm && this.canPauseInTime) {
      this.fail("no needless kill", `did not give a container back in time. ${reason}`);
    }
    if (isSilent) transcript.reach("silent container replaced");
    if (isCutOff) transcript.reach("container without a barrier replaced");
    const [, containerId] = /^Container ([^ ,]+)/.exec(reason) ?? [];
    if (containerId && referee.hasExcuse) this.forfeit(containerId);
  }

  // Epochs

  checkPlacement({ id, placements, master, adoption }: Epoch): void {
    const { partitions, containers } = this.job.spec;
    const placed = placements.flatMap((placement) => placement.partitions).sort((a, b) => a - b);
    if (placed.length !== partitions || placed.some((partition, index) => partition !== index)) {
      this.fail("one owner", `places partitions ${placed} of ${partitions} in epoch ${id}.`);
    }
    if (!placements.some(({ containerId }) => containerId === master)) {
      this.fail("one owner", `has its master outside the containers of epoch ${id}.`);
    }
    if (placements.length > Math.min(containers || Infinity, this.job.kind.name === "map" ? Infinity : partitions)) {
      this.fail("size", `has ${placements.length} containers in epoch ${id}, more than it may have.`);
    }
    const text = JSON.stringify(placements);
    if ((this.placed.get(id) ?? text) !== text) this.fail("one owner", `has two epochs called ${id}.`);
    if (this.epochsAfterFinish.has(adoption) && !this.placed.has(id)) {
      // One that was decided on before the end may get through only now, if the sync-barrier was out of reach.
      const count = this.epochsAfterFinish.get(adoption) + 1;
      this.epochsAfterFinish.set(adoption, count);
      if (count > 1) this.fail("one final state", `opens epoch ${id} after its end.`);
    }
    this.placed.set(id, text);
  }

  /** The store is about to make `epoch` the job's current one. */
  checkFence(epoch: Epoch): void {
    const current = this.stored("epoch");
    if (current && current.id !== epoch.id && !isLaterEpoch(epoch, current)) {
      this.fail("authority", `goes back from epoch ${current.id} to ${epoch.id}.`);
    }
    if (!this.committedBefore.has(epoch.id))
      this.committedBefore.set(epoch.id, this.stored("commit")?.progress.supersteps ?? 0);
  }

  /** `reached` is how far the replica knows the job to have come. One that the job comes back to may be behind. */
  checkOpening(epoch: Epoch, reached: number): void {
    const { latest } = this;
    const { referee, transcript } = this.cluster;
    if (reached < this.highest.superstep) this.blankBarriers++;
    if (latest?.epoch.id === epoch.id) return;
    this.latest = { epoch, isLoaded: false };
    const { minContainers, containers, partitions } = this.job.spec;
    const isShort = epoch.placements.length < Math.min(minContainers || containers, partitions);
    if (!latest && isShort && referee.isCalm && this.forfeited.size === 0) {
      this.fail("size", `starts with ${epoch.placements.length} containers, fewer than its minimum.`);
    }
    if (!latest?.isLoaded || !isLaterEpoch(epoch, latest.epoch)) return;
    const growth = epoch.placements.length - latest.epoch.placements.length;
    if (growth !== 0) transcript.reach(growth > 0 ? "job grew" : "job shrank");
    if (growth <= 0) this.checkSurvivors(latest.epoch, epoch);
  }

  /** Unless the job has grown, a container that had loaded a partition keeps it. */
  private checkSurvivors(loaded: Epoch, next: Epoch): void {
    for (const { containerId, partitions } of loaded.placements) {
      const kept = next.placements.find((placement) => placement.containerId === containerId)?.partitions;
      if (!kept) continue;
      this.cluster.transcript.reach("survivors kept their data");
      if (partitions.every((partition) => kept.includes(partition))) continue;
      this.fail(
        "survivors keep their data",
        `gives ${containerId}, which had ${partitions}, only ${kept} in epoch ${next.id}.`,
      );
    }
  }

  checkTask(task: Task): void {
    const epoch = records.epoch.decode(task.epoch);
    if (!this.committedBefore.has(epoch.id))
      this.fail("authority", `hands out epoch ${epoch.id}, which the store never had.`);
  }

  noteTask({ id }: Container, { epoch: encoded, inputs }: Task): void {
    const epoch = records.epoch.decode(encoded);
    const seen = this.seen.get(id);
    if (seen.latestTask && !isLaterEpoch(epoch, seen.latestTask)) return;
    seen.latestTask = epoch;
    for (const partition of seen.loaded) {
      if (!inputs.some((input) => input.partition === partition)) seen.loaded.delete(partition);
    }
  }

  noteArrival({ id }: Container, epochId: string, superstep: number): void {
    const seen = this.seen.get(id);
    if (superstep < 0 && epochId === seen.latestTask.id && seen.working?.epochId !== epochId) {
      seen.working = { epochId, computed: new Map(), arrived: -1 };
    }
    if (seen.working?.epochId !== epochId || superstep < 0) return;
    if (superstep === seen.working.arrived) this.cluster.transcript.reach("repeated message");
    seen.working.arrived = superstep;
  }

  noteDelivery(epochId: string): void {
    if (this.latest?.epoch.id === epochId) this.latest.isLoaded = true;
    this.noteMotion();
  }

  // The job's own calls

  checkLoad({ id }: Container, partition: number): void {
    const { loaded } = this.seen.get(id);
    if (loaded.has(partition)) {
      this.fail("survivors keep their data", `loads partition ${partition} in ${id} again.`);
    }
    loaded.add(partition);
  }

  noteFailedLoad({ id }: Container, partition: number): void {
    this.seen.get(id).loaded.delete(partition);
  }

  checkCompute({ container, thread }: Place, partition: number, superstep: number): void {
    if (!thread.isAlive) return;
    const { highest } = this;
    const { epochId, computed } = this.seen.get(container.id).working;
    const isAgain = superstep <= computed.get(partition) && this.job.temper !== "retrying";
    const isCommitted = superstep < this.committedBefore.get(epochId) && !this.hasLostState;
    // With no fault, a job that changes its size commits first and so loses nothing.
    const isLost =
      this.cluster.referee.isCalm &&
      this.canPauseInTime &&
      epochId !== highest.epochId &&
      superstep <= highest.superstep;
    if (isAgain || isCommitted || isLost) {
      this.fail("no repeated superstep", `computes superstep ${superstep} again in epoch ${epochId}.`);
    }
    computed.set(partition, superstep);
    if (superstep > highest.superstep) this.highest = { superstep, epochId };
  }

  noteBarrierArrival(name: string, instance: number): void {
    this.barrierArrivals.set(name, (this.barrierArrivals.get(name) ?? new Set()).add(instance));
  }

  checkBarrierOpening(name: string): void {
    this.cluster.transcript.reach("command barrier opened");
    if (this.barrierArrivals.get(name).size < this.job.partitions)
      this.fail("barriers", `passes ${name} before all have come.`);
  }

  // Commits and the end

  /** The store is about to take `commit`. */
  checkCommit({ rank, progress, checkpoint, checkpointFiles, output }: Commit): void {
    const { job, cluster } = this;
    const epoch = this.stored("epoch");
    const before = this.stored("commit");
    if (rank[0] !== epoch.adoption || rank[1] !== epoch.number || (before && compareRanks(rank, before.rank) <= 0)) {
      this.fail("authority", `commits as ${rank} in epoch ${epoch.id}, after ${before?.rank}.`);
    }
    if (progress.supersteps < before?.progress.supersteps && !this.hasLostState) {
      this.fail(
        "no repeated superstep",
        `goes back from ${before.progress.supersteps} to ${progress.supersteps} supersteps.`,
      );
    }
    // Not even a partial barrier goes on before every partition is loaded.
    const calls = progress.counters.find(({ name }) => name === "calls")?.value;
    const isCountKnown = job.temper !== "partial" || progress.supersteps === 0;
    const expected = progress.rows
      ? progress.rows.done - progress.rows.failed
      : job.partitions * (1 + progress.supersteps);
    if (isCountKnown && (calls ?? 0) !== expected) {
      this.fail("same bits", `commits ${calls} calls after ${progress.supersteps} supersteps.`);
    }
    if (checkpoint || checkpointFiles.length > 0) cluster.transcript.reach("checkpoint stored");
    const missing = [checkpoint, output, ...checkpointFiles].find(
      (stored) => stored && !cluster.storage.files.has(`${storageLocation}/${stored.key}`),
    );
    if (missing && !this.isEnding) this.fail("whole commits", `commits ${missing.key}, which is not in storage.`);
  }

  checkSilence(): void {
    if (this.shownReason !== "" || this.job.final) return this.noteMotion();
    // A command may compute for as long as it likes, and nobody waits for it.
    const allowedMs = longestSilenceMs + (this.job.spec.commands ? this.job.superstepMs : 0);
    const forMs = this.cluster.timeline.nowMs - this.silentSinceMs;
    if (forMs > allowedMs) this.fail("a reason to wait", `has stood still for ${forMs} ms, with no reason.`);
  }

  /** For each status that the client is given. */
  checkStatus(status: Status): void {
    const { jobId, state } = status;
    const { id, final } = this.job;
    const hasEnded = state !== "JOB_STATE_PENDING" && state !== "JOB_STATE_RUNNING";
    if (jobId !== id) this.fail("one final state", `is accepted as ${jobId}, which is not in storage.`);
    if (hasEnded && state !== final?.job.state)
      this.fail("one final state", `is shown as ${state}, and stored as ${final?.job.state}.`);
    this.cluster.referee.teams?.checkStatus(this.job, status);
  }

  checkFinal(final: FinalRecord): void {
    const { job } = this;
    const { transcript } = this.cluster;
    const { state, error } = final.job;
    const diagnosis = diagnoses[job.temper];
    job.final = final;
    this.isEnding = true;
    if (state === "JOB_STATE_CANCELLED") {
      if (!this.isCancelled) this.fail("true final state", "is cancelled, though nobody has asked for that.");
      return transcript.reach("job cancelled");
    }
    if (this.cluster.chains.explains(job, final)) return;
    if (state === "JOB_STATE_FAILED" && final.job.errorCode === "JOB_ERROR_CODE_UNSPECIFIED")
      this.fail("true final state", `has failed with no code: ${error}`);
    if (state === "JOB_STATE_SUCCEEDED") {
      if (diagnosis) this.fail("true final state", `has succeeded, though it is ${job.temper}.`);
      transcript.reach(`${job.kind.name} job succeeded`);
      if (job.spec.podTemplate) transcript.reach("job succeeded in Pods");
      if (job.has.output) transcript.reach(job.spec.output ? "output published to a folder" : "output kept");
    } else if (!diagnosis?.test(error)) {
      if (!this.mayFailOfFaults(error)) this.fail("true final state", `is ${job.temper}, and has failed: ${error}`);
      return;
    }
    transcript.reach(`${job.temper} job ended`);
  }

  /** True if the faults were enough to use up one of the limits in docs/failures.md. */
  private mayFailOfFaults(error: string): boolean {
    const { referee } = this.cluster;
    if (/^The job failed 4 times in a row/.test(error)) return this.mayRunOutOfAttempts();
    if (/Its container .*, again and again/.test(error)) return referee.faults >= 4;
    if (/ 5 times in a row/.test(error)) return referee.faults >= retryLimits.losses.times;
    if (/^Superstep \d+ passed its 2s deadline/.test(error)) return referee.hasHeldUpSupersteps;
    if (/could not be (used|put in place) for/.test(error))
      return referee.storageTroubleMs >= patienceInLeases.storage * leaseMs;
    return false;
  }

  private mayRunOutOfAttempts(): boolean {
    const { temper } = this.job;
    if (["crashing", "stillborn", "retrying", "greedy"].includes(temper)) return this.injectedCrashes > 0;
    // A crash can hide the superstep before it, so two of a job's own may count as in a row. A blank barrier hides more.
    const own = temper === "flaky" || temper === "chaotic" ? 2 + this.blankBarriers : 0;
    return this.injectedCrashes + own >= limits.consecutiveFailures;
  }

  /** True if the job can commit and pause well within the time that it has to give a container back. */
  private get canPauseInTime(): boolean {
    const { temper, kind, superstepMs } = this.job;
    return temper === "sound" && (kind.name === "iterative" || superstepMs < leaseMs);
  }

  private stored(what: "epoch" | "commit") {
    const data = this.cluster.store.tree.node(znodes[what](this.job.id))?.data;
    return data?.length ? records[what].decode(data) : undefined;
  }

  private fail(check: Check, predicate: string): void {
    this.cluster.referee.fail(check, `${this.job.name} ${predicate}`);
  }
}
