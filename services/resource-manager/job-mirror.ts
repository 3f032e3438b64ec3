import { hasCode } from "../../sdk/errors.js";
import { keys, znodes as paths } from "../common/paths.js";
import type { JobRegistry, RegistryContext } from "./job-registry.js";

/** Takes on every job that storage marks as active. One that cannot be read does not hold up the others. */
export async function loadActiveJobs(jobs: JobRegistry, { storage, log }: RegistryContext): Promise<void> {
  for (const jobId of await storage.list(keys.active())) {
    await jobs.find(jobId).catch((error: unknown) => {
      if (!hasCode(error, "damaged", "conflict", "not-found")) throw error;
      log.error({ jobId }, error.message);
    });
  }
}

/**
 * Gives each active job a znode, through which application-masters find it, and removes those of jobs that have ended.
 * This also repairs a store that has rolled back or lost its data.
 */
export async function mirrorJobs(jobs: JobRegistry, { znodes }: RegistryContext): Promise<void> {
  const present = new Set(await znodes.children(paths.jobs));
  const missing = [...jobs.active].filter(([jobId, job]) => !job.ending && !present.has(jobId));
  if (present.size === 0 && missing.length > 0) await znodes.ensure(paths.jobs);
  await Promise.all(missing.map(([jobId]) => znodes.ensure(paths.job(jobId))));
  for (const jobId of present) {
    const isGone = await jobs.find(jobId).then(
      () => !jobs.active.has(jobId),
      (error: Error) => (hasCode(error, "unavailable") ? Promise.reject(error) : hasCode(error, "not-found")),
    );
    if (isGone) await znodes.remove(paths.job(jobId));
  }
}
