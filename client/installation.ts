// Compiling and checking a job file take esbuild and Lockstep's own files. A client inside its caller's bundle has
// neither, and borrows them from an installed package.
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

export interface Installation {
  readonly folder: string;
  readonly version: string;
  /** Loads one of the package's dependencies. */
  readonly require: (name: string) => unknown;
}

function entryPointFrom(folder: string): string | undefined {
  try {
    return createRequire(join(folder, "index.js")).resolve("lockstep");
  } catch {
    return undefined;
  }
}

/** The package that this code is part of, or else the one that Node finds from the job's folder or the current one. */
export function findInstallation(jobFolder: string): Installation | undefined {
  // A bundle in CommonJS has an empty `import.meta`.
  const folders = [import.meta.dirname as string | undefined, jobFolder, process.cwd()];
  for (const from of folders) {
    const entryPoint = from && entryPointFrom(from);
    if (!entryPoint) continue;
    const load = createRequire(entryPoint);
    const { version } = load("../package.json") as { version: string };
    return { folder: dirname(dirname(entryPoint)), version, require: load };
  }
  return undefined;
}
