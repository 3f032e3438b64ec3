import type { Demand } from "../../../proto/generated/index.js";
import { retryLimits, suspectAfterLosses } from "../../common/failure-table.js";
import { release } from "./failures.js";
import { addMember, isUsable, membersOf, placeOf, type Effect, type JobLife, type Member } from "./state.js";

export const mostContainers = ({ options: { spec } }: JobLife): number =>
  Math.min(spec.containers || Infinity, spec.partitions);

/**
 * Those of `members` that are more than the job may have, from among those that hold least. A job comes by them when a
 * new resource-manager forgets that a container, which has been replaced already, was to be given back.
 */
export function spareOf(life: JobLife, members: readonly Member[]): Member[] {
  const worth = ({ id, partitions }: Member): number =>
    (placeOf(life, id) ? life.options.spec.partitions : 0) + partitions.length;
  return members.toSorted((a, b) => worth(b) - worth(a)).slice(mostContainers(life));
}

function wantedContainers({ options: { spec }, market }: JobLife): number {
  if (spec.containers > 0) return Math.min(spec.containers, spec.partitions);
  const { cores = 0, memoryBytes = 0 } = market?.largest ?? {};
  const byMemory = spec.memoryBytes > 0 ? memoryBytes / spec.memoryBytes : Infinity;
  const onLargest = Math.floor(Math.min(cores / spec.threads, byMemory, Math.ceil(spec.partitions / spec.threads)));
  return Math.min(Math.max(onLargest, spec.minContainers, 1), spec.partitions);
}

/** Asks for containers until the job has as many as it wants, and stops asking for more than that. */
export function resize(life: JobLife): Effect[] {
  const staying = membersOf(life, (member) => member.reclaimedFor === "");
  const lacking = wantedContainers(life) - staying.length;
  for (let added = 0; added < lacking; added++) {
    addMember(life, `${life.named + 1}-${life.options.nonce()}`, "asked", Infinity);
  }
  const needless = lacking < 0 ? staying.filter(({ grant }) => grant !== "granted").slice(lacking) : [];
  for (const { id } of needless) life.members.delete(id);
  if (lacking >= 0) return [];
  const running = membersOf(life, (member) => isUsable(member) && member.worker !== "" && member.report !== undefined);
  return spareOf(life, running).flatMap((member) => release(life, member, "was more than the job may have"));
}

/**
 * Renames the containers that are not known to be granted. The last leader may have granted one unheard, and if the
 * next did so too, two processes would answer to one name.
 */
export function askAnew(life: JobLife): void {
  for (const { id, grant } of membersOf(life, (member) => member.grant !== "granted")) {
    life.members.delete(id);
    addMember(life, `${parseInt(id)}-${life.options.nonce()}`, grant, Infinity);
  }
}

export function demandOf(life: JobLife): Demand {
  const { minContainers, containers, partitions, threads, memoryBytes } = life.options.spec;
  // Survivors would have taken over. Where there are none, any one container is as good.
  const hasLostAll = life.epochs > 0 && !life.isPreempted && membersOf(life, isUsable).length === 0;
  return {
    minimum: Math.min(minContainers || (hasLostAll ? 1 : containers) || 1, partitions),
    isSuspect: (life.failures.streaks.get(retryLimits.losses)?.count ?? 0) >= suspectAfterLosses,
    containers: [...life.members.values()].map(({ id, grant }) => ({
      containerId: id,
      resources: { cores: threads, memoryBytes },
      wasGranted: grant === "granted",
    })),
  };
}
