import { expect, test } from "vitest";
import { CommitFlags, createCommits, step } from "./machine.js";

const candidateAt = (supersteps, { bytes = 10, checkpointFiles = undefined } = {}) => ({
  supersteps,
  snapshot: new Uint8Array(bytes),
  checkpointFiles,
});
const piece = (bytes = 1) => ({ content: new Uint8Array(bytes) });
const large = { bytes: 200_000 };

/** `at` gives an event's effects in short: a commit by its supersteps, and a write of output by its number of pieces. */
function begun() {
  const commits = createCommits(0);
  step(commits, { kind: "begun" }, 0);
  const inShort = (effect) =>
    [effect.kind, effect.candidate?.supersteps, effect.pieces?.length, effect.afterMs, effect.output?.key]
      .filter((word) => word !== undefined)
      .join(" ");
  const at = (nowMs, kind, fields = {}) =>
    step(commits, { kind, output: [], workMs: 0, ...fields }, nowMs).map(inShort);
  function flagsAt(nowMs) {
    const flags = new CommitFlags();
    flags.update(commits, nowMs);
    return { wantsSnapshot: flags.wantsSnapshot, mustWait: flags.mustWait };
  }
  return { at, flagsAt };
}

test("commits at once, then at most every 80 ms, and skips to the latest answer", () => {
  const { at } = begun();
  expect(at(0, "answered", { candidate: candidateAt(1) })).toEqual(["commit 1"]);
  expect(at(1, "answered", { candidate: candidateAt(2) })).toEqual([]);
  expect(at(5, "committed", { storedAtMs: 0 })).toEqual(["wake 75"]);
  expect(at(50, "answered", { candidate: candidateAt(3) })).toEqual([]);
  expect(at(80, "woken")).toEqual(["commit 3"]);
  expect(at(200, "committed", { storedAtMs: 80 })).toEqual([]);
  expect(at(201, "answered", { candidate: candidateAt(4) })).toEqual(["commit 4"]);
});

/** The times of the commits of a job that answers every 10 ms, from `fromMs` on, and uses `cores`. */
function commitTimes(cores, fromMs, count) {
  const { at } = begun();
  const times = [];
  let wakes = [];
  for (let nowMs = fromMs; times.length < count; nowMs += 10) {
    const effects = at(nowMs, "answered", { candidate: candidateAt(1), workMs: 10 * cores });
    effects.push(...wakes.flatMap((atMs) => (atMs <= nowMs ? at(nowMs, "woken") : [])));
    wakes = wakes.filter((atMs) => atMs > nowMs);
    for (const effect of effects) {
      if (effect.startsWith("wake")) wakes.push(nowMs + Number(effect.slice(5)));
      if (effect === "copy") effects.push(...at(nowMs, "copied"));
      if (effect !== "commit 1") continue;
      times.push(nowMs);
      effects.push(...at(nowMs, "committed", { storedAtMs: nowMs }));
    }
    expect(wakes.length).toBeLessThan(20);
  }
  return times;
}

test.for([
  { cores: 2, intervalMs: 80 },
  { cores: 0.2, intervalMs: 500 },
  { cores: 0.01, intervalMs: 1_000 },
])("a job that uses $cores cores commits every $intervalMs ms", ({ cores, intervalMs }) => {
  expect(commitTimes(cores, 5_000, 100)).toEqual(Array.from({ length: 100 }, (_, at) => 5_000 + at * intervalMs));
});

test("a young epoch commits again before it is half as old again", () => {
  expect(commitTimes(0, 0, 6)).toEqual([0, 80, 160, 240, 360, 540]);
});

test("a whole segment of output ends a rest", () => {
  const { at } = begun();
  at(5_000, "answered", { candidate: candidateAt(1) });
  expect(at(5_100, "committed", { storedAtMs: 5_000 })).toEqual(["wake 900"]);
  expect(at(5_200, "answered", { candidate: candidateAt(2), output: [piece()] })).toEqual([]);
  expect(at(5_300, "answered", { candidate: candidateAt(3), output: [piece(4 * 2 ** 20)] })).toEqual([
    "store-output 2",
  ]);
});

test("a commit names the output before its superstep, once that is stored, and none after it", () => {
  const { at } = begun();
  at(0, "restored", { output: { key: "old" } });
  expect(at(0, "answered", { candidate: candidateAt(1) })).toEqual(["commit 1 old"]);
  at(1, "answered", { candidate: candidateAt(2), output: [piece(), piece()] });
  at(2, "answered", { output: [piece()] });
  expect(at(90, "committed", { storedAtMs: 0 })).toEqual(["store-output 2"]);
  expect(at(91, "output-stored", { segment: { key: "new" } })).toEqual(["commit 2 new"]);
});

