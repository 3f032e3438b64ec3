// The files of the running Lockstep. A caller's bundle that holds the client has none of them, and may have no
// `import.meta` either, so nothing is looked up on import.
import { dirname, join } from "node:path";
import manifest from "../package.json" with { type: "json" };

export const version: string = manifest.version;

/** The folder of the running version of Lockstep. This file and all that is built from it lie one level below. */
export const packageRoot = (): string => dirname(import.meta.dirname);

/** The path of one of the programs that scripts/build-programs.js makes. */
export const programPath = (
  name: "cli" | "container" | "job-thread" | "supervisor" | "check-bundle" | "reaper" | "record-decoder" | "reflection",
  root = packageRoot(),
): string => join(root, "dist", `${name}.js`);
