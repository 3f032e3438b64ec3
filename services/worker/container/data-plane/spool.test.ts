import { readdirSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { scratch } from "../../../../test/support/scratch.js";
import { MemoryFile } from "./memory-file.js";
import { Spool } from "./spool.js";

const valueOf = (byte, length = 200_000) => new Uint8Array(length).fill(byte);

function spoolIn(folder = scratch()) {
  const spool = new Spool(folder);
  onTestFinished(() => spool.close());
  return spool;
}

test("a folder that does not exist gives no file", () => {
  expect(spoolIn(`${scratch()}/missing`).write(0, valueOf(1))).toBeUndefined();
});

describe.runIf(process.platform === "linux")("a spool", () => {
  test("leaves no name behind, and a reader keeps the value after the writer has gone", async () => {
    const folder = scratch();
    const spool = spoolIn(folder);
    const address = spool.write(0, [valueOf(1, 3), valueOf(1, 199_997)]);
    const file = MemoryFile.open(address);
    spool.close();
    expect(readdirSync(folder)).toEqual([]);
    expect(Buffer.compare(await file.read(false), valueOf(1))).toBe(0);
    file.close();
    expect(MemoryFile.open(address)).toBeUndefined();
  });

  test("writes over a file only once its superstep is past, and closes one that lies idle", () => {
    const spool = spoolIn();
    const first = spool.write(1, valueOf(1));
    spool.advance(1);
    expect(spool.write(2, valueOf(2)).inode).not.toBe(first.inode);
    spool.advance(2);
    expect(spool.write(3, valueOf(3, 190_000))).toEqual({ ...first, sizeBytes: 190_000 });
    spool.advance(6);
    expect(MemoryFile.open(first)).toBeUndefined();
  });

  test("holds at most 64 MiB", () => {
    const [spool, value] = [spoolIn(), valueOf(1, 30 * 2 ** 20)];
    expect([0, 1, 2].map(() => spool.write(0, value) !== undefined)).toEqual([true, true, false]);
  });

  test("an address that leads to another file is not opened", () => {
    const spool = spoolIn();
    const [meant, other] = [spool.write(0, valueOf(1)), spool.write(0, valueOf(2))];
    expect(MemoryFile.open({ ...meant, fd: other.fd })).toBeUndefined();
  });
});