test("a checkpoint is copied, and the next is wanted after 25 times its cost", () => {
  const { at, flagsAt } = begun();
  expect(at(0, "answered", { candidate: candidateAt(1, large), isHeld: true })).toEqual(["proceed", "commit 1"]);
  expect(flagsAt(1e9).wantsSnapshot).toBe(false);
  expect(at(30, "committed", { storedAtMs: 20 })).toEqual(["wake 500", "copy"]);
  expect([529, 530].map((nowMs) => flagsAt(nowMs).wantsSnapshot)).toEqual([false, true]);
});

test("a small commit is copied once in ten seconds", () => {
  const { at } = begun();
  const copies = [1_000, 9_000, 10_000, 19_000].map((nowMs) => {
    at(nowMs - 100, "answered", { candidate: candidateAt(nowMs) });
    const isCopied = at(nowMs, "committed", { storedAtMs: nowMs }).includes("copy");
    if (isCopied) at(nowMs, "copied");
    return isCopied;
  });
  expect(copies).toEqual([false, false, true, false]);
});

test("a job that takes its own checkpoint goes on only once that is committed and copied, with no rest between", () => {
  const { at } = begun();
  at(0, "answered", { candidate: candidateAt(1) });
  at(1, "committed", { storedAtMs: 0 });
  const candidate = candidateAt(2, { checkpointFiles: [{ key: "rank-0" }] });
  expect(at(2, "answered", { candidate, isHeld: true })).toEqual(["commit 2"]);
  expect(at(3, "committed", { storedAtMs: 2 })).toEqual(["copy"]);
  expect(at(4, "copied")).toEqual(["proceed"]);
  expect(at(80, "woken")).toEqual([]);
});

test("a pause waits for an answer that was held back and can be committed", () => {
  const { at, flagsAt } = begun();
  expect(at(0, "pause")).toEqual([]);
  expect(flagsAt(0)).toEqual({ wantsSnapshot: true, mustWait: true });
  expect(at(1, "answered", { candidate: candidateAt(1), isHeld: false })).toEqual(["commit 1"]);
  expect(at(2, "answered", { isHeld: true })).toEqual(["proceed"]);
  expect(at(3, "answered", { candidate: candidateAt(3), isHeld: true })).toEqual([]);
  expect(at(4, "committed", { storedAtMs: 1 })).toEqual(["commit 3"]);
  expect(at(5, "committed", { storedAtMs: 4 })).toEqual(["paused"]);
});

test("a master that has not begun pauses at once", () => {
  expect(step(createCommits(0), { kind: "pause" }, 0)).toEqual([{ kind: "paused" }]);
});

test("a master that begins after it has paused starts no superstep", () => {
  const commits = createCommits(0);
  step(commits, { kind: "pause" }, 0);
  step(commits, { kind: "begun" }, 1);
  // The first answer of a master that resumes from a commit has nothing new to commit.
  expect(step(commits, { kind: "answered", output: [], candidate: undefined, isHeld: true }, 2)).toEqual([]);
});

test("output goes to storage without a commit once there is much of it, and the job waits when storage falls behind", () => {
  const { at, flagsAt } = begun();
  expect(at(0, "answered", { output: [piece(2 ** 20)] })).toEqual([]);
  expect(at(1, "answered", { output: [piece(4 * 2 ** 20)] })).toEqual(["store-output 2"]);
  at(2, "answered", { output: [piece(30 * 2 ** 20)] });
  expect(flagsAt(2).mustWait).toBe(true);
  expect(at(3, "answered", { isHeld: true })).toEqual([]);
  expect(at(4, "output-stored", { segment: { key: "a" } })).toEqual(["store-output 1"]);
  expect(at(5, "output-stored", { segment: { key: "b" } })).toEqual(["proceed"]);
  expect(flagsAt(5).mustWait).toBe(false);
});

test("the end stores the rest of the output after what is on its way, and commits nothing more", () => {
  const { at } = begun();
  at(0, "answered", { candidate: candidateAt(1), output: [piece()] });
  expect(at(1, "finished", { output: [piece(), piece()] })).toEqual([]);
  expect(at(2, "output-stored", { segment: { key: "a" } })).toEqual(["store-output 2"]);
  expect(at(3, "output-stored", { segment: { key: "b" } })).toEqual(["sealed b"]);
});

test("the end does not wait for a commit that the store holds up", () => {
  const { at } = begun();
  at(0, "answered", { candidate: candidateAt(1) });
  at(1, "answered", { candidate: candidateAt(2) });
  expect(at(2, "finished")).toEqual(["sealed"]);
  expect(at(3, "committed", { storedAtMs: 0 })).toEqual([]);
});
