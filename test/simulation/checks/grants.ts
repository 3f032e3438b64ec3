import type { AllocateResponse, Resources, WorkerContainer } from "../../../proto/generated/index.js";
import { isOpenTo, takesContainers } from "../../../services/resource-manager/scheduler/gang-scheduling.js";
import { isLive, type Scheduler, type Worker } from "../../../services/resource-manager/scheduler/state.js";
import { leaseMs } from "../engine/timers.js";
import { howManyFit, type Job } from "../job.js";
import { Violation } from "./violation.js";

const sumOf = (containers: readonly { resources: Resources | null }[], kind: keyof Resources): number =>
  containers.reduce((sum, { resources }) => sum + resources![kind], 0);

export function checkCapacity(name: string, capacity: Resources, plan: readonly WorkerContainer[]): void {
  for (const kind of ["cores", "memoryBytes"] as const) {
    const granted = sumOf(plan, kind);
    if (granted > capacity[kind])
      throw new Violation("capacity", `${name} has ${capacity[kind]} ${kind}, and ${granted} are granted.`);
  }
}

export function checkDrain({ name, isDraining, containers }: Worker): void {
  if (isDraining && [...containers].some(isLive))
    throw new Violation("capacity", `${name} is draining, and has a container that is to stay.`);
}

/** A job may be told that there is no room only if there would be none without the lower priorities either. */
export function checkWait(scheduler: Scheduler, { id, spec }: Job, allocation: AllocateResponse, nowMs: number): void {
  if (!allocation.reason.includes("Free now")) return;
  if (allocation.containers.some(({ state }) => state !== "GRANT_STATE_WAITING")) return;
  let room = 0;
  for (const worker of scheduler.workers.values()) {
    if (!takesContainers(worker, nowMs, leaseMs) || !isOpenTo(scheduler.jobs.get(id)!, worker)) continue;
    const staying = [...worker.containers].filter((each) => !isLive(each) || each.job.priority >= spec.priority);
    const free = (kind: keyof Resources): number => worker.capacity[kind] - sumOf(staying, kind);
    room += howManyFit(spec, { cores: free("cores"), memoryBytes: free("memoryBytes") });
  }
  if (allocation.containers.length > 0 && room >= scheduler.jobs.get(id)!.minimum!)
    throw new Violation("priority", `${id} waits, though it would fit without the jobs of lower priority.`);
}
