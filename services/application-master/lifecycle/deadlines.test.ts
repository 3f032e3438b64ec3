// What a deadline's error says in the cases that failures.test.ts does not reach.
import { expect, test } from "vitest";
import { Story } from "./fixtures.js";

test("a superstep's deadline names a slow master", () => {
  const story = new Story({ superstepTimeoutMs: 1_500 }).run();
  story.status({ superstep: 2, waitedMs: 1_500 });
  expect(story.finalState).toBeUndefined();
  story.status({ superstep: 2, waitedMs: 1_501 });
  expect(story.finalState.error).toBe(
    "Superstep 2 passed its 1.5s deadline waiting for the master (container 1-a on worker-a). " +
      "Raise --superstep-timeout if this is expected.",
  );
});

test("a job's deadline ends a job that never got its containers, with what it lacked", () => {
  const reason = "A container needs 9 cores, and the largest worker offers 8 cores.";
  const story = new Story({ containers: 1, threads: 9, timeoutMs: 1_500 });
  story.allocate();
  story.allocate({ 1: { state: "WAITING" } }, { reason });
  story.pass(1_400);
  expect(story.finalState).toBeUndefined();
  story.pass(200);
  expect(story.finalState.error).toBe(
    `The job passed its 1.5s deadline. ${reason} Raise --timeout if this is expected.`,
  );
});
