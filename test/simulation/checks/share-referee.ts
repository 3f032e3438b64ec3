// The checks of how teams share the cores: ceilings are kept, guarantees are met, and only what is lent is taken back.
import type { AllocateResponse, WorkerContainer } from "../../../proto/generated/index.js";
import type { Cluster } from "../cluster.js";
import { howManyFit, type Job } from "../jobs/job.js";
import { leaseMs } from "../world/timeline.js";
import type { Blemish, JobStream, WorkerStream } from "./grant-referee.js";
import { coresOf, keyOf, LeaderView, type Grant } from "./leader-view.js";

/** A job has three leases to give a container back, and then it goes at the leader's next tick. */
const giveBackMs = 3.5 * leaseMs;
/** After this long, room is kept for a gang that waits, and command groups that lack instances must yield. */
const longWaitMs = 4 * leaseMs;

const countOf = ({ containers }: AllocateResponse, state: string): number =>
  containers.filter((container) => container.state === `GRANT_STATE_${state}`).length;

/** Like a plan, an allocation is the whole state. These are the containers that the job has and may keep. */
export const liveIn = ({ containers }: AllocateResponse): number =>
  containers.filter(({ state, reclaimedFor }) => state === "GRANT_STATE_GRANTED" && reclaimedFor === "").length;

export class ShareReferee {
  /** By term. A leader that has been replaced unawares answers only for its own grants. */
  private readonly leaders = new Map<number, LeaderView>();
  /** Since when each job has lacked part of its gang. */
  private readonly shortSinceMs = new Map<Job, number>();

  constructor(private readonly cluster: Cluster) {}

  /** The leader with the highest term. */
  get leader(): LeaderView {
    return this.leaderOf(Math.max(0, ...this.leaders.keys()));
  }

  /** For each plan, before it replaces the stream's last. */
  checkPlan(stream: WorkerStream, plan: readonly WorkerContainer[]): void {
    const { teams, referee, transcript } = this.cluster;
    const leader = this.leaderOf(stream.term);
    // A container that a worker has reported is an earlier leader's grant, and one in an earlier plan has been checked.
    const known = new Set(
      [...stream.report.containers, ...(leader.workers.get(stream.report.name)?.plan ?? [])].map(keyOf),
    );
    leader.workers.set(stream.report.name, stream);
    for (const container of plan.filter((each) => !known.has(keyOf(each)))) {
      const { team } = this.cluster.jobWithId(container.jobId);
      const { maxCores } = teams.settingsOf(team);
      // One decision may change several plans, so they are added up once all have been sent.
      queueMicrotask(() => {
        const cores = coresOf(leader.grants.filter(({ job }) => job.team === team));
        if (cores > maxCores)
          referee.fail("ceiling", `Team ${team} is granted ${cores} cores, and may have ${maxCores}.`);
        if (leader.shareOf(team) > 0 && leader.borrowedBy(team) > 0) transcript.reach("cores lent");
      });
    }
  }

  /** For each allocation, before it replaces the stream's last. */
  checkAllocation(job: Job, stream: JobStream, allocation: AllocateResponse): void {
    const { timeline, transcript } = this.cluster;
    const leader = this.leaderOf(allocation.term);
    const isStuck = job.spec.commands && timeline.nowMs - this.shortSinceMs.get(job) >= longWaitMs;
    const isShort = countOf(allocation, "WAITING") > 0 && liveIn(allocation) < stream.demand?.minimum;
    if (!isShort) this.shortSinceMs.delete(job);
    else if (!this.shortSinceMs.has(job)) this.shortSinceMs.set(job, timeline.nowMs);
    if (allocation.reason.includes("and its ceiling is")) transcript.reach("wait at the ceiling");

    for (const { containerId, reclaimedFor } of allocation.containers) {
      const key = keyOf({ jobId: job.id, containerId });
      if (reclaimedFor === "" || leader.reclaims.has(key)) continue;
      // The first allocation of a stream may tell of a decision that was made long before.
      const isLoan =
        /^(team \w+|the operator), which/.test(reclaimedFor) && !isStuck && stream.allocation !== undefined;
      leader.reclaims.set(key, { atMs: timeline.nowMs, isLoan, staysInTeam: reclaimedFor.startsWith("job-") });
      if (reclaimedFor.includes("ceiling")) transcript.reach("lowered ceiling enforced");
      if (isLoan) this.checkTakenBack(leader, job, reclaimedFor, liveIn(allocation) >= stream.demand?.minimum);
    }
  }

