// The teams' shares of the workers' cores, and what each holds of them.
import { coresOf, holdsRoom, type Container, type Job, type Scheduler, type Team } from "./state.js";

/** Guarantees that the workers cannot all meet are cut by the same proportion. */
export function divideShares(scheduler: Scheduler): void {
  const teams = [...scheduler.teams.values()];
  const staying = scheduler.sharedWorkers().filter(({ isDraining }) => !isDraining);
  const offered = staying.reduce((sum, { capacity }) => sum + capacity.cores, 0);
  const guaranteed = teams.reduce((sum, { quota }) => sum + quota.cores, 0);
  for (const team of teams) {
    const { cores } = team.quota;
    team.share = guaranteed <= offered ? cores : Math.floor((cores * offered) / guaranteed);
  }
}

/** Adds the time since the last count to the teams' sums, and counts their cores anew. */
export function countUsage(scheduler: Scheduler, nowMs: number): void {
  for (const team of scheduler.teams.values()) {
    team.coreMs += team.usedCores * (nowMs - scheduler.countedUntilMs);
    team.usedCores = 0;
  }
  scheduler.countedUntilMs = nowMs;
  for (const { containers } of scheduler.workers.values()) {
    for (const { job, resources } of containers) job.team.usedCores += resources.cores;
  }
}

/** A team's part in one scheduling pass. */
export class Account {
  /** The cores that count against its ceiling now. */
  held = 0;
  /** The cores that it will have on the shared workers, once all that is reclaimed has changed hands. */
  onWorkers = 0;
  /** The same for Pods, which count against its ceiling and have no part in guarantees and lending. */
  inPods = 0;
  /** The job for which its later jobs on the workers are held back, and the one for which those in Pods are. */
  reservedFor: Job | undefined;
  ceilingKeptFor: Job | undefined;
  /** True once one of its jobs has been found to wait for room that it can get. */
  hasFirstInLine = false;

  /** @param jobs Those that are outside the backlog, in the order of the queue. */
  constructor(
    readonly team: Team,
    readonly jobs: readonly Job[],
  ) {
    for (const job of jobs) {
      for (const container of job.containers.values()) {
        if (holdsRoom(container) || (container.mayHavePod && container.state === "waiting")) this.hold(container);
      }
    }
  }

  /** The cores that it has beyond its share. It is negative while some of its share is unused. */
  get borrowed(): number {
    return this.onWorkers - this.team.share;
  }

  /** How many more cores its ceiling will allow. */
  get headroom(): number {
    return this.team.quota.maxCores - this.onWorkers - this.inPods;
  }

  isGuaranteed(containers: readonly Container[]): boolean {
    return this.borrowed + coresOf(containers) <= 0;
  }

  /** Containers that are being given back still count here, so the ceiling is never passed. */
  isUnderCeiling(containers: readonly Container[]): boolean {
    return coresOf(containers) <= Math.min(this.headroom, this.team.quota.maxCores - this.held);
  }

  hold(container: Container): void {
    this.held += container.resources.cores;
    if (!container.reclaim) this.expect(container, 1);
  }

  /** Takes back the leave for Pods that have not been granted yet. Those that still fit get it again in this pass. */
  withdrawPods(): void {
    for (const container of this.jobs.flatMap((job) => job.inState("waiting"))) {
      if (!container.mayHavePod) continue;
      container.mayHavePod = false;
      this.held -= container.resources.cores;
      this.expect(container, -1);
    }
  }

  /** Counts a container that is to come, or with -1 one that is to go. */
  expect({ job, resources }: Container, sign: 1 | -1): void {
    this[job.podRequest ? "inPods" : "onWorkers"] += sign * resources.cores;
  }
}
