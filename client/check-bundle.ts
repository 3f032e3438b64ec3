// Checks a bundled job on the client, so that a mistake in it is reported before the job is submitted.
import { createHash } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { LockstepError } from "../base/errors.js";
import { programPath } from "../base/package-files.js";
import { bundleFile, findPackage, layOutBundle } from "../cluster/bundle-folder.js";
import type { JobOptions, SpecParams } from "./job-options.js";

const checkTimeoutMs = 30_000;
const maxPassed = 256;

/** The hashes of recent checks that passed. A thread takes 0.1 s to start, and services often submit one job again. */
const passed = new Set<string>();

/**
 * Imports a bundle on a thread of its own, and refuses a job that has the wrong shape or parameters. One that needs
 * what only the workers have, or a Node with options of its own, is left for its master to check.
 */
export async function checkBundle(
  bundle: Uint8Array,
  { paramsJson, paramTexts }: SpecParams,
  options: JobOptions,
  jobFolder: string,
): Promise<void> {
  const { secrets = [], externals = [], env } = options;
  const packages = new Map(externals.map((name) => [name, findPackage(name, [jobFolder, process.cwd()]) ?? ""]));
  if (secrets.length > 0 || env?.NODE_OPTIONS || [...packages.values()].includes("")) return;

  const key = createHash("sha256")
    .update(bundle)
    .update(JSON.stringify([paramsJson, paramTexts, env, [...packages]]))
    .digest("hex");
  if (passed.has(key)) return;

  const folder = await mkdtemp(join(tmpdir(), "lockstep-check-"));
  try {
    await layOutBundle(folder, bundle, packages);
    const thread = new Worker(programPath("check-bundle"), {
      workerData: { path: join(folder, bundleFile), paramsJson, paramTexts },
      // A thread refuses some options that a process takes. Containers have none of the client's anyway.
      env: { ...process.env, ...env, NODE_OPTIONS: "" },
      execArgv: [],
      stdout: true,
      stderr: true,
    });
    const refusal = await new Promise<string>((resolve) => {
      thread.on("message", resolve);
      for (const ending of ["error", "exit"]) thread.on(ending, () => resolve(""));
      setTimeout(resolve, checkTimeoutMs, "").unref();
    });
    await thread.terminate();
    if (refusal !== "") throw new LockstepError("invalid", refusal);
    passed.add(key);
    if (passed.size > maxPassed) passed.delete(passed.values().next().value!);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
