import { build } from "esbuild";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { scratch } from "../../../../test/support/scratch.js";
import { apply, create, recordingLog, remove, set, textAt, Watcher } from "../fixtures.js";
import { openStore } from "../open-store.js";
import { leaseTimes } from "../store.js";
import { slackBytes } from "./journal.js";

async function open(journalFolder, messages = []) {
  const store = await openStore({ namespace: "test", journalFolder, log: recordingLog(messages) });
  onTestFinished(() => store.close());
  return store;
}

const journalIn = (folder) => join(folder, "znodes.journal");

/** Gives a way to run `body`, with `store` open on `folder`, in a process of its own after the shell command `setUp`. */
async function program(folder, body, setUp = ":") {
  const outfile = join(scratch(), "program.mjs");
  const contents = `
    import { writeSync } from "node:fs";
    import { openStore } from "../open-store.js";
    const say = (value) => writeSync(1, JSON.stringify(value) + "\\n");
    const store = await openStore({ journalFolder: process.argv[2], log: { warn() {} } });
    const put = (kind, path, data) => ({ kind, path, data });
    const apply = (...operations) => store.transact({ id: crypto.randomUUID(), operations });
    ${body}`;
  const stdin = { contents, resolveDir: fileURLToPath(new URL(".", import.meta.url)) };
  await build({ stdin, outfile, bundle: true, format: "esm", platform: "node", external: ["*/redis-store.js"] });
  return () => {
    const args = ["-c", `${setUp}; exec "$@"`, "sh", process.execPath, outfile, folder];
    const child = spawn("sh", args, { stdio: ["ignore", "pipe", "inherit"] });
    onTestFinished(() => void child.kill("SIGKILL"));
    return { child, lines: createInterface(child.stdout), closed: once(child, "close") };
  };
}

test("nodes, leases, sequence numbers and outcomes outlast restarts, and watches reset", async () => {
  const folder = join(scratch(), "made/on/demand");
  const before = await open(folder);
  const numbered = { id: "numbered", operations: [create("/n", "", { sequential: true })] };
  await before.grantLease("lease", 60_000);
  await before.grantLease("ended", 60_000);
  const outcome = await before.transact(numbered);
  await apply(before, create("/a"), set("/a", "two"), create("/a/e", "", { lease: "lease" }), remove("/n0000000000"));
  await before.revokeLease("ended");
  const { cursor } = await Watcher.from(before);
  await before.close();
  // The second start reads the snapshot that the first one wrote.
  await (await open(folder)).close();

  const after = await open(folder);
  expect(await after.get("/a")).toEqual({ data: Buffer.from("two"), version: 1 });
  expect(await after.transact(numbered)).toEqual(outcome);
  await after.transact({ ...numbered, id: "another" });
  expect(await after.children("/")).toEqual(["a", "n0000000001"]);
  expect([await after.renewLease("lease"), await after.renewLease("ended")]).toEqual([true, false]);
  await after.revokeLease("lease");
  expect(await after.children("/a")).toEqual([]);
  expect(await new Watcher(after, "/", 1, cursor).take(1)).toEqual(["reset"]);
});

test("a lease gets a grace period after a restart, and then runs out", async () => {
  const folder = scratch();
  const before = await open(folder);
  await Promise.all([
    before.grantLease("lease", 50),
    apply(before, create("/e", "", { lease: "lease" })),
    before.close(),
  ]);
  const startedAt = performance.now();
  const watcher = await Watcher.from(await open(folder));
  expect(await watcher.take(1)).toEqual(["deleted /e"]);
  expect(performance.now() - startedAt).toBeGreaterThan(leaseTimes.graceMs);
});

test("a torn tail is dropped with a warning, and later writes are kept", async () => {
  const folder = scratch();
  const before = await open(folder);
  await apply(before, create("/kept"));
  await apply(before, create("/torn"));
  await before.close();
  truncateSync(journalIn(folder), statSync(journalIn(folder)).size - 3);

  const messages = [];
  const repaired = await open(folder, messages);
  await apply(repaired, create("/later"));
  await repaired.close();
  expect(messages).toEqual([expect.stringContaining("Dropped an unfinished write")]);
  expect(await (await open(folder)).children("/")).toEqual(["kept", "later"]);
});

test("the journal does not grow with commits, and keeps those made during a compaction", async () => {
  const folder = scratch();
  const store = await open(folder);
  await apply(store, create("/commit"));
  const commit = () => apply(store, set("/commit", Buffer.alloc(64 * 1024)));
  const size = () => statSync(journalIn(folder)).size;
  let commits = 0;
  for (let round = 0; round < 3; round++) {
    const { ino } = statSync(journalIn(folder));
    while (size() < 1.25 * slackBytes) commits += (await commit()).results.length;
    await expect.poll(() => statSync(journalIn(folder)).ino).not.toBe(ino);
    expect(size()).toBeLessThan(slackBytes / 2);
  }
  await store.close();
  expect((await (await open(folder)).get("/commit")).version).toBe(commits);
});

test("after SIGKILL at any point, every acknowledged transaction is there and none is half there", async () => {
  const folder = scratch();
  const start = await program(
    folder,
    `await apply(put("create", "/a", Buffer.alloc(0)), put("create", "/b", Buffer.alloc(0)));
     for (let next = (await store.get("/a")).version + 1; ; next++) {
       const data = Buffer.alloc(200_000, next);
       await apply(put("set", "/a", data), put("set", "/b", data));
       say(next);
       await new Promise((resolve) => setTimeout(resolve));
     }`,
  );
  // A compaction starts at about the 13th write.
  for (const writes of [1, 11, 12, 13, 14, 15, 17, 40]) {
    const { child, lines, closed } = start();
    const acknowledged = [];
    lines.on("line", (line) => acknowledged.push(Number(line)) === writes && child.kill("SIGKILL"));
    await closed;

    const store = await open(folder);
    const [a, b] = [await store.get("/a"), await store.get("/b")];
    expect([0, 1]).toContain(a.version - acknowledged.at(-1));
    expect(b.version).toBe(a.version);
    expect([a, b].every(({ data }) => data.equals(Buffer.alloc(200_000, a.version)))).toBe(true);
    await store.close();
  }
  expect(readdirSync(folder)).toEqual(["znodes.journal"]);
});

test("a write that does not fit on the disk is refused whole, and the next one is kept", async () => {
  const folder = scratch();
  const start = await program(
    folder,
    `const message = await apply(put("create", "/big", Buffer.alloc(1_000_000, 1))).catch((error) => error.message);
     await apply(put("create", "/small", Buffer.from("fits")));
     say([message, await store.children("/")]);
     process.exit();`,
    "ulimit -f 64",
  );
  const { lines, closed } = start();
  const [line] = await once(lines, "line");
  await closed;
  expect(JSON.parse(line)).toEqual([expect.stringContaining(`Cannot keep the journal in ${folder} (EFBIG`), ["small"]]);
  expect(await textAt(await open(folder), "/small")).toBe("fits");
});

test.each(["short", "long".repeat(40)])(
  "a folder is refused while another process has it, even a frozen one (%#)",
  async (name) => {
    const folder = join(scratch(), name);
    const { child, lines, closed } = (await program(folder, "say('open'); setInterval(() => {}, 1000);"))();
    await once(lines, "line");
    child.kill("SIGSTOP");
    await expect(open(folder)).rejects.toThrow(`Another sync-barrier keeps its journal in ${folder}.`);
    child.kill("SIGKILL");
    await closed;
    await (await open(folder)).destroy();
    expect(readdirSync(folder)).toEqual([]);
  },
);
