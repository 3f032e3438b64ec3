import { expect, test } from "vitest";
import { filesIn } from "../../test/support/probe.js";
import { scratch } from "../../test/support/scratch.js";
import { FolderStorage } from "../storage/folder-storage.js";
import { publishOutput } from "./publish.js";

const old = { _SUCCESS: "old", "part-0": "old", "gone/file": "old" };
const fresh = { _SUCCESS: "new", "part-0": "new", "models/best": "new" };
const visible = (folder) => Object.fromEntries(Object.entries(filesIn(folder)).filter(([name]) => name[0] !== "."));

/** A folder whose user dies in place of making change number `fatal`. */
function dying(folder, fatal) {
  const storage = new FolderStorage(folder);
  let changes = 0;
  for (const method of ["write", "move", "remove"]) {
    const real = storage[method].bind(storage);
    storage[method] = (...args) => (changes++ === fatal ? Promise.reject(new Error("Died.")) : real(...args));
  }
  return storage;
}

test("wherever a publisher dies, _SUCCESS never stands beside a mixture, and the next one finishes", async () => {
  const staged = Object.fromEntries(Object.entries(fresh).map(([name, text]) => [`.lockstep-job/1/${name}`, text]));
  for (let fatal = 0, hasDied = true; hasDied; fatal++) {
    const folder = scratch({ ...old, ...staged });
    hasDied = await publishOutput(dying(folder, fatal), "job", "1", true).catch(() => true);
    if ("_SUCCESS" in visible(folder)) expect([old, fresh]).toContainEqual(visible(folder));
    await publishOutput(new FolderStorage(folder), "job", "1", true);
    expect(visible(folder)).toEqual(fresh);
  }
});
