import { spawnSync } from "node:child_process";
import { expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../base/clock.js";
import { listProcesses, ProcessSampler, ProcessTree, strangersIn } from "./process-tree.js";

// No system gives out these ids.
const [leader, child, stranger] = [5_000_001, 5_000_002, 5_000_003];
const self = { pid: process.pid, parent: 1, group: process.pid, startTime: 10 };
const membersOf = (tree, ...entries) => tree.members([self, ...entries]).map(({ pid }) => pid);

test("a child that was seen stays a member, and an unrelated process that is given a member's id does not become one", () => {
  const tree = new ProcessTree("mark");
  tree.addGroup(leader);
  const container = { pid: leader, parent: process.pid, group: leader, startTime: 20 };
  const daemon = { pid: child, parent: leader, group: child, startTime: 30 };
  const other = { pid: stranger, parent: 1, group: stranger, startTime: 30 };
  expect(membersOf(tree, container, daemon, other)).toEqual([leader, child]);
  expect(membersOf(tree, { ...container, startTime: 40 }, { ...daemon, parent: 1 }, other)).toEqual([child]);
  expect(membersOf(tree, { ...daemon, parent: 1, startTime: 50 }, { ...other, group: leader })).toEqual([]);
});

test("the listing describes this process, and not one that has ended", () => {
  const ended = spawnSync("true").pid;
  const found = listProcesses().filter(({ pid }) => pid === process.pid || pid === ended);
  expect(found).toMatchObject([{ pid: process.pid, parent: process.ppid, isZombie: false }]);
  expect(found[0].startTime).toBeGreaterThan(0);
  expect(found[0].residentBytes() / process.memoryUsage.rss()).toBeCloseTo(1, 0);
});

test("older processes and their descendants are strangers, but no orphan and nothing below this process is", () => {
  const entry = (pid, parent, startTime) => ({ pid, parent, group: pid, startTime });
  const [orphan, orphansChild, strangersChild] = [5_000_004, 5_000_005, 5_000_006];
  const all = [
    ...[entry(1, 0, 0), self, entry(leader, process.pid, 20), entry(child, leader, 30)],
    ...[entry(orphan, 1, 30), entry(orphansChild, orphan, 40)],
    ...[entry(strangersChild, stranger, 50), entry(stranger, 1, 5)],
  ];
  expect([...strangersIn(all).keys()]).toEqual([1, stranger, strangersChild]);
});

test.runIf(process.platform === "linux")("a listing reads no known process again, and drops one that has ended", () => {
  const ended = spawnSync("true").pid;
  const known = new Map([process.ppid, ended].map((pid) => [pid, { pid }]));
  const listed = listProcesses(known).filter(({ pid }) => known.has(pid));
  expect(listed).toEqual([{ pid: process.ppid }]);
});

test.runIf(process.platform === "linux")(
  "samples keep a stranger until a container is started under its id",
  async () => {
    vi.spyOn(systemClock, "now").mockReturnValue(0);
    onTestFinished(() => vi.restoreAllMocks());
    const sampler = new ProcessSampler();
    const sampleInit = async () => (await sampler.next()).find(({ pid }) => pid === 1);
    const first = await sampleInit();
    expect(await sampleInit()).toBe(first);
    sampler.noteStarted(1);
    expect(await sampleInit()).not.toBe(first);
  },
);
