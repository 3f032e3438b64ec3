// What one leader has granted and is taking back, as its plans and allocations show, and the teams' shares that follow.
import type { WorkerContainer } from "../../../proto/generated/index.js";
import type { Cluster } from "../cluster.js";
import type { Job } from "../jobs/job.js";
import type { JobStream, WorkerStream } from "./grant-referee.js";

export interface Grant {
  readonly job: Job;
  readonly cores: number;
  readonly worker: WorkerStream;
  /** Present once its job has been asked to give it back. */
  readonly reclaim?: Reclaim;
}

interface Reclaim {
  readonly atMs: number;
  /** It is taken for another team, because its own team has borrowed. */
  readonly isLoan: boolean;
  /** It is taken for another job of its own team, which therefore keeps the cores. */
  readonly staysInTeam: boolean;
}

export const coresOf = (grants: readonly { cores: number }[]): number =>
  grants.reduce((sum, { cores }) => sum + cores, 0);

export class LeaderView {
  /** Each worker's last stream with this leader. Once that has ended, its plan may be out of date. */
  readonly workers = new Map<string, WorkerStream>();
  /** By `keyOf`. */
  readonly reclaims = new Map<string, Reclaim>();

  constructor(
    private readonly cluster: Cluster,
    private readonly term: number,
  ) {}

  /** True if it is awake, and connected to each worker and application-master that has a container of its. */
  get isInTouch(): boolean {
    const { jobs } = this.cluster.referee.grants;
    return this.lastKnownGrants.every(
      ({ job, worker: { call } }) => call.isOpen && call.server.isAwake && this.serves(jobs.get(job)),
    );
  }

  serves(stream: JobStream | undefined): boolean {
    return stream?.call.isOpen && stream.call.server.isAwake && stream.allocation.term === this.term;
  }

  /** The connected workers that jobs share, without those that drain. */
  get sharedWorkers(): WorkerStream[] {
    return [...this.workers.values()].filter(({ call, report }) => call.isOpen && !report.isPod && !report.isDraining);
  }

  /** All that it may still be granting. */
  get lastKnownGrants(): Grant[] {
    return [...this.workers.values()].flatMap((worker) =>
      worker.plan.map((container) => ({
        job: this.cluster.jobWithId(container.jobId),
        cores: container.resources.cores,
        worker,
        reclaim: this.reclaims.get(keyOf(container)),
      })),
    );
  }

  /** All that it is certainly granting. */
  get grants(): Grant[] {
    return this.lastKnownGrants.filter(({ worker }) => worker.call.isOpen);
  }

  /** The leader also counts a worker that has just been cut off, so its own figure may be higher for a lease. */
  shareOf(team: string): number {
    const { teams } = this.cluster;
    const offered = coresOf(this.sharedWorkers.map(({ report }) => report.capacity));
    const guaranteed = coresOf(teams.current.all);
    const { cores } = teams.settingsOf(team);
    return guaranteed <= offered ? cores : Math.floor((cores * offered) / guaranteed);
  }

  /** A team's cores on the shared workers, less its share. It is negative while some of the share is unused. */
  borrowedBy(team: string): number {
    const held = this.grants.filter(({ job, worker }) => job.team === team && !worker.report.isPod);
    return coresOf(held) - this.shareOf(team);
  }
}

export const keyOf = ({ jobId, containerId }: Pick<WorkerContainer, "jobId" | "containerId">): string =>
  `${jobId}/${containerId}`;
