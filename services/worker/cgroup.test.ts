import { expect, test } from "vitest";
import { scratch } from "../../test/support/scratch.js";
import { findMemoryCgroup } from "./cgroup.js";

const statOf = (entries) =>
  Object.entries(entries)
    .map(([name, value]) => `${name} ${value}\n`)
    .join("");

test("version 2: the lowest limit is watched, with shared memory and without the page cache", () => {
  const lists = { inactive_anon: 100, active_anon: 50, inactive_file: 5_000, active_file: 4_000, unevictable: 4 };
  const kernel = { slab_reclaimable: 700, slab_unreclaimable: 1, kernel_stack: 1, pagetables: 1, sock: 1 };
  const root = scratch({
    "proc/self/cgroup": "0::/pod/own\n",
    "sys/fs/cgroup/pod/memory.max": "10000\n",
    "sys/fs/cgroup/pod/memory.stat": statOf({ anon: 120, file: 9_030, shmem: 30, ...lists, ...kernel }),
    "sys/fs/cgroup/pod/own/memory.max": "max\n",
  });
  const cgroup = findMemoryCgroup(root);
  expect([cgroup.limitBytes(), cgroup.heldBytes()]).toEqual([10_000, 158]);
});

test("version 1: the cgroups below count too", () => {
  const totals = { total_cache: 9_000, total_inactive_anon: 100, total_active_anon: 50, total_unevictable: 4 };
  const root = scratch({
    "proc/self/cgroup": "4:memory:/docker/a\n0::/\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "10000\n",
    "sys/fs/cgroup/memory/memory.stat": statOf({ inactive_anon: 1, active_anon: 1, unevictable: 0, ...totals }),
  });
  const cgroup = findMemoryCgroup(root);
  expect([cgroup.limitBytes(), cgroup.heldBytes()]).toEqual([10_000, 154]);
});

test("a cgroup without a limit is not watched", () => {
  const files = { "proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": `${2 ** 63}\n` };
  expect(findMemoryCgroup(scratch(files))).toBeUndefined();
});
