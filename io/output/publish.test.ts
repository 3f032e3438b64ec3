import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesIn } from "../../test/support/probe.js";
import { scratch } from "../../test/support/scratch.js";
import { FolderStorage } from "../storage/folder-storage.js";
import { formatListing } from "./listing.js";
import { publishOutput, withdrawOutput } from "./publish.js";

const old = { _SUCCESS: "old", "part-0": "old", "gone/file": "old" };
const _SUCCESS = formatListing({ files: ["part-0", "models/best"].map((name) => ({ name, sizeBytes: 3 })) });
const fresh = { _SUCCESS, "part-0": "new", "models/best": "new" };
const staged = Object.fromEntries(Object.entries(fresh).map(([name, text]) => [`.lockstep-job/1/${name}`, text]));
const visible = (folder) => Object.fromEntries(Object.entries(filesIn(folder)).filter(([name]) => name[0] !== "."));
const into = (output, overwrite = true) => ({ output, jobId: "job", attempt: "1", overwrite });

/** A folder whose user dies in place of making change number `fatal`. */
function dying(folder, fatal) {
  const storage = new FolderStorage(folder);
  let changes = 0;
  for (const method of ["write", "move", "remove"]) {
    const real = storage[method].bind(storage);
    storage[method] = (...args) => (changes++ >= fatal ? Promise.reject(new Error("Died.")) : real(...args));
  }
  return storage;
}

/** Each folder that a publisher can leave by dying. */
async function* halfPublished() {
  for (let fatal = 0; ; fatal++) {
    const folder = scratch({ ...old, ...staged });
    if (await publishOutput(into(dying(folder, fatal))).catch(() => false)) return;
    yield folder;
  }
}

test("wherever a publisher dies, _SUCCESS never stands beside a mixture, and the next one finishes", async () => {
  for await (const folder of halfPublished()) {
    if ("_SUCCESS" in visible(folder)) expect(visible(folder)).toEqual(old);
    await publishOutput(into(new FolderStorage(folder)));
    expect(visible(folder)).toEqual(fresh);
  }
});

test("wherever it stops, withdrawing brings the old files back, also twice", async () => {
  for await (const folder of halfPublished()) {
    await withdrawOutput(into(new FolderStorage(folder)));
    await withdrawOutput(into(new FolderStorage(folder)));
    expect(filesIn(folder)).toEqual({ ...old, ...staged });
  }
});

test.for(["_SUCCESS", "part-0"])("a publisher that froze just before it set %s aside harms nothing", async (name) => {
  const folder = scratch({ ...old, ...staged });
  const frozen = new FolderStorage(folder);
  const move = frozen.move.bind(frozen);
  let isOver = false;
  frozen.move = async (from, to) => {
    if (from === name && !isOver) {
      await publishOutput(into(new FolderStorage(folder)));
      rmSync(join(folder, ".lockstep-job"), { recursive: true });
      isOver = true;
    }
    return move(from, to);
  };
  await publishOutput(into(frozen), async () => isOver);
  expect([isOver, visible(folder)]).toEqual([true, fresh]);
});

test.for(["_SUCCESS", "models/best"])("no old file is touched if the staged %s is missing", async (name) => {
  const folder = scratch({ ...old, ...staged });
  rmSync(join(folder, ".lockstep-job/1", name));
  await expect(publishOutput(into(new FolderStorage(folder)))).rejects.toThrow(`${name} is missing`);
  expect(visible(folder)).toEqual(old);
});

test("without --overwrite, a file that has appeared since the submission is not replaced", async () => {
  const folder = scratch({ "part-0": "mine", ...staged });
  await expect(publishOutput(into(new FolderStorage(folder), false))).rejects.toThrow("now holds part-0");
  expect(visible(folder)).toEqual({ "part-0": "mine" });
});
