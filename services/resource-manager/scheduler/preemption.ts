// Chooses the containers that running jobs must give back, so that another job fits.
import { bySize, pack, plus, type Places, type Room } from "./packing.js";
import type { Account } from "./shares.js";
import { coresOf, type Container, type Job, type Team, type Worker } from "./state.js";

/** Jobs of one team that may have to give containers back. */
export interface Source {
  /** In the order of the queue. The last yields first. */
  readonly jobs: readonly Job[];
  /** Nothing more is taken once this many cores have been. The last gang to go may take the sum past it. */
  readonly cores: number;
  /** The jobs may shrink, and not stop. */
  readonly shrinksOnly?: boolean;
}

/** Containers that go together or not at all. */
type Candidate = readonly Container[];

/** Gives the containers that should go sooner a lower number. */
type Preference = (container: Container) => number;

/**
 * What may be taken, the cheapest first: jobs shrink to their minimum before any stops. A rigid job keeps what is not
 * needed, since its commands would have to start over, and gives from the end of its demand.
 */
export function candidatesOf(sources: readonly Source[], preference: Preference = () => 0): Candidate[] {
  const shrinking: [Candidate, Source][] = [];
  const stopping: [Candidate, Source][] = [];
  for (const source of sources.filter(({ cores }) => cores > 0)) {
    for (const job of source.jobs.toReversed()) {
      const live = job.live().reverse();
      const singly = live.sort((a, b) => preference(a) - preference(b)).map((container) => [container]);
      for (const spare of singly.slice(0, Math.max(0, live.length - (job.minimum ?? Infinity))))
        shrinking.push([spare, source]);
      if (live.length > 0 && !source.shrinksOnly)
        for (const each of job.isRigid ? singly : [live]) stopping.push([each, source]);
    }
  }
  const left = new Map(sources.map((source) => [source, source.cores]));
  const taken = new Set<Container>();
  return [...shrinking, ...stopping]
    .sort(([a], [b]) => preference(a[0]!) - preference(b[0]!))
    .flatMap(([candidate, source]) => {
      if (left.get(source)! <= 0) return [];
      left.set(source, left.get(source)! - coresOf(candidate.filter((container) => !taken.has(container))));
      for (const container of candidate) taken.add(container);
      return [candidate];
    });
}

/** Takes candidates in order until they are enough, and then spares each one that the others can do without. */
export function chooseAmong(
  candidates: readonly Candidate[],
  isEnough: (leaving: readonly Container[]) => boolean,
): Container[] | undefined {
  const containersIn = (chosen: readonly Candidate[]): Container[] => [...new Set(chosen.flat())];
  if (!isEnough(containersIn(candidates))) return undefined;
  let count = 0;
  while (!isEnough(containersIn(candidates.slice(0, count)))) count++;
  let chosen = candidates.slice(0, count);
  for (const candidate of chosen.toReversed()) {
    const others = chosen.filter((other) => other !== candidate);
    if (isEnough(containersIn(others))) chosen = others;
  }
  return containersIn(chosen);
}

function roomWithout(leaving: readonly Container[], room: Room): Room {
  const freed = new Map(room);
  for (const { worker, resources } of leaving)
    if (freed.has(worker!)) freed.set(worker!, plus(freed.get(worker!)!, resources));
  return freed;
}

/** Empties whole workers, beginning with the one that could offer most. A large container may fit in no other way. */
function byWorker(sources: readonly Source[], room: Room): Preference {
  const live = sources.flatMap(({ jobs, cores }) => (cores > 0 ? jobs.flatMap((job) => job.live()) : []));
  const order = [...roomWithout(live, room)].sort(([, a], [, b]) => bySize(a, b));
  const places = new Map<Worker | undefined, number>(order.map(([worker], at) => [worker, at]));
  return ({ worker }) => places.get(worker) ?? order.length;
}

export interface Claim {
  readonly gang: readonly Container[];
  readonly team: Team;
  readonly sources: readonly Source[];
  /** How many cores the gang's own team must give back, to stay within a limit. It may be negative. */
  readonly ownCores: number;
  /** It leaves the team within its guarantee. */
  readonly isGuaranteed: boolean;
}

export interface Preemption {
  /** It is empty if the containers that are being given back already are enough. */
  readonly victims: readonly Container[];
  readonly places: Places<Container>;
}

/** `room` is what will be free once all that is reclaimed has gone. Undefined if no choice of victims is enough. */
export function planPreemption({ gang, team, sources, ownCores }: Claim, room: Room): Preemption | undefined {
  const isEnough = (leaving: readonly Container[]): boolean =>
    coresOf(leaving.filter(({ job }) => job.team === team)) >= ownCores &&
    pack(gang, roomWithout(leaving, room)) !== undefined;
  const candidates = candidatesOf(sources);
  // The order matters only where a source may not give all that it has.
  const hasChoice = candidates.length > 0 && sources.some(({ cores }) => cores > 0 && cores < Infinity);
  const victims =
    chooseAmong(candidates, isEnough) ??
    (hasChoice ? chooseAmong(candidatesOf(sources, byWorker(sources, room)), isEnough) : undefined);
  return victims && { victims, places: pack(gang, roomWithout(victims, room))! };
}

/** What the teams have borrowed beyond `keptCores` each, with the team that has borrowed most first. */
export function loansOf(accounts: readonly Account[], keptCores: number, shrinksOnly: boolean): Source[] {
  return accounts
    .filter(({ borrowed }) => borrowed > keptCores)
    .sort((a, b) => b.borrowed - a.borrowed)
    .map(({ jobs, borrowed }) => ({
      jobs: jobs.filter(({ podRequest }) => !podRequest),
      cores: borrowed - keptCores,
      shrinksOnly,
    }));
}
