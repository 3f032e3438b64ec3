import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** For `describe.skipIf`: away from CI a suite that lacks something skips with a visible line, and in CI it fails. */
export function lacks(what, found) {
  if (found) return false;
  if (process.env.CI) throw new Error(`CI may not skip a suite, and ${what} is missing.`);
  process.stderr.write(`SKIPPED: a suite needs ${what}.\n`);
  return true;
}

export const sharedData = (path = "") => fileURLToPath(new URL(`../../../shared/data/${path}`, import.meta.url));

export const lacksSharedData = () => lacks("../shared/data", existsSync(sharedData()));
