// One scheduling pass's view of the cluster: the room on the workers and each team's account, as its decisions change them.
import { bySize, minus, pack, plus, roomOn, type Room, type Sized } from "./packing.js";
import { Account } from "./shares.js";
import { byQueueOrder, isLive, type Container, type Job, type Scheduler, type Team, type Worker } from "./state.js";

/** A suspect job may be crashing its workers. Two of them share no worker, or the sound one would fail with the other. */
const isOpenTo = (job: Job, { containers }: Worker): boolean =>
  [...containers].every((container) => container.job === job || !container.job.isSuspect);

export const openTo = (job: Job, room: Room): Room =>
  job.isSuspect ? new Map([...room].filter(([worker]) => isOpenTo(job, worker))) : room;

export class Pass {
  /** Those that take containers. */
  readonly workers: Worker[];
  readonly roomIfEmpty: Room;
  /** What can be granted now. */
  readonly room: Room;
  /** What will be free once all that is reclaimed has gone, less what has been promised. */
  readonly roomSoon: Room;
  /** Of the teams that have jobs outside the backlog. */
  readonly accounts: Account[];
  /** A job that has waited long. While there is one, no idle core is lent to another. */
  lendingStoppedFor: Job | undefined;
  /** Rigid jobs that hold part of a gang which the cluster can no longer hold. */
  readonly stranded = new Set<Job>();
  /** The workers on which cores are kept for a gang that has waited long. */
  readonly keptWorkers = new Set<Worker>();
  /** The kinds of claim for which no victims were to be found. A queue has many jobs of one kind. */
  readonly failedClaims = new Set<string>();
  private readonly byTeam = new Map<Team, Account>();

  constructor(
    readonly scheduler: Scheduler,
    readonly nowMs: number,
  ) {
    this.workers = scheduler.usableWorkers(nowMs);
    this.roomIfEmpty = roomOn(this.workers, () => false);
    this.room = roomOn(this.workers, () => true);
    this.roomSoon = roomOn(this.workers, ({ reclaim }) => !reclaim);
    const queues = new Map<Team, Job[]>();
    for (const job of scheduler.jobs.values()) {
      if (!queues.has(job.team)) queues.set(job.team, []);
      queues.get(job.team)!.push(job);
    }
    for (const [team, jobs] of queues) this.byTeam.set(team, new Account(team, jobs.sort(byQueueOrder)));
    this.accounts = [...this.byTeam.values()];
  }

  accountOf({ team }: Job): Account {
    return this.byTeam.get(team)!;
  }

  othersThan(account: Account): Account[] {
    return this.accounts.filter((other) => other !== account);
  }

  /** True once a wait that began at `sinceMs` has been long enough for room to be kept. */
  isLong(sinceMs: number | undefined): boolean {
    return this.nowMs - (sinceMs ?? this.nowMs) >= this.scheduler.options.overtakeMs;
  }

  /** False while idle cores are kept for a job. Its own team may hold back its later jobs by itself instead. */
  lendsTo(account: Account): boolean {
    return !this.lendingStoppedFor || this.lendingStoppedFor === account.reservedFor;
  }

  /** Grants all the containers or none. It minds the team's ceiling, and leaves lending to the caller. */
  tryGrant(job: Job, containers: readonly Container[]): boolean {
    const account = this.accountOf(job);
    if (!account.isUnderCeiling(containers)) return false;
    const open = openTo(job, this.room);
    const { keptWorkers } = this.scheduler;
    // A job within its guarantee goes before the gang for which workers are kept, but spares them if it can.
    const elsewhere = keptWorkers.size > 0 && new Map([...open].filter(([worker]) => !keptWorkers.has(worker)));
    const places = (elsewhere && pack(containers, elsewhere)) || pack(containers, open);
    if (!places) return false;
    for (const [container, worker] of places) {
      this.scheduler.grant(container, worker);
      account.hold(container);
      for (const room of [this.room, this.roomSoon]) room.set(worker, minus(room.get(worker)!, container.resources));
    }
    return true;
  }

  /** Grants the containers together if they fit, and else as many as do, one by one. */
  grantSome(job: Job, containers: readonly Container[]): void {
    if (containers.length === 0 || this.tryGrant(job, containers)) return;
    for (const container of containers) if (!this.tryGrant(job, [container])) return;
  }

  /** Keeps these places from all that comes later in the pass. */
  keep(places: Iterable<[Sized, Worker]>): void {
    for (const [{ resources }, worker] of places) {
      const soon = minus(this.roomSoon.get(worker)!, resources);
      const now = this.room.get(worker)!;
      this.roomSoon.set(worker, soon);
      this.room.set(worker, {
        cores: Math.min(now.cores, soon.cores),
        memoryBytes: Math.min(now.memoryBytes, soon.memoryBytes),
      });
    }
  }

  /**
   * Keeps cores for a gang on the workers that are nearest to being free, whoever has them now. It keeps no memory, of
   * which no team is guaranteed a part, so that could leave another team's cores of no use to it.
   */
  keepNearest(job: Job, gang: readonly Container[]): void {
    const nearest = [...openTo(job, this.roomSoon)].sort(([, a], [, b]) => bySize(a, b));
    const places = pack(gang, new Map(nearest.map(([worker]) => [worker, worker.capacity])));
    for (const [{ resources }, worker] of places ?? []) {
      this.keep([[{ resources: { cores: resources.cores, memoryBytes: 0 } }, worker]]);
      this.keptWorkers.add(worker);
    }
  }

  /** `claimant` completes the words "Preempted for". */
  preempt(victim: Container, claimant: string): void {
    if (!isLive(victim)) return;
    const { job, worker, resources } = victim;
    this.scheduler.reclaim(victim, { reason: claimant, isPreempted: true }, this.nowMs);
    job.preemptedFor = claimant;
    this.accountOf(job).expect(victim, -1);
    const soon = this.roomSoon.get(worker!);
    if (soon) this.roomSoon.set(worker!, plus(soon, resources));
  }
}
