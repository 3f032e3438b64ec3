// The tests that every kind of store must pass.
import { randomBytes, randomUUID } from "node:crypto";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import {
  apply,
  check,
  create,
  recordingLog,
  remove,
  set,
  textAt,
  Watcher,
} from "../../services/sync-barrier/store/fixtures.js";
import { openStore } from "../../services/sync-barrier/store/open-store.js";
import { storeLimits } from "../../services/sync-barrier/store/store.js";

/** A store in a namespace of its own. */
export const openTestStore = (options = {}) => openStore({ namespace: randomUUID(), log: recordingLog(), ...options });
const refused = (refusal, index = 0) => ({ applied: false, index, refusal });

/** Adds the tests to the current suite. `optionsFor` says where each test's store is. */
export function testStoreConformance(optionsFor: () => object): void {
  let store;
  beforeEach(async () => void (store = await openTestStore(optionsFor())));
  afterEach(() => store.close());

  describe("nodes", () => {
    test("are created, read, set and deleted, with versions", async () => {
      expect(await store.get("/a")).toBeUndefined();
      expect(await apply(store, create("/a", "one"))).toEqual({ applied: true, results: [{ path: "/a", version: 0 }] });
      expect(await store.get("/a")).toStrictEqual({ data: Buffer.from("one"), version: 0 });
      await apply(store, set("/a", "two", { version: 0 }), set("/a", ""));
      expect(await store.get("/a")).toStrictEqual({ data: Buffer.alloc(0), version: 2 });
      expect((await apply(store, remove("/a", { version: 2 }))).results).toEqual([{ path: "/a", version: -1 }]);
      expect(await store.get("/a")).toBeUndefined();
    });

    test("hang from a root that always exists", async () => {
      expect(await store.get("/")).toEqual({ data: Buffer.alloc(0), version: 0 });
      expect(await store.children("/")).toEqual([]);
      expect(await store.children("/a")).toBeUndefined();
    });

    test("list only their own children, sorted", async () => {
      const names = ["b", "a b", "a", 'q"\\', "é", "😀", "\uffee", "10", "9"];
      await apply(store, create("/p"), create("/p1"), create("/p1/x"), ...names.map((name) => create(`/p/${name}`)));
      await apply(store, create("/p/a/deep"));
      expect(await store.children("/p")).toEqual(names.toSorted());
    });

    test("share no memory with the caller", async () => {
      const data = Buffer.from("kept");
      await apply(store, { kind: "create", path: "/a", data });
      data.fill(0);
      (await store.get("/a")).data.fill(0);
      expect(await textAt(store, "/a")).toBe("kept");
    });

    test("get rising numbers if sequential, never a used or taken one", async () => {
      const next = async () => (await apply(store, create("/n-", "", { sequential: true }))).results[0].path;
      await apply(store, remove(await next()), create("/n-0000000002"));
      expect([await next(), await next()]).toEqual(["/n-0000000001", "/n-0000000003"]);
    });

    test("hold large binary values, which appear whole or not at all", async () => {
      const values = [3.5, 1, 2].map((mebibytes) => randomBytes(mebibytes * storeLimits.chunkBytes));
      await apply(store, create("/big", values[0]));
      expect(await apply(store, set("/big", values[2]), check("/none"))).toEqual(refused("no-node", 1));
      const reads = [store.get("/big")];
      for (const value of values.slice(1))
        reads.push(
          apply(store, set("/big", value)).then(() => store.get("/big")),
          store.get("/big"),
        );
      for (const { data, version } of await Promise.all(reads)) expect(data.equals(values[version])).toBe(true);

      const almost = Buffer.from(values[2]);
      almost[almost.length - 1] ^= 1;
      expect(await apply(store, check("/big", { data: values[2] }), check("/big", { data: almost }))).toEqual(
        refused("wrong-data", 1),
      );
    });
  });

  describe("a transaction", () => {
    test.each([
      ["no-node", set("/none")],
      ["no-node", remove("/none")],
      ["no-parent", create("/none/a")],
      ["node-exists", create("/a")],
      ["wrong-version", set("/a", "", { version: 1 })],
      ["wrong-version", remove("/a/e", { version: 1 })],
      ["wrong-version", check("/a", { version: 1 })],
      ["wrong-data", check("/a", { data: Buffer.alloc(0) })],
      ["has-children", remove("/a")],
      ["ephemeral-parent", create("/a/e/x")],
      ["no-lease", create("/b", "", { lease: "other" })],
    ])("is refused whole with %s (%#)", async (refusal, operation) => {
      await store.grantLease("lease", 60_000);
      await apply(store, create("/a", "data"), create("/a/e", "", { lease: "lease" }));
      const watcher = await Watcher.from(store);
      expect(await apply(store, create("/first"), operation)).toEqual(refused(refusal, 1));
      await apply(store, create("/last"));
      expect(await store.children("/")).toEqual(["a", "last"]);
      expect(await watcher.take(1)).toEqual(["created /last"]);
    });

    test("sees its own earlier operations", async () => {
      await apply(store, create("/a", "old"), create("/a/old"));
      const outcome = await apply(
        store,
        create("/a/new"),
        remove("/a", { recursive: true }),
        create("/a", "new"),
        check("/a", { version: 0, data: Buffer.from("new") }),
        create("/a/old"),
      );
      expect(outcome.applied).toBe(true);
      expect(await store.children("/a")).toEqual(["old"]);
      expect(await store.get("/a/new")).toBeUndefined();
    });

    test("needs its lease to be alive, even if it is empty", async () => {
      await store.grantLease("lease", 60_000);
      expect(await store.transact({ id: "1", lease: "lease", operations: [] })).toEqual({ applied: true, results: [] });
      await store.revokeLease("lease");
      expect(await store.transact({ id: "2", lease: "lease", operations: [create("/a")] })).toEqual(
        refused("no-lease", -1),
      );
    });

    test("gets its first outcome when sent again, however many commits came between", async () => {
      const applied = { id: "applied", operations: [create("/n-", "", { sequential: true })] };
      const denied = { id: "denied", operations: [remove("/commit")] };
      const commit = { id: "commit", operations: [set("/commit")] };
      const first = [await store.transact(applied), await store.transact(denied)];
      await apply(store, create("/commit"));
      await Promise.all(Array.from({ length: storeLimits.receipts + 1 }, () => apply(store, set("/commit"))));
      expect([await store.transact(applied), await store.transact(denied)]).toEqual(first);
      expect(await store.transact(commit)).toEqual(await store.transact(commit));
      expect(await store.children("/")).toEqual(["commit", "n-0000000000"]);
    });

    test("has one winner among rivals", async () => {
      await apply(store, create("/a"));
      const outcomes = await Promise.all(["x", "y", "z"].map((text) => apply(store, set("/a", text, { version: 0 }))));
      expect(outcomes.filter(({ applied }) => applied)).toHaveLength(1);
    });
  });

  describe("a lease", () => {
    test("takes its nodes with it when revoked, but not those made again without it", async () => {
      await store.grantLease("lease", 60_000);
      await apply(store, create("/a", "", { lease: "lease" }), create("/b", "", { lease: "lease" }));
      await store.grantLease("lease", 60_000);
      await apply(store, set("/a"), remove("/b"), create("/b"));
      expect((await store.get("/a")).lease).toBe("lease");
      await store.revokeLease("lease");
      await store.revokeLease("lease");
      expect(await store.children("/")).toEqual(["b"]);
      expect(await store.renewLease("lease")).toBe(false);
    });

    test("runs out unless it is renewed", async () => {
      const watcher = await Watcher.from(store);
      await store.grantLease("kept", 1_000);
      await store.grantLease("left", 1_300);
      await apply(store, create("/kept", "", { lease: "kept" }), create("/left", "", { lease: "left" }));
      const renewing = setInterval(() => store.renewLease("kept"), 50);
      expect(await watcher.take(3).finally(() => clearInterval(renewing))).toContain("deleted /left");
      expect([await store.renewLease("kept"), await store.renewLease("left")]).toEqual([true, false]);
    });
  });

  describe("a watch", () => {
    test("reports later changes within its depth, in order", async () => {
      await apply(store, create("/a"), create("/a/earlier"));
      const [self, below] = [await Watcher.from(store, "/a", 0), await Watcher.from(store, "/a", 1)];
      await apply(store, remove("/a/earlier"), create("/ab"), create("/a/b"), create("/a/b/c"), set("/a"));
      await apply(store, remove("/a", { recursive: true }));
      expect(await self.take(2)).toEqual(["changed /a", "deleted /a"]);
      expect(await below.take(5)).toEqual([
        "deleted /a/earlier",
        "created /a/b",
        "changed /a",
        "deleted /a/b",
        "deleted /a",
      ]);
    });

    test("goes on from a cursor, also from within a transaction", async () => {
      const watcher = await Watcher.from(store);
      await apply(store, create("/a"), create("/b"), create("/c"));
      await watcher.take(1);
      expect(await new Watcher(store, "/", 1, watcher.cursor).take(2)).toEqual(["created /b", "created /c"]);
    });

    test("resets on a cursor that the store never gave", async () => {
      const { cursor } = await Watcher.from(store);
      for (const strange of ["", "nonsense", "other:0", cursor.replace(/\d+$/, "7")]) {
        expect(await new Watcher(store, "/", 1, strange).take(1)).toEqual(["reset"]);
      }
    });

    test("resets once it has fallen too far behind, but not for a flood elsewhere", async () => {
      await apply(store, create("/busy"));
      const [slow, quiet] = [await Watcher.from(store), await Watcher.from(store, "/quiet")];
      const next = quiet.take(1);
      const paced = await Watcher.from(store);
      for (let sent = 0; sent <= storeLimits.changes; sent += 500) {
        await apply(store, ...Array(500).fill(set("/busy")));
        expect(await paced.take(500)).not.toContain("reset");
      }
      expect(await slow.take(1)).toEqual(["reset"]);
      await apply(store, create("/quiet"));
      expect([await slow.take(1), await next]).toEqual([["created /quiet"], ["created /quiet"]]);
    });

    test("ends when its signal aborts", async () => {
      const scope = new AbortController();
      const events = store.watch({ path: "/", depth: 1 }, scope.signal)[Symbol.asyncIterator]();
      await events.next();
      const pending = events.next();
      scope.abort();
      expect((await pending).done).toBe(true);
    });
  });

  test("closing ends watches and refuses calls", async () => {
    const pending = (await Watcher.from(store)).take(1);
    await store.close();
    expect(await pending).toEqual(["end"]);
    for (const call of [() => store.get("/"), () => store.destroy()]) {
      await expect(call()).rejects.toMatchObject({ code: "unavailable", message: "The store is closed." });
    }
  });

  test("bad requests are refused", async () => {
    const invalid = [
      ...["", "a", "/a/", "/a//b", "/a/..", "/./a", "/a\0b", "/a\n", "/\ud800"].map((path) => () => store.get(path)),
      () => store.children("a"),
      () => apply(store, remove("/")),
      () => apply(store, set("/a", "", { version: -1 })),
      () => apply(store, create("/a", "", { lease: "" })),
      () => store.transact({ id: "", operations: [] }),
      () => store.grantLease("lease", 0),
      () => store.renewLease("a\0b"),
      () => new Watcher(store, "/", -1).take(1),
    ];
    const tooLarge = [
      () => store.get("/" + "a".repeat(storeLimits.pathLength)),
      () => apply(store, ...Array(storeLimits.operations + 1).fill(check("/"))),
      () => apply(store, create("/a", Buffer.alloc(storeLimits.transactionBytes + 1))),
    ];
    for (const call of invalid) await expect(call()).rejects.toMatchObject({ code: "invalid" });
    for (const call of tooLarge) await expect(call()).rejects.toMatchObject({ code: "too-large" });
  });
}
