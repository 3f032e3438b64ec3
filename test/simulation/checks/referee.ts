import type { AllocateResponse, WorkerContainer } from "../../../proto/generated/index.js";
import type { Scheduler } from "../../../services/resource-manager/scheduler/state.js";
import { leaseMs } from "../engine/timers.js";
import type { World } from "../world.js";
import { checkCapacity, checkDrain, checkWait } from "./grants.js";
import { Lingering } from "./lingering.js";
import { Violation, type Check } from "./violation.js";

/** The checks that concern the whole cluster. */
export class Referee {
  /** No fault so far but drains and cancels. */
  isCalm = true;
  /** How many have struck so far. */
  faults = 0;
  private excusedUntilMs = 0;
  private disturbedUntilMs = 0;
  /** By container, the worker on which any leader has granted it. */
  private readonly homes = new Map<string, string>();
  private readonly lingering: Lingering;

  constructor(private readonly world: World) {
    this.lingering = new Lingering(world);
  }

  /** True while a sound container may look dead, or a superstep be held up, through no fault of Lockstep's. */
  get hasExcuse(): boolean {
    return this.world.timeline.nowMs < this.excusedUntilMs;
  }

  get hadExcuse(): boolean {
    return this.excusedUntilMs > 0;
  }

  /** A verdict can take a while to reach its container, so an excuse outlasts its cause. */
  excuse(forMs: number): void {
    this.excusedUntilMs = Math.max(this.excusedUntilMs, this.world.timeline.nowMs + forMs + 3 * leaseMs);
  }

  /** A fault is felt until every lease and launch that it touched has run out. */
  noteFault(forMs: number): void {
    this.disturbedUntilMs = Math.max(this.disturbedUntilMs, this.world.timeline.nowMs + forMs + 4 * leaseMs);
  }

  noteTerm(roster: readonly string[]): void {
    const { world } = this;
    if (world.containers.length > 0) world.reach("new leader over running containers");
    // A leader cannot wait for a worker whose registration the store never got, or has forgotten.
    for (const container of world.containers) {
      if (!roster.includes(container.host)) container.job.referee.forfeit(container.id);
    }
  }

  checkPlan({ workers }: Scheduler, name: string, plan: readonly WorkerContainer[]): void {
    const { capacity } = this.world.workers.find((address) => address.name === name)!.server;
    checkCapacity(name, capacity, plan);
    for (const { jobId, containerId } of plan) this.checkHome(`${jobId}/${containerId}`, name);
    checkDrain(workers.get(name)!);
    if (workers.get(name)!.rest) this.world.reach("worker rested");
  }

  checkAllocation(scheduler: Scheduler, jobId: string, allocation: AllocateResponse, nowMs: number): void {
    const { jobs } = this.world;
    const job = jobs.find(({ id }) => id === jobId)!;
    checkWait(scheduler, job, allocation, nowMs);
    for (const { containerId, reclaimedFor } of allocation.containers) {
      if (reclaimedFor === "") continue;
      job.referee.forfeit(containerId);
      const claimant = jobs.find(({ id }) => reclaimedFor.startsWith(id));
      this.world.reach(claimant ? "preemption" : "container drained");
      if (claimant && claimant.spec.priority <= job.spec.priority) {
        throw new Violation(
          "priority",
          `${jobId} must give a container to ${claimant.id}, whose priority is no higher.`,
        );
      }
    }
  }

  /** Asks, as a client would, why each job waits. Without an owner's stream the resource-manager has its own reason. */
  look(): void {
    const leaders = this.world.resourceManagers.filter(({ server }) => server.term);
    const term = leaders.length === 1 && leaders[0]!.server.isAwake ? leaders[0]!.server.term : undefined;
    for (const job of this.world.jobs) {
      const isSilent = !job.final && term?.owners.has(job.id) === true && term.active.get(job) === "";
      job.referee.checkSilence(isSilent);
    }
    this.lingering.look(this.world.timeline.nowMs < this.disturbedUntilMs ? undefined : term);
  }

  /** What keeps the cluster from being at rest, if anything. */
  unfinished(): [Check, string] | undefined {
    const { jobs, workers, resourceManagers, applicationMasters } = this.world;
    const open = jobs.find(({ final }) => !final);
    if (open) return ["an end", `${open.id} has not ended, long after the last fault.`];
    const schedulers = resourceManagers.flatMap(({ server }) => server.term?.scheduler ?? []);
    const holder =
      workers.find(({ server }) => server.isAlive && server.planned.size > 0) ??
      schedulers
        .flatMap((scheduler) => [...scheduler.workers.values()])
        .find(({ containers }) => containers.size > 0) ??
      applicationMasters.find(({ server }) => server.drivers.size > 0);
    return holder && ["capacity", `All jobs have ended, and ${holder.name} still holds a part of one.`];
  }

  /** It counts whether or not the first grant was heard, since only luck decides that. */
  private checkHome(container: string, worker: string): void {
    const home = this.homes.get(container) ?? worker;
    if (home !== worker)
      throw new Violation("one owner", `${container} was granted on ${home}, and again on ${worker}.`);
    this.homes.set(container, worker);
  }
}
