// Finds and ends all the processes that a container has started, including daemons that have detached from it. Slim Linux
// images have no `ps` and macOS has no /proc, so it can list processes through either.
import { execFile, execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { systemClock } from "../base/clock.js";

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

/**
 * The list is empty if the system cannot answer, as when this process has run out of descriptors. A process that is in
 * `known` under its id is not read again.
 */
export function listProcesses(known?: ReadonlyMap<number, ProcessEntry>): ProcessEntry[] {
  try {
    if (process.platform === "linux") {
      const pids = readdirSync("/proc").map(Number).filter(Number.isInteger);
      return pids.flatMap((pid) => known?.get(pid) ?? fromProc(pid));
    }
    const columns = "pid=,ppid=,pgid=,rss=,state=,lstart=";
    const table = execFileSync("/bin/ps", ["-A", "-o", columns], { encoding: "latin1", env: { LC_ALL: "C" } });
    return table.trim().split("\n").map(fromPs);
  } catch {
    return [];
  }
}

/** Returns a function that gives a listing made after its call. Callers in the same turn share one. */
function sharedInTurn(list: () => ProcessEntry[]): () => Promise<ProcessEntry[]> {
  let pending: Promise<ProcessEntry[]> | undefined;
  return () => {
    pending ??= nextTurn().then(() => {
      pending = undefined;
      return list();
    });
    return pending;
  };
}

const nextListing = sharedInTurn(listProcesses);

/**
 * The processes that this one cannot have started: those that are older, and their descendants. An orphan's new parent
 * says nothing of where it came from, so the younger children of a reaper are left out.
 */
export function strangersIn(all: readonly ProcessEntry[]): Map<number, ProcessEntry> {
  const self = all.find(({ pid }) => pid === process.pid);
  const strangers = new Map<number, ProcessEntry>();
  if (!self) return strangers;
  const reapers = reapersIn(all);
  for (const entry of all.toSorted((a, b) => a.startTime - b.startTime)) {
    const hasStrangeParent = strangers.has(entry.parent) && !reapers.has(entry.parent);
    if (entry.startTime < self.startTime || hasStrangeParent) strangers.set(entry.pid, entry);
  }
  return strangers;
}

/** A stranger may end and have its id reused between two samples, which shows only when it is read again. */
const strangersKeptMs = 10_000;

/**
 * Lists the processes for samples of their memory. Most of a machine's processes are strangers, which it reads only now and
 * then. Whoever ends processes reads them all.
 */
export class ProcessSampler {
  private strangers = new Map<number, ProcessEntry>();
  private forgetAtMs = 0;

  readonly next = sharedInTurn(() => {
    if (systemClock.now() >= this.forgetAtMs) {
      this.strangers.clear();
      this.forgetAtMs = systemClock.now() + strangersKeptMs;
    }
    const all = listProcesses(this.strangers);
    this.strangers = strangersIn(all);
    return all;
  });

  /** Must hear of each new group's leader. If that had the id of a stranger, its tree would take the group for ended. */
  noteStarted(pid: number): void {
    this.strangers.delete(pid);
  }
}

/** Undefined without /proc, and for a process that has ended. */
const fileLockLimitOf = (pid: number): string | undefined =>
  /^Max file locks +(\w+)/m.exec(readProc(pid, "limits"))?.[1];

/** Holds a container's mark: a random number that every process that it starts inherits. */
export const treeVariable = "LOCKSTEP_PROCESS_TREE";

/**
 * Also writes the mark into a new container's limit on file locks, which Linux passes on to children and never enforces.
 * A daemon that sets its title, as Redis and nginx do, overwrites its environment, but keeps this limit.
 */
export function markByLimit(pid: number, mark: string): Promise<void> {
  return new Promise((resolve) => execFile("prlimit", [`--pid=${pid}`, `--locks=${mark}:`], () => resolve()));
}

const pollMs = 50;
const killRounds = 20;

/** A process id alone does not identify a process, since the system reuses it. */
const identityOf = ({ pid, startTime }: ProcessEntry): string => `${pid}@${startTime}`;

/** The processes that may become the parent of an orphan below this one: its ancestors, and init. */
function reapersIn(all: readonly ProcessEntry[]): Set<number> {
  const parents = new Map(all.map(({ pid, parent }) => [pid, parent]));
  const reapers = new Set([1, process.ppid]);
  for (const pid of reapers) reapers.add(parents.get(pid) ?? 1);
  return reapers;
}

/** A negative id names a process group. */
function send(id: number, signal: NodeJS.Signals): void {
  try {
    process.kill(id, signal);
  } catch {
    // It has ended since the listing.
  }
}

/**
 * All that a container has started: its process groups, their descendants, and daemons that have left both. A daemon is
 * known by the mark that it has inherited, or from an earlier look at the tree. The calling process is never a
 * member.
 */
export class ProcessTree {
  /** The id of each group's leader, with its start time once that has been seen. */
  private readonly groups = new Map<number, number | undefined>();
  /** The members at the last look. */
  private known = new Set<string>();
  /** Orphans whose environment has been read, and lacks the mark. */
  private unmarked = new Set<string>();

  /**
   * @param mark The container's value of `treeVariable`.
   * @param isInside True in the container's own process, all of whose children belong to its job.
   */
  constructor(
    private readonly mark: string,
    private readonly isInside = false,
  ) {}

  static ofThisContainer(): ProcessTree {
    return new ProcessTree(process.env[treeVariable]!, true);
  }

  /** Adds the process group of a process that has just been started in a session of its own. */
  addGroup(leader: number): void {
    this.groups.set(leader, undefined);
  }

  members(all: readonly ProcessEntry[] = listProcesses()): ProcessEntry[] {
    const self = all.find(({ pid }) => pid === process.pid);
    // A listing without this process has failed, and says nothing of who has ended.
    if (!self) return [];
    this.forgetEndedGroups(all);
    // What is older than this process cannot have been started below it.
    const candidates = all.filter((entry) => entry !== self && entry.startTime >= self.startTime);
    this.recogniseOrphans(candidates, reapersIn(all));
    const isRoot = (entry: ProcessEntry): boolean =>
      this.groups.has(entry.group) ||
      this.known.has(identityOf(entry)) ||
      (this.isInside && (entry.parent === self.pid || entry.group === self.pid));
    const members = new Set(candidates.filter(isRoot));
    for (const { pid } of members) for (const entry of candidates) if (entry.parent === pid) members.add(entry);
    this.known = new Set(Array.from(members, identityOf));
    return [...members].filter(({ isZombie }) => !isZombie);
  }

  /** Sends SIGTERM and then, to whatever is left after `graceMs`, SIGKILL. */
  async stop(graceMs: number): Promise<void> {
    const giveUpAtMs = systemClock.now() + graceMs;
    let left = this.members();
    this.signal(left, "SIGTERM");
    while (left.length > 0 && systemClock.now() < giveUpAtMs) {
      await systemClock.sleep(pollMs);
      left = this.members();
    }
    await this.kill();
  }

  /** Sends SIGKILL. It lists the processes again after each round, since a process may have forked between the listing and its signal. */
  async kill(): Promise<void> {
    const found = new Map<string, ProcessEntry>();
    for (let round = 0; round < killRounds; round++) {
      if (!this.signalNew(await nextListing(), found, "SIGKILL")) return;
    }
  }

  /**
   * For a container that is about to end itself. A job that still runs could take a child's death for the end of its
   * output, and send on a wrong value, so the children are frozen first and all killed at the last moment.
   */
  killBeforeExit(): void {
    const found = new Map<string, ProcessEntry>();
    for (let round = 0; round < killRounds; round++) {
      if (!this.signalNew(listProcesses(), found, "SIGSTOP")) break;
    }
    this.signal([...found.values()], "SIGKILL");
  }

  /** Signals the members that are not in `found` yet, and adds them. It returns false if there were none. */
  private signalNew(all: readonly ProcessEntry[], found: Map<string, ProcessEntry>, signal: NodeJS.Signals): boolean {
    const fresh = this.members(all).filter((member) => !found.has(identityOf(member)));
    this.signal(fresh, signal);
    for (const member of fresh) found.set(identityOf(member), member);
    return fresh.length > 0;
  }

  private signal(members: readonly ProcessEntry[], signal: NodeJS.Signals): void {
    for (const leader of this.groups.keys()) send(-leader, signal);
    for (const { pid, group } of members) if (!this.groups.has(group)) send(pid, signal);
  }

  /** Once a group is empty, its id may be given to an unrelated process. */
  private forgetEndedGroups(all: readonly ProcessEntry[]): void {
    for (const [id, startTime] of this.groups) {
      const leader = all.find(({ pid }) => pid === id);
      const isReused = leader !== undefined && startTime !== undefined && leader.startTime !== startTime;
      if (isReused || !all.some(({ group }) => group === id)) this.groups.delete(id);
      else if (leader) this.groups.set(id, leader.startTime);
    }
  }

  private recogniseOrphans(candidates: readonly ProcessEntry[], reapers: ReadonlySet<number>): void {
    const earlier = this.unmarked;
    this.unmarked = new Set();
    for (const entry of candidates) {
      const identity = identityOf(entry);
      if (!reapers.has(entry.parent) || this.known.has(identity)) continue;
      const variables = earlier.has(identity) ? undefined : wordsOf(entry.pid, "environ");
      const isMarked =
        variables && (variables.includes(`${treeVariable}=${this.mark}`) || fileLockLimitOf(entry.pid) === this.mark);
      if (isMarked) this.known.add(identity);
      // An environment reads as empty in the middle of an exec, so such a process is asked again.
      else if (variables?.length !== 0) this.unmarked.add(identity);
    }
  }
}
