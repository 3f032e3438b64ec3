// The least containers with which a job starts, as its spec tells before its application-master asks for them.
import type { JobSpec, Resources } from "../../../proto/generated/index.js";

export type GangShape = readonly { readonly count: number; readonly resources: Resources }[];

/** A job that waits for others may have no count of partitions yet, and may then need as little as one container. */
export function shapeOf({ commands, minContainers, containers, partitions, threads, memoryBytes }: JobSpec): GangShape {
  if (commands)
    return commands.groups.map(({ instances, cores, memoryBytes }) => ({
      count: instances,
      resources: { cores, memoryBytes },
    }));
  return [
    { count: Math.min(minContainers || containers || 1, partitions || 1), resources: { cores: threads, memoryBytes } },
  ];
}

export const coresIn = (shape: GangShape): number =>
  shape.reduce((sum, { count, resources }) => sum + count * resources.cores, 0);

export const gangOf = (shape: GangShape): { resources: Resources }[] =>
  shape.flatMap(({ count, resources }) => Array.from({ length: count }, () => ({ resources })));