  /** Cores are taken from a team only while it is over its share. The last job to yield may bring it under. */
  private checkTakenBack(leader: LeaderView, job: Job, reclaimedFor: string, goesOn: boolean): void {
    const { timeline, transcript, referee } = this.cluster;
    const isLeaving = (reclaim: Grant["reclaim"]): boolean => reclaim?.atMs < timeline.nowMs && !reclaim.staysInTeam;
    const held = leader.lastKnownGrants.filter(
      ({ job: { team }, worker, reclaim }) => team === job.team && !worker.report.isPod && !isLeaving(reclaim),
    );
    const taken = held.filter(({ reclaim }) => reclaim?.isLoan);
    const mostOfOneJob = Math.max(0, ...taken.map((one) => coresOf(taken.filter((each) => each.job === one.job))));
    const cores = coresOf(held) - coresOf(taken) + mostOfOneJob;
    const share = leader.shareOf(job.team);
    if (cores <= share) {
      const standing = `though its team holds ${cores} cores and has a share of ${share}`;
      referee.fail("only loans are taken", `${job.name} is preempted for ${reclaimedFor}, ${standing}.`);
    }
    if (reclaimedFor.includes("guaranteed"))
      transcript.reach(`loan taken back by ${goesOn ? "shrinking" : "stopping"}`);
  }

  /**
   * What must not last while the leader can act. A crash, or trouble with storage or the store, is no excuse. It
   * decides at every event and tick, so what it has left undone at one look must be done by the next.
   */
  *blemishes(): Generator<Blemish> {
    const { teams, referee } = this.cluster;
    const { leader } = this;
    if (referee.isDisturbed && (referee.hasExcuse || !leader.isInTouch)) return;
    const { grants } = leader;
    for (const { name, maxCores } of teams.current.all) {
      if (coresOf(grants.filter(({ job }) => job.team === name)) > maxCores)
        yield ["ceiling", `Team ${name} is over its ceiling of ${maxCores}`, giveBackMs];
      if (coresOf(grants.filter(({ job, reclaim }) => job.team === name && !reclaim)) > maxCores)
        yield ["ceiling", `Team ${name} may stay over its ceiling of ${maxCores}`, 0];
    }
    for (const [job, stream] of referee.grants.jobs) {
      if (!leader.serves(stream) || job.referee.isEnding || !this.isOwedCores(leader, job, stream)) continue;
      const what = `${job.name} waits for cores within its team's share`;
      yield ["guarantee", what, giveBackMs + leaseMs];
      if (!grants.some(({ reclaim }) => reclaim)) yield ["guarantee", `${what}, and none are taken back`, 0];
    }
  }

  /** True if the job waits for its gang, or to grow, and nothing that the teams were promised is in the way. */
  private isOwedCores(leader: LeaderView, job: Job, { allocation, demand }: JobStream): boolean {
    const { teams, referee } = this.cluster;
    const waiting = countOf(allocation, "WAITING");
    if (waiting === 0 || !demand || job.spec.podTemplate || demand.isSuspect) return false;
    const count = Math.max(1, demand.minimum - liveIn(allocation));
    const cores = count * job.resources.cores;
    if (count > waiting || leader.borrowedBy(job.team) + cores > 0) return false;

    const ownJobs = [...referee.grants.jobs].filter(([other]) => other.team === job.team && !other.final);
    const inPods = ownJobs.flatMap(([{ spec }, { demand }]) => (spec.podTemplate && demand?.containers) || []);
    const onWorkers = leader.borrowedBy(job.team) + leader.shareOf(job.team);
    const podCores = coresOf(inPods.map(({ resources }) => resources));
    if (onWorkers + podCores + cores > teams.settingsOf(job.team).maxCores) return false;
    if (ownJobs.some(([other]) => other !== job && this.mayHaveRoomKept(other))) return false;
    return !referee.grants.mayAnyBeResting() && this.roomWithoutLoans(leader, job) >= count;
  }

  /** A team may save its share for one of its own gangs that has waited long. */
  private mayHaveRoomKept(job: Job): boolean {
    return this.cluster.timeline.nowMs - this.shortSinceMs.get(job) >= longWaitMs;
  }

  /**
   * How many of the job's containers are sure to fit once the other teams are back at their shares. A team with a share
   * need not give back the very cores that would make room for a large container, or for one that needs memory.
   */
  private roomWithoutLoans(leader: LeaderView, { team, resources }: Job): number {
    const others = this.cluster.teams.names.filter((name) => name !== team && leader.shareOf(name) > 0);
    const fitsAnywhere = resources.cores === 1 && resources.memoryBytes === 0;
    let room = fitsAnywhere ? others.reduce((sum, name) => sum + Math.max(0, leader.borrowedBy(name)), 0) : 0;
    for (const { report, plan } of leader.sharedWorkers) {
      const free = { ...report.capacity };
      for (const container of plan) {
        if (![team, ...others].includes(this.cluster.jobWithId(container.jobId).team)) continue;
        free.cores -= container.resources.cores;
        free.memoryBytes -= container.resources.memoryBytes;
      }
      room += howManyFit(resources, free);
    }
    return room;
  }

  private leaderOf(term: number): LeaderView {
    if (!this.leaders.has(term)) this.leaders.set(term, new LeaderView(this.cluster, term));
    return this.leaders.get(term);
  }
}
