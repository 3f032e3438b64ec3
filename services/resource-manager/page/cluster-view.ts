// What the page shows of the cluster: each team's share and queue, and what runs on each worker.
import { toTeamStatus, toWorkerStatus, type TeamStatus, type WorkerStatus } from "../../../client/status.js";
import { describeWorkers } from "../api/cluster-status.js";
import { describeTeams } from "../api/team-status.js";
import type { ActiveJob } from "../jobs/active-job.js";
import type { Term } from "../leadership.js";
import type { Worker } from "../scheduler/state.js";
import { maySee, type CurrentTeams } from "../teams/teams.js";

/** A job's containers on one worker. The containers of all the jobs that the viewer may not see have no `job`. */
export interface Tenant {
  job?: { jobId: string; name: string; team?: string };
  containers: number;
  cores: number;
}

export interface Queue {
  /** Empty for the operator's jobs. */
  team: string;
  length: number;
  /** The first in line. One that has run before lacks `sinceMs`. */
  jobs: { jobId: string; name: string; priority: number; sinceMs?: number; reason: string }[];
}

export interface ClusterView {
  teams: TeamStatus[];
  queues: Queue[];
  workers: (WorkerStatus & { tenants: Tenant[] })[];
  nowMs: number;
}

const shownOfQueue = 10;

function tenantsOf({ jobs }: Term, { containers }: Worker, viewer: string): Tenant[] {
  const tenants = new Map<string, Tenant>();
  for (const { job, resources } of containers) {
    const jobId = maySee(viewer, job.team.name) ? job.id : "";
    const { name = jobId, team } = jobs.active.get(jobId) ?? {};
    const tenant = tenants.get(jobId) ?? { job: jobId ? { jobId, name, team } : undefined, containers: 0, cores: 0 };
    tenant.containers++;
    tenant.cores += resources.cores;
    tenants.set(jobId, tenant);
  }
  return [...tenants.values()];
}

/** Jobs that wait for other jobs are not in line yet, and come last. */
const inTurn = (a: ActiveJob, b: ActiveJob): number =>
  Number(a.submission.isWaiting) - Number(b.submission.isWaiting) ||
  b.submission.spec.priority - a.submission.spec.priority ||
  a.queuedAtMs - b.queuedAtMs;

/** A job that has lost all its containers, as to a preemption, is in line again. */
function isInLine(job: ActiveJob): boolean {
  if (job.state === "JOB_STATE_PENDING") return true;
  const { containers, reason } = job.status();
  return !job.ending && containers.length === 0 && reason !== "";
}

function queuesOf({ jobs }: Term, viewer: string): Queue[] {
  const pending = [...jobs.active.values()].filter((job) => maySee(viewer, job.submission.team) && isInLine(job));
  const teams = [...new Set(pending.map(({ submission }) => submission.team))].sort();
  return teams.map((team) => {
    const own = pending.filter(({ submission }) => submission.team === team).sort(inTurn);
    const first = own.slice(0, shownOfQueue).map((job) => {
      const { jobId, name, reason, epochs } = job.status();
      const sinceMs = epochs === 0 ? job.queuedAtMs : undefined;
      return { jobId, name, reason, priority: job.submission.spec.priority, sinceMs };
    });
    return { team, length: own.length, jobs: first };
  });
}

export function clusterViewOf(term: Term, teams: CurrentTeams | undefined, viewer: string, nowMs: number): ClusterView {
  const byName = new Map(term.allocator.workers().map((worker) => [worker.name, worker]));
  return {
    teams: describeTeams(term, teams, viewer).map(toTeamStatus),
    queues: queuesOf(term, viewer),
    workers: describeWorkers(term).map((worker) => ({
      ...toWorkerStatus(worker),
      tenants: tenantsOf(term, byName.get(worker.name)!, viewer),
    })),
    nowMs,
  };
}
