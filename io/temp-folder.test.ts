import { afterEach, expect, test, vi } from "vitest";
import { diskTempFolder } from "./temp-folder.js";

vi.mock("node:fs", async (original) => ({
  ...(await original()),
  // The folders that these tests take for disks may be on anything.
  statfsSync: (path) => ({ type: path.startsWith("/memory") ? 0x01021994 : 0xef53 }),
  accessSync(path) {
    if (path === "/closed") throw new Error("EACCES");
  },
}));

afterEach(() => vi.unstubAllEnvs());

test.for([
  ["stays on a disk", undefined, "/tmp", "/var/tmp", "/tmp"],
  ["leaves a tmpfs", undefined, "/memory", "/var/tmp", "/var/tmp"],
  ["stays where the user has put it", "/memory", "/memory", "/var/tmp", "/memory"],
  ["stays if the other is in memory too", undefined, "/memory", "/memory-too", "/memory"],
  ["stays if the other cannot be written", undefined, "/memory", "/closed", "/memory"],
])("the folder for large temporary files %s", ([, variable, usual, onDisk, expected]) => {
  vi.stubEnv("TMPDIR", variable);
  expect(diskTempFolder(usual, onDisk)).toBe(expected);
});
