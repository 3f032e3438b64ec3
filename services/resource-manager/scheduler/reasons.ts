// The reasons that a job's status gives for its wait.
import { formatSize } from "../../../base/quantities.js";
import { counted, someOf } from "../../../base/wording.js";
import type { Resources } from "../../../proto/generated/index.js";
import { bySize, fits, plus, type Room, type Sized } from "./packing.js";
import type { Account } from "./shares.js";
import { coresOf, type Job, type Team, type Worker } from "./state.js";

function describeResources({ cores, memoryBytes }: Resources, withMemory: boolean): string {
  return counted(cores, "core") + (withMemory ? ` and ${formatSize(memoryBytes)} of memory` : "");
}

const total = (all: readonly Resources[]): Resources => all.reduce(plus, { cores: 0, memoryBytes: 0 });

const wantsMemory = (gang: readonly Sized[]): boolean => gang.some(({ resources }) => resources.memoryBytes > 0);

function waitingFor(gang: readonly Sized[]): string {
  const sum = describeResources(total(gang.map(({ resources }) => resources)), wantsMemory(gang));
  return `Waiting for ${counted(gang.length, "container")} (${sum}${gang.length > 1 ? " in all" : ""})`;
}

function whyUnusable({ name, isDraining, rest }: Worker): string {
  if (isDraining) return `${name} is draining`;
  return rest ? `${name} is resting, as its last container ${rest.cause}` : `${name} is silent`;
}

/** For a gang that would not fit even if `usable` were empty. */
export function neverFitsReason(gang: readonly Sized[], usable: readonly Worker[], all: readonly Worker[]): string {
  const unusable = all.filter((worker) => !usable.includes(worker));
  const aside = unusable.length === 0 ? "" : ` Worker ${someOf(unusable.map(whyUnusable))}.`;
  if (usable.length === 0) return `Waiting for a worker.${aside || " None has registered."}`;
  const capacities = usable.map(({ capacity }) => capacity).sort(bySize);
  const withMemory = wantsMemory(gang);
  const tooLarge = gang.find(({ resources }) => !capacities.some((capacity) => fits(resources, capacity)));
  if (tooLarge) {
    const wanted = describeResources(tooLarge.resources, withMemory);
    const largest = describeResources(capacities[0]!, withMemory);
    return `A container needs ${wanted}, and the largest worker offers ${largest}.${aside}`;
  }
  const offered = `${describeResources(total(capacities), withMemory)} on ${counted(usable.length, "worker")}`;
  return `${waitingFor(gang)}, more than the cluster holds: it has ${offered}. Add workers or ask for less.${aside}`;
}

/** Undefined if the team's ceiling can hold the gang. */
export function overCeilingReason(gang: readonly Sized[], { name, quota }: Team): string | undefined {
  if (coresOf(gang) <= quota.maxCores) return undefined;
  return `${waitingFor(gang)}, more than team ${name}'s ceiling of ${counted(quota.maxCores, "core")}.`;
}

export const atCeilingReason = (gang: readonly Sized[], { team, held }: Account): string =>
  `${waitingFor(gang)}. Team ${team.name} uses ${counted(held, "core")}, and its ceiling is ${team.quota.maxCores}.`;

/** A team's use and share, as a clause. */
const describeUse = ({ name, share }: Team, cores: number): string =>
  `Team ${name} uses ${counted(cores, "core")} and is guaranteed ${share}`;

/** A sentence with a space before it. It is empty for the operator, who has no quota. */
function describeQuota(team: Team, cores: number): string {
  const ceiling = team.quota.maxCores < Infinity ? `, with a ceiling of ${team.quota.maxCores}` : "";
  return team.name === "" ? "" : ` ${describeUse(team, cores)}${ceiling}.`;
}

/** As `describeQuota`, with what that means for a gang. */
function standingOf(gang: readonly Sized[], { team, onWorkers, borrowed }: Account): string {
  if (team.name === "") return "";
  const outcome = borrowed + coresOf(gang) > 0 ? "so the job must borrow" : "but no worker has the room yet";
  return ` ${describeUse(team, onWorkers)}, ${outcome}.`;
}

export function lacksRoomReason(gang: readonly Sized[], account: Account, room: Room): string {
  const free = total([...room.values()].filter(({ cores, memoryBytes }) => cores >= 0 && memoryBytes >= 0));
  return `${waitingFor(gang)}.${standingOf(gang, account)} Free now: ${describeResources(free, wantsMemory(gang))}.`;
}

/** It names no job, since the one that has waited longer may be another team's. */
export const notLentReason = (gang: readonly Sized[], account: Account): string =>
  `${waitingFor(gang)}.${standingOf(gang, account)} Idle cores are being kept for a job that has waited longer.`;

export const givingBackReason = (gang: readonly Sized[], isFromOtherTeams: boolean): string =>
  `${waitingFor(gang)}, which ${isFromOtherTeams ? "borrowers" : "jobs of lower priority"} are giving back.`;

export const backlogReason = (ahead: number, team: Team): string =>
  `Waiting in ${team.name === "" ? "the" : "its team's"} queue, behind ${counted(ahead, "job")}.${describeQuota(team, team.usedCores)}`;

/** For whom `victim` gives a container back. Another team's job is never named. */
export function describeClaimant(claimant: Job, victim: Job, isGuaranteed: boolean): string {
  const { id, team, priority } = claimant;
  if (team === victim.team) return `${id}, which ${victim.rank < priority ? "has a higher priority" : "can run whole"}`;
  const who = team.name === "" ? "the operator" : `team ${team.name}`;
  if (isGuaranteed) return `${who}, which needs its guaranteed cores`;
  return `${who}, which ${victim.isRigid ? "has a job that can run whole" : "has borrowed less"}`;
}

/** Adds a preemption to the reason of a job that lacks containers. `reason` is empty if the job runs all the same. */
export function withPreemption(job: Job, reason: string): string {
  if (job.preemptedFor === "") return reason;
  const size = `It runs on ${job.live().length} of its ${counted(job.live().length + job.inState("waiting").length, "container")}.`;
  return `Preempted for ${job.preemptedFor}. ${reason || size}`;
}

export const behindReason = (gang: readonly Sized[], jobId: string, { team, held }: Account): string =>
  `${waitingFor(gang)}, behind ${jobId}, for which room is being kept.${describeQuota(team, held)}`;

export const keptApartReason = (gang: readonly Sized[]): string =>
  `${waitingFor(gang)}, apart from other jobs that keep losing their workers.`;

export const incompleteReason =
  "Waiting for its application-master to ask for containers in place of those that it has lost.";
