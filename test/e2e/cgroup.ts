// A real memory cgroup for one test, below the test's own. It needs cgroup v1's memory controller, and the right to write.
import { accessSync, constants, mkdtempSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { lacks } from "../support/availability.js";

/** Undefined unless this process may make cgroups below its own. */
function ownFolder() {
  try {
    const [, path] = /^\d+:memory:(.*)$/m.exec(readFileSync("/proc/self/cgroup", "utf8"));
    const folder = join("/sys/fs/cgroup/memory", path);
    accessSync(folder, constants.W_OK);
    return folder;
  } catch {
    return undefined;
  }
}

/** For `skipIf`. */
export const lacksCgroup = () => lacks("a writable cgroup v1 memory controller", ownFolder());

/**
 * Makes a cgroup that goes when the test ends, with every process that is left in it. To start a command there:
 * `lockstep(args, { launcher: cgroup.launcher })`.
 */
export function memoryCgroup(limitBytes) {
  const folder = mkdtempSync(join(ownFolder(), "lockstep-test-"));
  const read = (file) => readFileSync(join(folder, file), "utf8");
  const pids = () => read("cgroup.procs").split("\n").filter(Boolean).map(Number);
  function remove() {
    for (const pid of pids()) process.kill(pid, "SIGKILL");
    // This throws until the last of them has gone.
    rmdirSync(folder);
  }
  onTestFinished(() => vi.waitFor(remove, { timeout: 30_000 }), 60_000);
  writeFileSync(join(folder, "memory.limit_in_bytes"), String(limitBytes));
  // Swap would let the processes hold more than the limit.
  writeFileSync(join(folder, "memory.swappiness"), "0");
  return {
    launcher: ["sh", "-c", 'echo $$ > "$0" && exec "$@"', join(folder, "cgroup.procs")],
    folder,
    pids,
    /** How many of its processes the kernel has ended for lack of memory. */
    kernelKills: () => Number(/^oom_kill (\d+)/m.exec(read("memory.oom_control"))[1]),
  };
}
