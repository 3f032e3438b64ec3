import { expect, test } from "vitest";
import { systemRandom } from "../../../base/random.js";
import { newProfile } from "../../../cluster/telemetry/profile.js";
import { checkLongTrace, evenly, job, Story } from "./fixtures.js";
import { Profiler } from "./profiler.js";

test.for([
  { supersteps: 100_000, containers: 2, each: 1 },
  { supersteps: 5_000, containers: 24, each: 4 },
])("$supersteps supersteps on $containers containers give a short, whole trace", (size) => checkLongTrace(size));

test("a failure shows the supersteps around it, and what is repeated counts as recovery and is plotted once", () => {
  const story = new Story().begin(evenly(2, 1)).run(0, 201).fail(5_000).begin(evenly(2, 1)).run(150, 250);
  const { cause, totalMs, phasesMs, advice } = story.end();
  expect(story.shown()).toEqual(expect.arrayContaining([200, 150, 151]));
  expect(story.spans.filter(({ error }) => error)).toMatchObject([{ name: "recover", error: "A container died." }]);
  expect({ cause, totalMs }).toEqual({ cause: "recovery", totalMs: expect.closeTo(story.nowMs) });
  expect(advice).toContain("A container died.");
  const [loadingMs, repeatedMs] = [5.75, 51 * 1.75];
  expect(phasesMs).toContainEqual({ name: "recovery", value: expect.closeTo(5_030 + loadingMs + repeatedMs) });
  expect(story.profiler.profile.series[0].values).toEqual([...Array(150).fill(1), ...Array(100).fill(2)]);
});

test("the time of commands that have to run again counts as recovery, and their wait as queueing", () => {
  const profiler = new Profiler(newProfile(0), undefined, systemRandom);
  profiler.commandsRunning(true, 100);
  profiler.commandInterrupted(4_100);
  profiler.commandsRunning(false, 4_100);
  profiler.commandsRunning(true, 7_100);
  profiler.jobEnded(true, 12_100);
  expect(profiler.profile.phases).toMatchObject({ queue: 3_100, recovery: 4_000, compute: 5_000 });
});

test("time of which a lost owner stored nothing is not taken for queueing", () => {
  const story = new Story().begin(evenly(2, 1)).run(0, 1_000);
  story.profiler = new Profiler(newProfile(0), job, systemRandom);
  const { cause, phasesMs } = story.changeOwner().run(1_000, 1_010).end();
  expect(cause).toBe("other");
  expect(phasesMs).toContainEqual({ name: "queue", value: 0 });
});

const slowIf = (test) => ({ partitionMs: (...call) => (test(...call) ? 100 : 10) });
const third = slowIf((partition) => partition === 2);

test.for([
  ["a partition beside normal ones", evenly(2, 2), third, { partition: 2, follows: "data" }],
  ["a partition in the only container", evenly(1, 4), third, { partition: 2, follows: "data" }],
  ["a partition alone on its worker", evenly(4, 1), third, { partition: 2, follows: "unknown" }],
  ["a whole worker", evenly(3, 2), slowIf((_, id) => id === "c1"), { worker: "on-c1", follows: "machine" }],
  [
    "a slow link",
    evenly(3, 2),
    { transferMs: (id) => (id === "c2" ? 80 : 1) },
    { containerId: "c2", follows: "machine" },
  ],
  [
    "an uneven placement",
    { a: [0, 1, 2, 3, 4], b: [5], c: [6] },
    slowIf(() => true),
    { containerId: "a", follows: "placement" },
  ],
])("explain finds %s", ([, shares, options, straggler]) => {
  expect(new Story().begin(shares).run(0, 50, options).end()).toMatchObject({ cause: "straggler", straggler });
});

test("a lone partition's rows, or a move, tell its data from its machine", () => {
  const rows = (partition) => (partition === 2 ? 9_000 : 1_000);
  const large = new Story().begin(evenly(4, 1), { rows }).run(0, 50, third).end();
  expect(large.straggler).toMatchObject({ follows: "data", description: expect.stringContaining("9000 rows") });
  const moved = (options) =>
    new Story()
      .begin(evenly(4, 1))
      .run(0, 50, options)
      .fail(1)
      .begin({ c0: [0], c1: [1], c4: [2], c3: [3] })
      .run(50, 60, options)
      .end();
  expect(moved(third).straggler).toMatchObject({ partition: 2, follows: "data" });
  expect(moved(slowIf((_, id) => id === "c2")).straggler).toMatchObject({ worker: "on-c2", follows: "machine" });
});

test.for([
  ["compute", { partitionMs: (partition) => 50 + partition }],
  ["update", { updateMs: 50 }],
  ["transfer", { transferMs: () => 50 }],
  ["waiting", { partitionMs: (partition, _id, superstep) => (partition === superstep % 8 ? 100 : 1) }],
])("with no steady straggler, explain names %s", ([cause, options]) => {
  expect(new Story().begin(evenly(4, 2)).run(0, 80, options).end()).toMatchObject({ cause, straggler: null });
});
