import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  readonly residentBytes: number;
}

/** Signals a process group, if anything is left of it. */
export function signalGroup(leader: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-leader, signal);
  } catch {
    // The group is empty.
  }
}

function fromProc(name: string): ProcessEntry[] {
  try {
    const status = readFileSync(`/proc/${name}/status`, "latin1");
    const field = (key: string): number => Number(new RegExp(`^${key}:\\s*(\\d+)`, "m").exec(status)?.[1] ?? 0);
    return [{ pid: Number(name), parent: field("PPid"), group: field("NSpgid"), residentBytes: 1024 * field("VmRSS") }];
  } catch {
    // The process has ended since the listing.
    return [];
  }
}

/** Slim Linux images have no `ps`, and macOS has no /proc. */
export function listProcesses(): ProcessEntry[] {
  if (process.platform === "linux")
    return readdirSync("/proc")
      .filter((name) => /^\d+$/.test(name))
      .flatMap(fromProc);
  const rows = execFileSync("ps", ["-A", "-o", "pid=,ppid=,pgid=,rss="], { encoding: "latin1" }).trim().split("\n");
  return rows.map((row) => {
    const [pid = 0, parent = 0, group = 0, residentKiB = 0] = row.trim().split(/\s+/).map(Number);
    return { pid, parent, group, residentBytes: 1024 * residentKiB };
  });
}

/** The members of a leader's process group, any `others`, and all that descend from them. */
export function treeOf(leader: number, all: readonly ProcessEntry[], others?: ReadonlySet<number>): ProcessEntry[] {
  const tree = new Set(all.filter(({ pid, group }) => pid === leader || group === leader || others?.has(pid)));
  for (const { pid } of tree) for (const entry of all) if (entry.parent === pid) tree.add(entry);
  return [...tree];
}
