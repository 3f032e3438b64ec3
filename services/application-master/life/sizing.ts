import type { Demand } from "../../../proto/generated/index.js";
import { addMember, isUsable, membersOf, type JobLife } from "./state.js";

function wantedContainers({ options: { spec }, market }: JobLife): number {
  if (spec.containers > 0) return Math.min(spec.containers, spec.partitions);
  const { cores = 0, memoryBytes = 0 } = market?.largest ?? {};
  const byMemory = spec.memoryBytes > 0 ? memoryBytes / spec.memoryBytes : Infinity;
  const onLargest = Math.floor(Math.min(cores / spec.threads, byMemory, Math.ceil(spec.partitions / spec.threads)));
  return Math.min(Math.max(onLargest, spec.minContainers, 1), spec.partitions);
}

/** Asks for containers until the job has as many as it wants, and stops asking for more than that. */
export function resize(life: JobLife): void {
  const staying = membersOf(life, (member) => member.reclaimedFor === "");
  const lacking = wantedContainers(life) - staying.length;
  for (let added = 0; added < lacking; added++) {
    addMember(life, `${life.named + 1}-${life.options.nonce()}`, "asked", Infinity);
  }
  const needless = lacking < 0 ? staying.filter(({ grant }) => grant !== "granted").slice(lacking) : [];
  for (const { id } of needless) life.members.delete(id);
}

export function demandOf(life: JobLife): Demand {
  const { minContainers, containers, partitions, threads, memoryBytes } = life.options.spec;
  // Survivors would have taken over. Where there are none, any one container is as good.
  const hasLostAll = life.epochs > 0 && !life.isPreempted && membersOf(life, isUsable).length === 0;
  return {
    minimum: Math.min(minContainers || (hasLostAll ? 1 : containers) || 1, partitions),
    containers: [...life.members.values()].map(({ id, grant }) => ({
      containerId: id,
      resources: { cores: threads, memoryBytes },
      wasGranted: grant === "granted",
    })),
  };
}
