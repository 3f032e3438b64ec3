import { execSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../../test/support/scratch.js";
import { findMadeFiles, takeSnapshot } from "./instance-folder.js";

async function madeBy(script, instances = 1) {
  const work = join(scratch({ "work/given": "a", "work/in/changed": "a", "outside/secret": "" }), "work");
  const given = await takeSnapshot(work);
  execSync(script, { cwd: work });
  const { kept, lost, links } = await findMadeFiles(work, given, instances);
  return { kept: kept.map(({ name }) => name), lost: Object.fromEntries(lost), links };
}

test("new and changed files count, and given ones do not", async () => {
  const made = await madeBy("chmod +x given; echo b >> in/changed; mkdir empty; mkfifo pipe; touch new");
  expect(made).toEqual({ kept: ["new", "in/changed"], lost: {}, links: [] });
});

test("installed packages are left out", async () => {
  const script = "mkdir -p node_modules/a env/lib; touch node_modules/a/b.js env/lib/c.py env/pyvenv.cfg model.pt";
  expect(await madeBy(script)).toEqual({ kept: ["model.pt"], lost: {}, links: [] });
});

test("a link is followed only to a file inside the folder", async () => {
  const made = await madeBy("touch 3.pt; ln -s 3.pt last.pt; ln -s ../outside up; ln -s up/secret sly; ln -s no gone");
  expect(made).toEqual({ kept: ["3.pt", "last.pt"], lost: {}, links: ["gone", "sly", "up"] });
  expect((await madeBy("cd ..; rm -r work; ln -s outside work")).kept).toEqual([]);
});

test("what passes a limit, or has a name that cannot be stored, is named", async () => {
  expect(await madeBy("truncate -s 17G huge; mkdir a; touch a/deep x y 'back\\slash'", 250_000)).toEqual({
    kept: ["x", "y"],
    lost: {
      "a name cannot hold a backslash or a control character": ["back\\slash"],
      "an instance may leave at most 2 files and 16Gi": ["huge", "a/deep"],
    },
    links: [],
  });
});
