import { expect, test } from "vitest";
import { Story } from "./fixtures.js";

const paused = { outcome: "paused", paused: true };
const reclaimed = { reclaimedFor: "the draining of worker-a" };

test.each([
  [{ containers: 0 }, 3, 1],
  [{ containers: 0, memoryBytes: 2 ** 32 }, 2, 1],
  [{ containers: 3 }, 3, 3],
  [{ containers: 3, minContainers: 2 }, 3, 2],
  [{ containers: 9 }, 4, 4],
])("a job of four partitions with %j asks for %i containers, %i of them together", (spec, count, minimum) => {
  const story = new Story(spec);
  story.allocate();
  expect([story.wanted.length, story.demand.minimum]).toEqual([count, minimum]);
});

test("a preempted job commits before it gives its containers back, and waits for a whole gang", () => {
  const story = new Story().run();
  story.allocate({ 1: reclaimed, 2: reclaimed });
  expect([story.all("task").at(-1).shouldPause, story.dismissed]).toEqual([true, []]);
  story.report(1, paused);
  expect([story.dismissed, story.demand.minimum]).toEqual([[1, 2], 2]);
});

test.each([
  [reclaimed, "The job is changing its size for the draining of worker-a.", undefined],
  [{ reclaimedFor: "job-2", isPreempted: true }, "The job was preempted for job-2.", "job-2"],
])("an epoch that ends for %j says so", (grant, cause, preemptedFor) => {
  const story = new Story().run();
  story.allocate({ 2: grant });
  story.report(1, paused);
  expect(story.all("epoch-ended")).toMatchObject([{ cause, preemptedFor, isPlanned: true }]);
});

test("a job that is too slow to give a container back is still known to be preempted", () => {
  const story = new Story().run();
  story.allocate({ 2: { reclaimedFor: "job-2", isPreempted: true, state: "LOST" } });
  expect(story.all("epoch-ended")).toMatchObject([{ preemptedFor: "job-2", isPlanned: false }]);
});

test("a job that has lost all its containers goes on with any one", () => {
  const story = new Story().run();
  story.allocate({ 1: { state: "LOST" }, 2: { state: "LOST" } });
  expect(story.demand.minimum).toBe(1);
});

test("a name whose grant may have gone unheard is never put to another leader", () => {
  const story = new Story({ minContainers: 1 });
  story.allocate();
  story.allocate({ 2: { state: "WAITING" } });
  const [granted, unheard] = story.wanted;
  story.hear({ kind: "resource-manager-away" });
  story.hear({ kind: "resource-manager-connected" });
  expect(story.wanted).toEqual([granted, expect.stringMatching(/^2-/)]);
  expect(story.wanted).not.toContain(unheard);
});

test("a job gives up a spare container when a new leader forgets that it was replaced", () => {
  const story = new Story({ partitions: 2 }).run();
  story.allocate({ 2: reclaimed });
  story.allocate();
  story.report(3);
  story.allocate({ 2: {} });
  story.report(1, paused);
  const before = story.all("task").length;
  story.status();
  expect([story.dismissed, story.placements]).toEqual([[3], { 1: [0], 2: [1] }]);
  expect(
    story
      .all("task")
      .slice(before)
      .map(({ shouldPause }) => shouldPause),
  ).toEqual([false, false]);
});
