import { readFileSync } from "node:fs";
import { programPath } from "../../../sdk/package-files.js";
import { barrierSocketVariable } from "../../../sdk/commands/names.js";
import { pause } from "../../../sdk/rpc/retry.js";
import { listProcesses, signalGroup, treeOf, type ProcessEntry } from "../process-tree.js";

const pollMs = 50;
const killRounds = 20;

/** A process's environment or arguments. It is empty without /proc, and for another user's process. */
function wordsOf(pid: number, file: "environ" | "cmdline"): string[] {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8").split("\0");
  } catch {
    return [];
  }
}

/** The memory of `members`, without any `lockstep barrier` among them. */
export function commandBytes(members: readonly ProcessEntry[]): number {
  function counts(pid: number): boolean {
    const words = wordsOf(pid, "cmdline");
    // One that has ended since the listing has no words left to show that it was a barrier.
    const hasEnded = process.platform === "linux" && words.join("") === "";
    return !hasEnded && words.slice(1, 3).join() !== `${programPath("cli")},barrier`;
  }
  return members.reduce((sum, { pid, residentBytes }) => sum + (counts(pid) ? residentBytes : 0), 0);
}

/** The processes that take in this one's orphans: its ancestors, one of which is the system's first. */
function adoptersIn(all: readonly ProcessEntry[]): Set<number> {
  const parents = new Map(all.map(({ pid, parent }) => [pid, parent]));
  const adopters = new Set([1, process.ppid]);
  for (const pid of adopters) adopters.add(parents.get(pid) ?? 1);
  return adopters;
}

function signalEach(members: readonly ProcessEntry[], signal: NodeJS.Signals): void {
  for (const { pid } of members) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has ended since the listing.
    }
  }
}

/**
 * All that a command has started: its process group, their descendants, and daemons that have left both. A daemon is
 * known by a variable that it has inherited, or from an earlier look at the tree.
 */
export class CommandTree {
  private known = new Set<number>();
  private strangers = new Set<number>();

  /** @param leader The command's own process, if it is known. */
  constructor(
    private readonly socket: string,
    public leader?: number,
  ) {}

  members(all: readonly ProcessEntry[] = listProcesses()): ProcessEntry[] {
    const mark = `${barrierSocketVariable}=${this.socket}`;
    const adopters = adoptersIn(all);
    const orphans = all.filter(({ pid, parent }) => adopters.has(parent) && !this.known.has(pid));
    const strangers = new Set<number>();
    for (const { pid } of orphans) {
      if (this.strangers.has(pid) || !wordsOf(pid, "environ").includes(mark)) strangers.add(pid);
      else this.known.add(pid);
    }
    const members = treeOf(this.leader ?? NaN, all, this.known);
    [this.known, this.strangers] = [new Set(members.map(({ pid }) => pid)), strangers];
    // One that has ended holds no memory, though it stays in the list until it is reaped.
    return members.filter(({ residentBytes }) => residentBytes > 0);
  }

  /** Sends SIGTERM and then, to whatever is left after `graceMs`, SIGKILL. */
  async stop(graceMs: number): Promise<void> {
    const giveUpAt = performance.now() + graceMs;
    const members = this.members();
    if (this.leader) signalGroup(this.leader, "SIGTERM");
    const outsiders = members.filter(({ group }) => group !== this.leader);
    signalEach(outsiders, "SIGTERM");
    for (let left = members; left.length > 0 && performance.now() < giveUpAt; left = this.members())
      await pause(pollMs);
    this.kill();
  }

  /** It looks again after each round, since a process may have forked between the listing and its signal. */
  kill(): void {
    const killed = new Set<number>();
    for (let round = 0; round < killRounds; round++) {
      const fresh = this.members().filter(({ pid }) => !killed.has(pid));
      if (this.leader) signalGroup(this.leader, "SIGKILL");
      if (fresh.length === 0) return;
      signalEach(fresh, "SIGKILL");
      for (const { pid } of fresh) killed.add(pid);
    }
  }
}
