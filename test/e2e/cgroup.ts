// A real memory cgroup for one test.
import { onTestFinished, vi } from "vitest";
import { lacks } from "../support/availability.js";
import { makeCgroup, ownCgroupFolder } from "../support/cgroup.js";

/** For `skipIf`. */
export const lacksCgroup = () => lacks("a writable cgroup v1 memory controller", ownCgroupFolder());

/** Makes a cgroup that goes when the test ends, with every process that is left in it. */
export function memoryCgroup(limitBytes) {
  const cgroup = makeCgroup(limitBytes);
  onTestFinished(() => vi.waitFor(cgroup.remove, { timeout: 30_000 }), 60_000);
  return cgroup;
}
