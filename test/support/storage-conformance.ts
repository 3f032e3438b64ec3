// The tests that every kind of storage must pass.
import { createHash, randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { beforeEach, expect, test } from "vitest";
import { openStorage, prepareStorage } from "../../io/storage/open-storage.js";

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const large = randomBytes(34 * 2 ** 20);

async function* inPieces(bytes, failure = undefined) {
  for (let at = 0; at < bytes.length; at += 1_000_003) yield bytes.subarray(at, at + 1_000_003);
  if (failure) throw failure;
}

/** Adds the tests to the current suite. `newLocation` gives an empty location for each. */
export function testStorageConformance(newLocation: () => string): void {
  let storage;
  beforeEach(async () => {
    const location = newLocation();
    await prepareStorage(location);
    await prepareStorage(location);
    storage = openStorage(location);
  });
  const text = async (key) => (await storage.read(key))?.toString();
  const fill = (...keys) => Promise.all(keys.map((key) => storage.write(key, key)));

  test("a key that is missing is told from one that is empty", async () => {
    await storage.write("a/empty", "");
    const view = async (key) => [await text(key), await storage.has(key), await storage.size(key)];
    expect(await view("a/empty")).toEqual(["", true, 0]);
    expect(await view("a/missing")).toEqual([undefined, false, undefined]);
    expect(await buffer(storage.stream("a/empty"))).toHaveLength(0);
    await expect(buffer(storage.stream("a/missing"))).rejects.toMatchObject({ code: "not-found" });
    await expect(buffer(storage.stream("a"))).rejects.toMatchObject({ code: "not-found" });
    expect([await storage.move("none", "b"), await storage.copy("none", "b")]).toEqual([false, false]);
  });

  test("names stay as they are", async () => {
    const names = ["a b+c", "100%2F", "é ü 名", "q?x=1&y#z", "<&>'\""];
    await fill(...names.map((name) => `from/${name}`));
    await storage.move("from", "to");
    expect(await storage.list("to")).toEqual(names.toSorted());
    for (const name of names) expect(await text(`to/${name}`)).toBe(`from/${name}`);
  });

  test("of many who create one key, one wins, and `write` replaces it", async () => {
    const create = (_, at) => storage.create("key", String(at));
    const outcomes = await Promise.all(Array.from({ length: 8 }, create));
    expect(outcomes.filter(Boolean)).toHaveLength(1);
    expect(await text("key")).toBe(String(outcomes.indexOf(true)));
    await storage.write("key", "new");
    expect(await text("key")).toBe("new");
  });

  test("large content arrives whole, is read from any offset, and is not created twice", async () => {
    expect(await storage.create("large", inPieces(large))).toBe(true);
    expect(await storage.create("large", large.subarray(1))).toBe(false);
    expect(sha256(await storage.read("large"))).toBe(sha256(large));
    for (const offset of [9_000_001, large.length]) {
      expect(sha256(await buffer(storage.stream("large", offset)))).toBe(sha256(large.subarray(offset)));
    }
  });

  test.for([100, large.length])("content that fails after %i bytes leaves the old, and its own error", async (size) => {
    await storage.write("key", "old");
    const failure = new Error("The source broke.");
    await expect(storage.write("key", inPieces(large.subarray(0, size), failure))).rejects.toBe(failure);
    expect(await text("key")).toBe("old");
    expect(await storage.list("")).toEqual(["key", "lockstep-storage"]);
  });

  test("`copy` keeps what is there, and `move` replaces it", async () => {
    await fill("a", "b");
    expect([await storage.copy("a", "b"), await storage.copy("a", "c/d")]).toEqual([true, true]);
    expect([await text("b"), await text("c/d")]).toEqual(["b", "a"]);
    expect(await storage.move("a", "b")).toBe(true);
    expect([await text("a"), await text("b")]).toEqual([undefined, "a"]);
  });

  test("`list`, `move` and `remove` spare the keys that only begin alike", async () => {
    await fill("jobs/1/a", "jobs/1/deep/b", "jobs/10/a", "jobs/1x");
    expect(await storage.list("jobs/")).toEqual(["1", "10", "1x"]);
    expect(await storage.list("jobs/1")).toEqual(["a", "deep"]);
    await storage.move("jobs/1", "moved");
    expect(await text("moved/deep/b")).toBe("jobs/1/deep/b");
    await fill("jobs/1/again");
    for (const key of ["jobs/1", "jobs/1", "moved/a"]) await storage.remove(key);
    expect([await storage.list("jobs"), await storage.list("moved")]).toEqual([["10", "1x"], ["deep"]]);
    expect(await storage.list("jobs/1")).toEqual([]);
  });

  test("more keys than one page holds are listed and removed", async () => {
    const names = Array.from({ length: 1_010 }, (_, at) => String(at));
    for (let at = 0; at < names.length; at += 50) await fill(...names.slice(at, at + 50).map((name) => `many/${name}`));
    expect(await storage.list("many")).toEqual(names.sort());
    await storage.remove("many");
    expect(await storage.list("many")).toEqual([]);
  });
}
