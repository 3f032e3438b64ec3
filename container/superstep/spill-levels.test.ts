import { expect, test } from "vitest";
import { SpillLevels } from "./spill-levels.js";

const arrived = (placement, spilledBytes?, neededMemoryBytes?) => ({
  placement,
  timing: { spilledBytes, neededMemoryBytes },
});

test("levels add up over containers, and not over supersteps", () => {
  const levels = new SpillLevels();
  levels.record([arrived(0), arrived(1)]);
  expect(levels.peak).toBeUndefined();
  for (let superstep = 0; superstep < 3; superstep++) levels.record([arrived(0, 10, 300), arrived(1, 20, 200)]);
  expect(levels.peak).toEqual({ spilledBytes: 30, neededMemoryBytes: 300 });
  // A partial barrier has gone on without the first.
  levels.record([arrived(1, 25, 250)]);
  expect(levels.peak).toEqual({ spilledBytes: 35, neededMemoryBytes: 300 });
});

test("after a recovery, the peak of earlier epochs stands until this one passes it", () => {
  const levels = new SpillLevels();
  levels.include({ spilledBytes: 30, neededMemoryBytes: 300 });
  levels.record([arrived(0, 20, 200)]);
  expect(levels.peak).toEqual({ spilledBytes: 30, neededMemoryBytes: 300 });
  levels.record([arrived(0, 40, 500)]);
  expect(levels.peak).toEqual({ spilledBytes: 40, neededMemoryBytes: 500 });
});
