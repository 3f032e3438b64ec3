import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { bundleFile, findPackage, layOutBundle } from "../bundle-folder.js";
import { LockstepError } from "../errors.js";
import { programPath } from "../package-files.js";
import type { JobOptions } from "./job-options.js";

const patienceMs = 30_000;

/**
 * Imports a bundle on a thread of its own, and refuses a job that has the wrong shape or parameters. One that needs
 * what only the workers have is left for its master to check.
 */
export async function checkBundle(
  bundle: Uint8Array,
  paramsJson: string,
  options: JobOptions,
  jobFolder: string,
): Promise<void> {
  const { secrets = [], externals = [], env } = options;
  const packages = new Map(externals.map((name) => [name, findPackage(name, [jobFolder, process.cwd()]) ?? ""]));
  if (secrets.length > 0 || [...packages.values()].includes("")) return;

  const folder = await mkdtemp(join(tmpdir(), "lockstep-check-"));
  try {
    await layOutBundle(folder, bundle, packages);
    const thread = new Worker(programPath("check-bundle"), {
      workerData: { path: join(folder, bundleFile), paramsJson },
      env: { ...process.env, ...env },
      execArgv: [],
      stdout: true,
      stderr: true,
    });
    const refusal = await new Promise<string>((resolve) => {
      thread
        .on("message", resolve)
        .on("error", () => resolve(""))
        .on("exit", () => resolve(""));
      setTimeout(resolve, patienceMs, "").unref();
    });
    await thread.terminate();
    if (refusal !== "") throw new LockstepError("invalid", refusal);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
