import type { Epoch, JobSpec } from "../../../proto/generated/index.js";
import { Violation } from "./violation.js";

export function checkPlacement({ id, placements, master }: Epoch, spec: JobSpec): void {
  const placed = placements.flatMap(({ partitions }) => partitions).sort((a, b) => a - b);
  if (placed.length !== spec.partitions || placed.some((partition, index) => partition !== index)) {
    throw new Violation("one owner", `Epoch ${id} places partitions ${placed.join(", ")} of ${spec.partitions}.`);
  }
  if (!placements.some(({ containerId }) => containerId === master)) {
    throw new Violation("one owner", `Epoch ${id} has its master outside its containers.`);
  }
  if (placements.length > Math.min(spec.containers || Infinity, spec.partitions)) {
    throw new Violation("size", `Epoch ${id} has ${placements.length} containers, more than the job may have.`);
  }
}

export function checkGang({ id, placements }: Epoch, { minContainers, containers, partitions }: JobSpec): void {
  if (placements.length >= Math.min(minContainers || containers, partitions)) return;
  throw new Violation(
    "size",
    `Epoch ${id} starts its job with ${placements.length} containers, fewer than its minimum.`,
  );
}

/** Unless the job has grown, a container that had loaded a partition keeps it. Returns whether any container did. */
export function checkSurvivors(loaded: Epoch, next: Epoch): boolean {
  if (next.placements.length > loaded.placements.length) return false;
  let hasSurvivor = false;
  for (const { containerId, partitions } of loaded.placements) {
    const kept = next.placements.find((placement) => placement.containerId === containerId)?.partitions;
    if (!kept) continue;
    hasSurvivor = true;
    if (partitions.every((partition) => kept.includes(partition))) continue;
    throw new Violation(
      "survivors keep their data",
      `${containerId} had ${partitions}, and epoch ${next.id} gives it ${kept}.`,
    );
  }
  return hasSurvivor;
}
