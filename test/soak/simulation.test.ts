import { setImmediate as breathe } from "node:timers/promises";
import { expect, test } from "vitest";
import { faults } from "../simulation/faults.js";
import { sweep } from "../simulation/simulate.js";

const seedsPerTest = 2_000;
const firstSeeds = Array.from({ length: 100_000 / seedsPerTest }, (_, index) => 1 + index * seedsPerTest);

test.each(firstSeeds)(`${seedsPerTest} seeds from %i on keep every promise`, async (firstSeed) => {
  // A sweep never yields, and the runner's own messages must get through between two.
  await breathe();
  const tally = sweep(firstSeed, seedsPerTest);
  expect(Object.keys(faults).filter((kind) => !tally.has(kind))).toEqual([]);
});
