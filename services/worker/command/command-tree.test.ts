import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { commandBytes } from "./command-tree.js";

test.runIf(process.platform === "linux")("a process that has ended since the listing holds no memory", () => {
  const members = [
    { pid: process.pid, residentBytes: 7 },
    { pid: spawnSync("true").pid, residentBytes: 50e6 },
  ];
  expect(commandBytes(members)).toBe(7);
});
