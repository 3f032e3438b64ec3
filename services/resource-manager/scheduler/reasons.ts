import type { Resources } from "../../../proto/generated/index.js";
import { formatSize } from "../../../sdk/quantities.js";
import { counted, someOf } from "../../../sdk/wording.js";
import { bySize, fits, type Room } from "./packing.js";
import type { Container, Worker } from "./state.js";

function describe({ cores, memoryBytes }: Resources, withMemory: boolean): string {
  return counted(cores, "core") + (withMemory ? ` and ${formatSize(memoryBytes)} of memory` : "");
}

const total = (all: readonly Resources[]): Resources => ({
  cores: all.reduce((sum, { cores }) => sum + cores, 0),
  memoryBytes: all.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0),
});

const wantsMemory = (gang: readonly Container[]): boolean => gang.some(({ resources }) => resources.memoryBytes > 0);

function needs(gang: readonly Container[]): string {
  const sum = describe(total(gang.map(({ resources }) => resources)), wantsMemory(gang));
  return `Waiting for ${counted(gang.length, "container")} (${sum}${gang.length > 1 ? " in all" : ""})`;
}

function whyIdle({ name, isDraining, rest }: Worker): string {
  if (isDraining) return `${name} is draining`;
  return rest ? `${name} is resting, as its last container ${rest.cause}` : `${name} is silent`;
}

/** For a gang that would not fit even if `usable` were empty. */
export function neverFits(gang: readonly Container[], usable: readonly Worker[], all: readonly Worker[]): string {
  const idle = all.filter((worker) => !usable.includes(worker));
  const aside = idle.length === 0 ? "" : ` Worker ${someOf(idle.map(whyIdle))}.`;
  if (usable.length === 0) return `Waiting for a worker.${aside || " None has registered."}`;
  const capacities = usable.map(({ capacity }) => capacity).sort(bySize);
  const withMemory = wantsMemory(gang);
  const tooLarge = gang.find(({ resources }) => !capacities.some((capacity) => fits(resources, capacity)));
  if (tooLarge) {
    const [wanted, largest] = [tooLarge.resources, capacities[0]!].map((size) => describe(size, withMemory));
    return `A container needs ${wanted}, and the largest worker offers ${largest}.${aside}`;
  }
  const offered = `${describe(total(capacities), withMemory)} on ${counted(usable.length, "worker")}`;
  return `${needs(gang)}, more than the cluster holds: it has ${offered}. Add workers or ask for less.${aside}`;
}

export const lacksRoom = (gang: readonly Container[], room: Room): string =>
  `${needs(gang)}. Free now: ${describe(total([...room.values()]), wantsMemory(gang))}.`;

export const preempting = (gang: readonly Container[]): string =>
  `${needs(gang)}, which jobs of lower priority are giving back.`;

export const behind = (gang: readonly Container[], jobId: string): string =>
  `${needs(gang)}, behind ${jobId}, for which room is being kept.`;

export const keptApart = (gang: readonly Container[]): string =>
  `${needs(gang)}, apart from other jobs that keep losing their workers.`;

export const incomplete =
  "Waiting for its application-master to ask for containers in place of those that it has lost.";
