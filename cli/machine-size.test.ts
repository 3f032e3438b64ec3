import { availableParallelism, totalmem } from "node:os";
import { expect, test } from "vitest";
import { scratch } from "../test/support/scratch.js";
import { machineCores, machineMemoryBytes, machineShareBytes } from "./machine-size.js";

const [allCores, allBytes, GiB] = [availableParallelism(), totalmem(), 2 ** 30];
const lessReserve = 0.75 * GiB;
const inCgroups = (files) => Object.entries(files).map(([name, value]) => [`sys/fs/cgroup/${name}`, `${value}\n`]);

test.for([
  ["v2 in a container", "0::/", { "cpu.max": "150000 100000", "memory.max": GiB }, 1, lessReserve],
  ["v2 without limits", "0::/", { "cpu.max": "max 100000", "memory.max": "max" }, allCores, allBytes],
  [
    "v2 with the limit on a parent",
    "0::/pod/own",
    {
      "pod/cpu.max": "20000 100000",
      "pod/own/cpu.max": "max 100000",
      "pod/memory.max": GiB,
      "pod/own/memory.max": 2 * GiB,
    },
    1,
    lessReserve,
  ],
  [
    "v1 in a container",
    "4:memory:/docker/a\n3:cpuset:/\n1:cpu,cpuacct:/docker/a\n0::/",
    { "cpu/cpu.cfs_quota_us": 100000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": GiB },
    1,
    lessReserve,
  ],
  [
    "v1 without limits",
    "4:memory:/\n1:cpu:/",
    { "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 2 ** 63 },
    allCores,
    allBytes,
  ],
])("a worker offers its cgroup's size, less a reserve of memory: %s", ([, membership, files, cores, memoryBytes]) => {
  const root = scratch({ "proc/self/cgroup": `${membership}\n`, ...Object.fromEntries(inCgroups(files)) });
  expect([machineCores(root), machineMemoryBytes(root)]).toEqual([cores, memoryBytes]);
});

test("without cgroups it offers the machine", () => {
  expect([machineCores(scratch()), machineMemoryBytes(scratch())]).toEqual([allCores, allBytes]);
});

test("the workers of one machine divide what it has for shares, and each keeps a reserve", () => {
  const root = scratch({ "proc/self/cgroup": "0::/\n", ...Object.fromEntries(inCgroups({ "memory.max": GiB })) });
  expect([machineShareBytes(1, root), machineShareBytes(2, root)]).toEqual([lessReserve, GiB / 4]);
  expect(machineShareBytes(3, scratch())).toBe(Math.floor(allBytes / 4));
});
