// Reads the cgroups that this process is in, of version 1 or 2.
import { existsSync, readFileSync } from "node:fs";
import { totalmem } from "node:os";
import { join } from "node:path";
import type { MemoryCgroup } from "./machine.js";

/** The folders of this process's cgroup for one controller, from the outermost in. Any of them may hold a limit. */
export function cgroupFolders(controller: "cpu" | "memory", root: string): string[] {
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

export const numbersIn = (folder: string, ...files: string[]): number[] =>
  files
    .filter((file) => existsSync(join(folder, file)))
    .flatMap((file) => readFileSync(join(folder, file), "utf8").trim().split(" ").map(Number));

/** No limit is written as "max" in version 2, and as a huge number in version 1. */
function memoryLimitOf(folder: string): number {
  const [limitBytes = Infinity] = numbersIn(folder, "memory.max", "memory.limit_in_bytes");
  return limitBytes < totalmem() ? limitBytes : Infinity;
}

/**
 * The entries of memory.stat that the kernel cannot free without swap. It keeps tmpfs and shared memory on the lists of
 * anonymous pages, and the page cache on others. Only version 2 has the last four, which are the kernel's own.
 */
const heldEntries = [
  ...["active_anon", "inactive_anon", "unevictable"],
  ...["slab_unreclaimable", "kernel_stack", "pagetables", "sock"],
];

function heldBytesOf(folder: string): number {
  const lines = readFileSync(join(folder, "memory.stat"), "utf8").split("\n");
  const stat = new Map(lines.map((line) => line.split(" ") as [string, string]));
  // In version 1, only the entries that begin with "total_" include the cgroups below.
  return heldEntries.reduce((sum, name) => sum + Number(stat.get(`total_${name}`) ?? stat.get(name) ?? 0), 0);
}

/** The cgroup with the lowest limit on this process's memory. Undefined if none allows less than the machine has. */
export function findMemoryCgroup(root = "/"): MemoryCgroup | undefined {
  const folders = cgroupFolders("memory", root);
  const limits = folders.map(memoryLimitOf);
  const limitBytes = Math.min(...limits);
  if (limitBytes === Infinity) return undefined;
  const folder = folders[limits.indexOf(limitBytes)]!;
  return { limitBytes: () => memoryLimitOf(folder), heldBytes: () => heldBytesOf(folder) };
}
