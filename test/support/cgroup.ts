// A real memory cgroup below this process's own. It needs cgroup v1's memory controller, and the right to write.
import { accessSync, constants, mkdtempSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Undefined unless this process may make cgroups below its own. */
export function ownCgroupFolder() {
  try {
    const [, path] = /^\d+:memory:(.*)$/m.exec(readFileSync("/proc/self/cgroup", "utf8"));
    const folder = join("/sys/fs/cgroup/memory", path);
    accessSync(folder, constants.W_OK);
    return folder;
  } catch {
    return undefined;
  }
}

export function makeCgroup(limitBytes) {
  const folder = mkdtempSync(join(ownCgroupFolder(), "lockstep-test-"));
  const procsFile = join(folder, "cgroup.procs");
  const read = (file) => readFileSync(join(folder, file), "utf8");
  const pids = () => read("cgroup.procs").split("\n").filter(Boolean).map(Number);
  writeFileSync(join(folder, "memory.limit_in_bytes"), String(limitBytes));
  // Swap would let the processes hold more than the limit.
  writeFileSync(join(folder, "memory.swappiness"), "0");
  const joining = `import fs from "node:fs"; fs.writeFileSync(${JSON.stringify(procsFile)}, String(process.pid));`;
  return {
    folder,
    /** Starts a command there, as in `lockstep(args, { launcher })`. */
    launcher: ["sh", "-c", 'echo $$ > "$0" && exec "$@"', procsFile],
    /** With these as its NODE_OPTIONS, a job's containers join the cgroup before they load any code. */
    nodeOptions: `--import=data:text/javascript;base64,${btoa(joining)}`,
    pids,
    peakBytes: () => Number(read("memory.max_usage_in_bytes")),
    /** How many of its processes the kernel has ended for lack of memory. */
    kernelKills: () => Number(/^oom_kill (\d+)/m.exec(read("memory.oom_control"))[1]),
    /** Ends the processes that are left in it, and throws until the last of them has gone. */
    remove() {
      for (const pid of pids()) process.kill(pid, "SIGKILL");
      rmdirSync(folder);
    },
  };
}
