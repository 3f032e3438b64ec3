// How many containers a job wants, and which it asks for or gives back to get there.
import { limits } from "../../../base/limits.js";
import { suspectAfterLosses } from "../../../cluster/failure-table.js";
import type { Demand } from "../../../proto/generated/index.js";
import { isGranted, isSuspect, newContainer, requestFor, type Container } from "../allocation.js";
import { releaseContainer } from "./failures.js";
import {
  containersOf,
  isReclaimed,
  isUsable,
  placementOf,
  type Effect,
  type SuperstepJob,
  type TaskContainer,
} from "./state.js";

export function addContainer(
  job: SuperstepJob,
  id: string,
  grant: Container["grant"],
  reportDueAtMs = Infinity,
): TaskContainer {
  const container = { ...newContainer(id, grant), reportDueAtMs, partitions: [], attempt: job.retries.attempt };
  job.containers.set(id, container);
  job.lastContainerNumber = Math.max(job.lastContainerNumber, parseInt(id) || 0);
  return container;
}

const newContainerId = (job: SuperstepJob, number: number): string => `${number}-${job.settings.randomHex(3)}`;

/** Only a map job has work for a container without partitions. */
const usefulContainers = ({ isMap, settings }: SuperstepJob): number =>
  isMap ? limits.containers : settings.spec.partitions;

export const maxContainers = (job: SuperstepJob): number =>
  Math.min(job.settings.spec.containers || Infinity, usefulContainers(job));

/**
 * Those of `containers` that are more than the job may have, from among those that hold least. A job comes by them when
 * a new resource-manager forgets that a container, which has been replaced already, was to be given back.
 */
export function surplusOf(job: SuperstepJob, containers: readonly TaskContainer[]): TaskContainer[] {
  const worth = ({ id, partitions }: TaskContainer): number =>
    (placementOf(job, id) ? job.settings.spec.partitions : 0) + partitions.length;
  return containers.toSorted((a, b) => worth(b) - worth(a)).slice(maxContainers(job));
}

/** By default a job fills the largest worker, where its supersteps are fastest. A map job fills them all. */
function wantedContainers(job: SuperstepJob): number {
  const { spec } = job.settings;
  if (spec.containers > 0) return maxContainers(job);
  const { cores = 0, memoryBytes = 0 } = job.allocation.latest?.[job.isMap ? "total" : "largest"] ?? {};
  const byMemory = spec.memoryBytes > 0 ? memoryBytes / spec.memoryBytes : Infinity;
  const byWork = job.isMap ? Infinity : Math.ceil(spec.partitions / spec.threads);
  const fitting = Math.floor(Math.min(cores / spec.threads, byMemory, byWork));
  return Math.min(Math.max(fitting, spec.minContainers, 1), maxContainers(job));
}

/** Asks for containers until the job has as many as it wants, and stops asking for more than that. */
export function resize(job: SuperstepJob): Effect[] {
  const staying = containersOf(job, (container) => !isReclaimed(container));
  const lacking = wantedContainers(job) - staying.length;
  for (let added = 0; added < lacking; added++)
    addContainer(job, newContainerId(job, job.lastContainerNumber + 1), "asked");
  if (lacking >= 0) return [];
  for (const { id } of staying.filter((container) => !isGranted(container)).slice(lacking)) job.containers.delete(id);
  const running = containersOf(job, (each) => isUsable(each) && each.worker !== "" && each.report !== undefined);
  return surplusOf(job, running).flatMap((each) => releaseContainer(job, each, "was more than the job may have"));
}

/** Gives back reclaimed containers as soon as they hold nothing that the job needs. */
export function giveBackReclaimed(job: SuperstepJob): Effect[] {
  const reclaimed = containersOf(job, isReclaimed);
  if (containersOf(job, isUsable).length > 0) job.isPreempted = false;
  else if (reclaimed.length > 0) job.isPreempted = true;
  return reclaimed.flatMap((each) =>
    placementOf(job, each.id) ? [] : releaseContainer(job, each, `was given back for ${each.reclaimedFor}`),
  );
}

/**
 * Renames the containers that are not known to be granted. The last leader may have granted one without the job hearing
 * of it, and if the next leader did so too, two processes would answer to one name.
 */
export function renameUngranted(job: SuperstepJob): void {
  for (const { id, grant } of containersOf(job, (container) => !isGranted(container))) {
    job.containers.delete(id);
    addContainer(job, newContainerId(job, parseInt(id)), grant);
  }
}

/** About a minute of a map job. */
const recentSupersteps = 2_400;

/**
 * A map job reaches new supersteps between any two failures, so they never count as in a row. Containers that were lost
 * in one superstep count once.
 */
function hasRecentLosses({ crashes, reached }: SuperstepJob): boolean {
  const recent = crashes.filter(
    (crash) => crash.code === "FAILURE_CODE_LOST" && reached - crash.reached < recentSupersteps,
  );
  return new Set(recent.map((crash) => crash.reached)).size >= suspectAfterLosses;
}

export function demandOf(job: SuperstepJob): Demand {
  const { minContainers, containers, partitions, threads, memoryBytes } = job.settings.spec;
  // Had one container survived, the job would have gone on with it alone. So after losing all, it needs only one.
  const hasLostAll = job.epochs > 0 && !job.isPreempted && containersOf(job, isUsable).length === 0;
  return {
    minimum: Math.min(minContainers || (hasLostAll ? 1 : containers) || 1, partitions),
    isSuspect: isSuspect(job.retries.streaks) || (job.isMap && hasRecentLosses(job)),
    containers: Array.from(job.containers.values(), (each) => requestFor(each, { cores: threads, memoryBytes })),
  };
}
