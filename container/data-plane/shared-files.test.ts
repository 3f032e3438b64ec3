import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { discard, ownsBuffer } from "../../engine/values/buffers.js";
import { scratch } from "../../test/support/scratch.js";
import { loadMapper } from "./mapping.js";
import { MemoryFile, SharedFilePool } from "./shared-files.js";

const valueOf = (byte, length = 200_000) => new Uint8Array(length).fill(byte);

function spoolIn(folder = scratch(), options = {}) {
  const sharedFiles = new SharedFilePool({ folder, maxMappedBytes: Infinity, ...options });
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

describe.runIf(process.platform === "linux")("between two threads", () => {
  const MiB = 2 ** 20;
  const isAll = (bytes, byte, length) => Buffer.compare(bytes, valueOf(byte, length)) === 0;
  const mappedIn = (folder) => readFileSync("/proc/self/maps", "utf8").split(`${folder}/lockstep-`).length - 1;
  const notInstalled = () =>
    loadMapper(() => {
      throw new Error("Cannot find module 'koffi'");
    });

  /** A writer and a reader that have moved enough to map their files. `pass` runs one more superstep. */
  function busyPair(options) {
    const folder = scratch();
    const pools = [spoolIn(folder, options), spoolIn(folder, options)];
    const [writer, reader] = pools;
    let superstep = -1;
    function pass(byte, length = 4 * MiB) {
      superstep++;
      for (const pool of pools) pool.advance(superstep);
      return writer.write(superstep, [valueOf(byte, 5), valueOf(byte, length - 5)]);
    }
    for (let left = 9; left > 0; left--) reader.read(pass(0));
    return { folder, writer, reader, pass };
  }

  test.for([
    { how: "with koffi", options: {}, mappings: 2 },
    { how: "without koffi", options: { mapper: notInstalled }, mappings: 0 },
    { how: "where the system refuses to map", options: { mapper: () => () => undefined }, mappings: 0 },
    { how: "beyond what may be mapped", options: { maxMappedBytes: MiB }, mappings: 0 },
  ])("$how, what is read stays as it was, whatever is written later", ({ options, mappings }) => {
    const { folder, writer, reader, pass } = busyPair(options);
    expect(mappedIn(folder)).toBe(mappings);
    expect(reader.borrow(pass(0)) !== undefined).toBe(mappings > 0);
    const lengths = [4 * MiB - 9, 3 * MiB, 4 * MiB, 5_000, 5 * MiB - 9, 5 * MiB, 5 * MiB];
    const kept = lengths.map((length, at) => reader.read(pass(at + 1, length)));
    writer.close();
    reader.close();
    expect(mappedIn(folder)).toBe(0);
    expect(kept.map((bytes, at) => ownsBuffer(bytes) && isAll(bytes, at + 1, lengths[at]))).not.toContain(false);
  });

  test("borrowed bytes cannot be freed, and are safe to touch once their file is closed", () => {
    const { writer, reader, pass } = busyPair();
    const address = pass(7);
    const borrowed = reader.borrow(address);
    discard(borrowed);
    expect([ownsBuffer(borrowed), isAll(borrowed, 7, 4 * MiB)]).toEqual([false, true]);
    writer.close();
    reader.close();
    expect(isAll(borrowed.fill(1), 1, 4 * MiB)).toBe(true);
    expect(reader.read(address)).toBeUndefined();
  });

  test("a job that moves little, or only small values, does not load the mapper", () => {
    const mapper = vi.fn();
    const pool = spoolIn(scratch(), { mapper });
    pool.read(pool.write(0, valueOf(1, 8 * MiB)));
    for (let superstep = 0; superstep < 400; superstep++) {
      pool.advance(superstep);
      pool.read(pool.write(superstep, valueOf(1, 100_000)));
    }
    expect(mapper).not.toHaveBeenCalled();
  });

  test("a reader lets go of a file that lies idle", () => {
    const { folder, writer, reader } = busyPair();
    writer.close();
    expect(mappedIn(folder)).toBe(1);
    reader.advance(30);
    expect(mappedIn(folder)).toBe(0);
  });
});
