import { pathToFileURL } from "node:url";
import { describeThrown } from "./engine/describe-thrown.js";
import { LockstepError } from "./errors.js";
import { asJob, type Job } from "./job.js";

/** Imports a bundle. Stack traces then name the user's own files and lines. */
export async function importJob(path: string): Promise<Job> {
  process.setSourceMapsEnabled(true);
  let module: { default?: unknown };
  try {
    module = (await import(pathToFileURL(path).href)) as typeof module;
  } catch (thrown) {
    throw new LockstepError("invalid", `The job file failed as it was imported: ${describeThrown(thrown)}`, {
      cause: thrown,
    });
  }
  return asJob(module.default);
}
