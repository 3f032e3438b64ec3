// Tells a job that is rightly in the backlog from one that the resource-manager has forgotten.
import { znodes } from "../../../cluster/storage-layout.js";
import type { Cluster } from "../cluster.js";
import { howManyFit, type Job } from "../jobs/job.js";
import { operator } from "../teams.js";
import { liveIn } from "./share-referee.js";

export const hasZnode = ({ store }: Cluster, { id }: Job): boolean => store.tree.node(znodes.job(id)) !== undefined;

/** The jobs of one lane are so alike that none could start while those ahead of it cannot. */
function laneOf({ teams, referee }: Cluster, { team, spec, resources, gangCores }: Job): string {
  const { leader } = referee.grants.shares;
  const room = leader.sharedWorkers.reduce((sum, { report }) => sum + howManyFit(resources, report.capacity), 0);
  const fitsCluster = spec.podTemplate !== "" || room * resources.cores >= gangCores;
  if (!fitsCluster || gangCores > teams.settingsOf(team).maxCores) return "too large";
  return [spec.podTemplate, gangCores <= leader.shareOf(team), Math.ceil(Math.log2(gangCores))].join();
}

function mayBeAhead({ teams }: Cluster, other: Job, job: Job): boolean {
  const isOlder = other.queuedAtMs <= job.queuedAtMs;
  const mayBePromoted = job.team !== operator && teams.tuning.startsToPromote < Infinity;
  return (
    other.spec.priority > job.spec.priority || (isOlder && (other.spec.priority === job.spec.priority || mayBePromoted))
  );
}

/** True if a whole window of its team's jobs, of its lane, are with the application-masters and wait ahead of it. */
export function isRightlyInBacklog(cluster: Cluster, job: Job): boolean {
  if (!cluster.teams || hasZnode(cluster, job)) return false;
  const { grants } = cluster.referee;
  const ahead = [...grants.jobs].filter(
    ([other, { call, allocation }]) =>
      other.team === job.team &&
      call.isOpen &&
      liveIn(allocation) === 0 &&
      mayBeAhead(cluster, other, job) &&
      // A resting worker makes jobs too large, and only the leader knows for certain that one rests.
      (laneOf(cluster, other) === laneOf(cluster, job) || grants.mayAnyBeResting()),
  );
  return ahead.length >= cluster.teams.tuning.windowJobs;
}
