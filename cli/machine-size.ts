// The cores and the memory that a worker in this process may use, within the limits of its cgroups.
import { availableParallelism, totalmem } from "node:os";
import { cgroupFolders, findMemoryCgroup, numbersIn } from "../services/worker/cgroup.js";
import { reserveOf } from "../services/worker/shares.js";

/** The cores that this process may keep busy. Node 20 knows of its processor set, but not of its quota. */
export function machineCores(root = "/"): number {
  const quotas = cgroupFolders("cpu", root).map((folder) => {
    const [quota = 0, period = 1] = numbersIn(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us");
    return quota / period;
  });
  // No limit is written as "max" or as -1.
  return Math.max(1, Math.floor(Math.min(availableParallelism(), ...quotas.filter((quota) => quota > 0))));
}

const lessReserve = (limitBytes: number): number => Math.floor(limitBytes - reserveOf(limitBytes));

/** What a worker offers: its cgroup's limit less its reserve, or else the machine's memory. */
export function machineMemoryBytes(root = "/"): number {
  const cgroup = findMemoryCgroup(root);
  return cgroup ? lessReserve(cgroup.limitBytes()) : totalmem();
}

/**
 * What each of the `workers` here divides into shares. Jobs that spill fill their shares, so on a machine without a
 * cgroup a quarter is left to the system and to other programs.
 */
export function machineShareBytes(workers = 1, root = "/"): number {
  const cgroup = findMemoryCgroup(root);
  return cgroup ? lessReserve(cgroup.limitBytes() / workers) : Math.floor((0.75 * totalmem()) / workers);
}
