import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { FolderStorage } from "../io/storage/folder-storage.js";
import { scratch } from "../test/support/scratch.js";
import { lockFolder, makeScratchFolder, openStorageFolder } from "./private-folder.js";

const modeOf = (...path) => (statSync(join(...path)).mode & 0o7777).toString(8);
const rightsOf = (...path) => modeOf(...path).slice(-3);

beforeEach(() => {
  const before = process.umask(0o002);
  return () => void process.umask(before);
});

test.for([
  ["that is open to all", "755", {}, "700", "700"],
  ["that a group shares", "2775", {}, "2770", "770"],
  ["that a group may read", "750", {}, "750", "750"],
  ["that holds the user's files", "755", { "notes.txt": "" }, "755", "700"],
  ["that is a group's volume", "2775", { "lost+found": "" }, "2775", "770"],
  ["like /tmp", "1777", {}, "1777", "700"],
])("storage in a folder %s", async ([, before, files, after, inside]) => {
  const root = scratch({ "lockstep-storage": "", "uploads/old": "", ...files });
  chmodSync(join(root, "uploads"), 0o755);
  chmodSync(root, parseInt(before, 8));
  await openStorageFolder(root);
  await new FolderStorage(root, "lockstep-storage").write("jobs/a", "");
  expect([modeOf(root), rightsOf(root, "uploads"), rightsOf(root, "jobs")]).toEqual([after, "700", inside]);
  expect(statSync(join(root, "jobs/a")).mode & 0o777).toBe(parseInt(inside, 8) & 0o666);
});

test("storage opens while another replica writes its marker", async () => {
  const root = scratch({ "lockstep-storage": "" });
  const storage = new FolderStorage(root);
  const writers = Array.from({ length: 8 }, async () => {
    for (let write = 0; write < 25; write++) await storage.create("lockstep-storage", "");
  });
  let isWriting = true;
  const written = Promise.all(writers).finally(() => (isWriting = false));
  while (isWriting) await openStorageFolder(root);
  await written;
  expect([modeOf(root), readdirSync(root)]).toEqual(["700", ["lockstep-storage"]]);
});

test("output follows the umask", async () => {
  const root = scratch();
  await new FolderStorage(root).write("out/a", "");
  expect([modeOf(root, "out"), modeOf(root, "out/a")]).toEqual(["775", "664"]);
});

test("a scratch folder is private, and goes once its process has died and not before", async () => {
  const parent = scratch();
  const [living, dead] = [await makeScratchFolder(parent, "run"), await makeScratchFolder(parent, "worker")];
  await dead.remove();
  const program = `fs.mkdirSync(process.argv[1]); process.chdir(process.argv[1]);
    net.createServer().listen("./lock-0123456789ab", () => process.kill(process.pid, "SIGKILL"));`;
  spawnSync(process.execPath, ["-e", program, dead.path]);
  for (const { path } of [living, dead]) utimesSync(join(path, readdirSync(path)[0]), 0, 0);
  const next = await makeScratchFolder(parent, "run");
  expect([modeOf(living.path), existsSync(dead.path)]).toEqual(["700", false]);
  await Promise.all([living.remove(), next.remove()]);
  expect(readdirSync(parent)).toEqual([]);
});

test("of two that lock a folder at once, one gets it", async () => {
  const folder = scratch();
  const unlocks = (await Promise.all([1, 2].map(() => lockFolder(folder, expect.unreachable)))).filter(Boolean);
  expect(unlocks).toHaveLength(1);
  await unlocks[0]();
});
