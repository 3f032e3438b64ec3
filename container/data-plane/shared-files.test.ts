import { readdirSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { scratch } from "../../test/support/scratch.js";
import { MemoryFile, SharedFilePool } from "./shared-files.js";

const valueOf = (byte, length = 200_000) => new Uint8Array(length).fill(byte);

function spoolIn(folder = scratch()) {
  const sharedFiles = new SharedFilePool({ folder, maxMappedBytes: 0 });
  onTestFinished(() => sharedFiles.close());
  return sharedFiles;
}

test("a folder that does not exist gives no file", () => {
  expect(spoolIn(`${scratch()}/missing`).write(0, valueOf(1))).toBeUndefined();
});

describe.runIf(process.platform === "linux")("a sharedFiles", () => {
  test("leaves no name behind, and a reader keeps the value after the writer has gone", async () => {
    const folder = scratch();
    const sharedFiles = spoolIn(folder);
    const address = sharedFiles.write(0, [valueOf(1, 3), valueOf(1, 199_997)]);
    const file = MemoryFile.open(address);
    sharedFiles.close();
    expect(readdirSync(folder)).toEqual([]);
    expect(Buffer.compare(await file.read(false), valueOf(1))).toBe(0);
    file.close();
    expect(MemoryFile.open(address)).toBeUndefined();
  });

  test("writes over a file only once its superstep is past, and closes one that lies idle", () => {
    const sharedFiles = spoolIn();
    const first = sharedFiles.write(1, valueOf(1));
    sharedFiles.advance(1);
    expect(sharedFiles.write(2, valueOf(2)).inode).not.toBe(first.inode);
    sharedFiles.advance(2);
    expect(sharedFiles.write(3, valueOf(3, 190_000))).toEqual({ ...first, sizeBytes: 190_000 });
    sharedFiles.advance(20);
    expect(MemoryFile.open(first)).toBeUndefined();
  });

  test("holds at most 64 MiB", () => {
    const [sharedFiles, value] = [spoolIn(), valueOf(1, 30 * 2 ** 20)];
    expect([0, 1, 2].map(() => sharedFiles.write(0, value) !== undefined)).toEqual([true, true, false]);
  });

  test("an address that leads to another file is not opened", () => {
    const sharedFiles = spoolIn();
    const [meant, other] = [sharedFiles.write(0, valueOf(1)), sharedFiles.write(0, valueOf(2))];
    expect(MemoryFile.open({ ...meant, fd: other.fd })).toBeUndefined();
  });
});
