import type { AllocateResponse, WorkerContainer } from "../../../proto/generated/index.js";
import type { Scheduler } from "../../../services/resource-manager/scheduler/state.js";
import { leaseMs } from "../engine/timers.js";
import type { World } from "../world.js";
import { Violation, type Check } from "./violation.js";

/** The checks that concern the whole cluster. */
export class Referee {
  /** No fault so far but drains and cancels. */
  isCalm = true;
  private excusedUntilMs = 0;

  constructor(private readonly world: World) {}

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
    for (const kind of ["cores", "memoryBytes"] as const) {
      const granted = plan.reduce((sum, { resources }) => sum + resources![kind], 0);
      if (granted > capacity[kind])
        throw new Violation("capacity", `${name} has ${capacity[kind]} ${kind}, and ${granted} are granted.`);
    }
    if (workers.get(name)?.rest) this.world.reach("worker rested");
  }

  checkAllocation(jobId: string, { containers }: AllocateResponse): void {
    const { jobs } = this.world;
    const job = jobs.find(({ id }) => id === jobId)!;
    for (const { containerId, reclaimedFor } of containers) {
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
  checkReasons(): void {
    const leaders = this.world.resourceManagers.filter(({ server }) => server.term);
    const term = leaders.length === 1 && leaders[0]!.server.isAwake ? leaders[0]!.server.term : undefined;
    for (const job of this.world.jobs) {
      const isSilent = !job.final && term?.owners.has(job.id) === true && term.active.get(job) === "";
      job.referee.checkSilence(isSilent);
    }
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
}
