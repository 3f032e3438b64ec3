// What the operating system says of its processes. Slim Linux images have no `ps`, and macOS has no /proc.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** Orders processes by their start, and tells one from a later one with the same id. Its unit is the system's. */
  readonly startTime: number;
  /** True if it has ended, and stays in the list only until its parent reaps it. */
  readonly isZombie: boolean;
  residentBytes(): number;
}

/** The text is empty without /proc, once the process has gone, and for the closed files of another user's process. */
function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

/** A process's environment or arguments, where they can be read. */
export const wordsOf = (pid: number, file: "environ" | "cmdline"): string[] =>
  readProc(pid, file).split("\0").filter(Boolean);

function fromProc(pid: number): ProcessEntry[] {
  const stat = readProc(pid, "stat");
  if (stat === "") return [];
  // The fields of proc_pid_stat(5) from the third on. The second is the program's name, which may hold anything.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const entry: ProcessEntry = {
    pid,
    parent: Number(fields[1]),
    group: Number(fields[2]),
    startTime: Number(fields[19]),
    isZombie: fields[0] === "Z",
    residentBytes: () => 1024 * Number(/^VmRSS:\s*(\d+)/m.exec(readProc(pid, "status"))?.[1] ?? 0),
  };
  return [entry];
}

function fromPs(row: string): ProcessEntry {
  const [pid, parent, group, residentKiB, state = "", ...start] = row.trim().split(/\s+/);
  return {
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    startTime: Date.parse(start.join(" ")),
    isZombie: state.startsWith("Z"),
    residentBytes: () => 1024 * Number(residentKiB),
  };
}

/** The list is empty if the system cannot answer, as when this process has run out of descriptors. */
export function listProcesses(): ProcessEntry[] {
  try {
    if (process.platform === "linux")
      return readdirSync("/proc").map(Number).filter(Number.isInteger).flatMap(fromProc);
    const columns = "pid=,ppid=,pgid=,rss=,state=,lstart=";
    const table = execFileSync("/bin/ps", ["-A", "-o", columns], { encoding: "latin1", env: { LC_ALL: "C" } });
    return table.trim().split("\n").map(fromPs);
  } catch {
    return [];
  }
}

let pendingListing: Promise<ProcessEntry[]> | undefined;

/** A listing that is made after this call. One takes milliseconds, so callers in the same turn share it. */
export function nextListing(): Promise<ProcessEntry[]> {
  pendingListing ??= nextTurn().then(() => {
    pendingListing = undefined;
    return listProcesses();
  });
  return pendingListing;
}

/** Undefined without /proc, and for a process that has ended. */
export const fileLockLimitOf = (pid: number): string | undefined =>
  /^Max file locks +(\w+)/m.exec(readProc(pid, "limits"))?.[1];
