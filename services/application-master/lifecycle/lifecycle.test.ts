import { describe, expect, test } from "vitest";
import { failure, killed, leaseMs, storedEpoch, Story } from "./fixtures.js";

const succeeded = { outcome: "succeeded", succeeded: true };

describe("a job", () => {
  test("says at each step what it waits for", () => {
    const story = new Story();
    story.pass(200);
    expect(story.reason).toBe("Waiting for the resource-manager to grant containers.");
    story.allocate();
    story.allocate({ 1: { state: "WAITING" }, 2: { state: "WAITING" } }, { reason: "Waiting for a worker." });
    expect(story.reason).toBe("Waiting for a worker.");
    story.allocate({ 1: {}, 2: {} });
    story.report(1);
    expect(story.reason).toBe("Waiting for container 2-b on worker-a to report.");
    story.report(2);
    story.hear({ kind: "barrier-not-ready", epochId: story.epoch.id, cause: "Redis is away." });
    expect(story.reason).toBe("Waiting for the sync-barrier to open epoch 1. Redis is away.");
    expect(story.all("task")).toEqual([]);
    story.status({ superstep: -1, waitedMs: 1_000, missing: [2] });
    expect(story.all("task")).toHaveLength(2);
    expect(story.reason).toBe("Loading is waiting for partitions 2-3 (container 2-b on worker-a).");
    story.status({ superstep: 7, waitedMs: 1_000 });
    expect(story.reason).toBe("Superstep 7 is waiting for the master (container 1-a on worker-a).");
    story.status({ superstep: 8, waitedMs: 5 });
    expect(story.reason).toBe("");
  });

  test("ends once, whatever it hears afterwards", () => {
    const story = new Story().run();
    story.report(1, succeeded);
    story.report(2, failure("JOB_ERROR", "It threw."));
    expect(story.all("finish").map(({ finalState }) => finalState)).toEqual([
      { state: "JOB_STATE_SUCCEEDED", epochId: story.epoch.id },
    ]);
  });

  test("gives a reason while its end cannot be stored", () => {
    const story = new Story().run();
    story.report(1, succeeded);
    story.pass(200, { isStoreAway: true });
    expect(story.reason).toBe("Waiting for the resource-manager to store the job's end.");
  });

  test("never gives two epochs one number, though the first did not open", () => {
    const story = new Story();
    story.allocate();
    story.allocate();
    for (const number of [1, 2]) story.report(number);
    story.allocate({ 1: { exit: killed } });
    story.run();
    expect(story.all("open-epoch").map(({ epoch }) => epoch.number)).toEqual([1, 2]);
  });

  test("takes no outcome from an epoch that has ended", () => {
    const story = new Story().run();
    story.hear({ kind: "barrier-lost", epochId: story.epoch.id, cause: "It crashed." });
    story.report(1, succeeded);
    expect([story.finalState, story.epoch.number]).toEqual([undefined, 2]);
  });
});

describe("a lost container's partitions", () => {
  test("go to its replacement", () => {
    const story = new Story().run();
    story.allocate({ 1: { exit: killed } });
    expect(story.run().placements).toEqual({ 2: [2, 3], 3: [0, 1] });
  });

  test("go to the survivors if there is no room, until there is", () => {
    const story = new Story().run();
    story.allocate({ 1: { state: "LOST" }, 3: { state: "WAITING" } });
    expect(story.run().placements).toEqual({ 2: [0, 1, 2, 3] });
    story.allocate({ 3: {} });
    expect(story.report(3)).toContainEqual(
      expect.objectContaining({ kind: "task", container: "2-b", shouldPause: true }),
    );
    story.report(2, { outcome: "paused", paused: true });
    expect(story.placements).toEqual({ 2: [0, 1], 3: [2, 3] });
  });

  test("go to the survivors after a lease if the resource-manager is away", () => {
    const story = new Story().run();
    story.hear({ kind: "resource-manager-away" });
    story.pass(leaseMs + 200, { alive: [2] });
    expect(story.placements).toEqual({ 2: [0, 1, 2, 3] });
    expect(story.report(1)).toContainEqual({
      kind: "dismiss",
      container: "1-a",
      reason: "The job has gone on without it.",
    });
  });
});

describe("a new owner", () => {
  test("goes on in the stored epoch", () => {
    const story = new Story({ partitions: 2 }, storedEpoch(3, [1, 2]));
    story.status();
    for (const number of [1, 2]) story.join(number);
    story.allocate({}, { ids: ["1-x", "2-x"] });
    expect(story.all("open-epoch").map(({ follow }) => follow)).toEqual([true]);
    expect(story.demand.containers.map(({ containerId, wasGranted }) => [containerId, wasGranted])).toEqual([
      ["1-x", true],
      ["2-x", true],
    ]);
  });

  test("gives the job up, and dismisses nobody, when a container is in a later owner's epoch", () => {
    const story = new Story({ partitions: 2 }, storedEpoch(3, [1, 2]));
    story.allocate({}, { ids: ["1-x", "2-x"] });
    const report = { epochAdoption: 3, epochNumber: 1, epochId: "1-later", partitions: [0] };
    expect(story.hear({ kind: "report", container: "7-z", report, isFirst: true })).toEqual([{ kind: "superseded" }]);
  });

  test("numbers its epoch above the containers' when the store has rolled back", () => {
    const story = new Story({ partitions: 2 }, storedEpoch(3, [1, 2]));
    story.allocate({}, { ids: ["1-x", "2-x"] });
    story.report(1, { epochAdoption: 1, epochNumber: 5, epochId: "5-forgotten", partitions: [1] });
    story.report(2, { epochAdoption: 1, epochNumber: 5, epochId: "5-forgotten", partitions: [0] });
    expect([story.epoch.number, story.placements]).toEqual([6, { 1: [1], 2: [0] }]);
  });
});
