import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../test/support/scratch.js";
import { inputReaching } from "./overlap.js";

test.for([
  ["data", "data/out", true],
  ["data", "data/2024/deep/out", true],
  ["data", "data-out", false],
  ["data/a.csv", "data/out", false],
  ["alias", "data/out", true],
  ["data", "alias/out", true],
  ["data", "elsewhere/out", true],
  ["data/*.csv", "data/out", false],
  ["data/*", "data/out", true],
  ["data/*/*.csv", "data/out", true],
  ["data/*/*.csv", "data/2024/out", false],
  ["data/20*/*.csv", "data/out", false],
  ["data/**/*.csv", "data/2024/deep/out", true],
  ["data/**/*.csv", "elsewhere/out", true],
  ["data/{2024/a.csv,out/*.jsonl}", "data/out", true],
  ["da*/**", "data/out", true],
])("--input %s reaches %s: %s", async ([input, output, isReached]) => {
  const folder = scratch({ "data/a.csv": "", "data/2024/a.csv": "" });
  mkdirSync(join(folder, "elsewhere"));
  symlinkSync("data", join(folder, "alias"));
  symlinkSync("../../elsewhere", join(folder, "data/2024/linked"));
  symlinkSync("..", join(folder, "data/2024/loop"));
  const found = await inputReaching(join(folder, output), [join(folder, input)]);
  expect(found).toBe(isReached ? join(folder, input) : undefined);
});
