// The cores and the memory that this process may use, within the limits of its cgroups.
import { existsSync, readFileSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";

/** The folders of this process's cgroup for one controller, and of all above it. Any of them may hold a limit. */
function cgroupFolders(controller: "cpu" | "memory", root: string): string[] {
  const membership = join(root, "proc/self/cgroup");
  if (!existsSync(membership)) return [];
  return readFileSync(membership, "utf8")
    .split("\n")
    .flatMap((line) => {
      const [, controllers, path] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
      if (!path || (controllers !== "" && !controllers!.split(",").includes(controller))) return [];
      // Where only the process's own cgroup is mounted, as in a container, the longer paths do not exist.
      const mount = join(root, "sys/fs/cgroup", controllers === "" ? "" : controller);
      return path.split("/").map((_, depth, steps) => join(mount, ...steps.slice(0, depth + 1)));
    });
}

const numbersIn = (folder: string, ...files: string[]): number[] =>
  files
    .filter((file) => existsSync(join(folder, file)))
    .flatMap((file) => readFileSync(join(folder, file), "utf8").trim().split(" ").map(Number));

/** No limit is written as "max" or as -1. */
const least = (limits: number[]): number => Math.min(...limits.filter((limit) => limit > 0));

/** The cores that this process may keep busy. Node 20 knows of its processor set, but not of its quota. */
export function machineCores(root = "/"): number {
  const quotas = cgroupFolders("cpu", root).map((folder) => {
    const [quota = 0, period = 1] = numbersIn(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us");
    return quota / period;
  });
  return Math.max(1, Math.floor(least([availableParallelism(), ...quotas])));
}

export function machineMemoryBytes(root = "/"): number {
  const limits = cgroupFolders("memory", root).map((folder) =>
    numbersIn(folder, "memory.max", "memory.limit_in_bytes"),
  );
  return least([totalmem(), ...limits.flat()]);
}
