import { existsSync, mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";

/** A folder outside the checkout that holds `files` (name to content), and goes when the test ends. */
export function scratch(files = {}, parent = tmpdir()) {
  const folder = realpathSync(mkdtempSync(join(parent, "lockstep-test-")));
  onTestFinished(() => {
    // A job that the test has left running may still write to the old path.
    if (existsSync(folder)) renameSync(folder, `${folder}-over`);
    rmSync(`${folder}-over`, { recursive: true, force: true, maxRetries: 3 });
  });
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}
