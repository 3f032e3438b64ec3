import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** The folder of the running version of Lockstep. This file and all that is built from it lie one level below. */
export const packageRoot = fileURLToPath(new URL("..", import.meta.url));

const builtFolder = join(packageRoot, "dist");

/** The path of one of the programs that scripts/build-programs.js makes. */
export const programPath = (
  name: "cli" | "container" | "job-thread" | "supervisor" | "check-bundle" | "reaper",
): string => join(builtFolder, `${name}.js`);

export const { version } = JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8")) as { version: string };
