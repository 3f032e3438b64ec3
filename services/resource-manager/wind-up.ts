import { stagingFolder } from "../../sdk/output/names.js";
import { publishOutput } from "../../sdk/output/publish.js";
import { openOutput } from "../../sdk/storage/open-storage.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { keys } from "../common/paths.js";
import type { FinalRecord, Submission } from "../common/records.js";

/**
 * Moves the result and output of a job that succeeded into place. A leader that dies on the way leaves the rest to the
 * next, so every step is safe to repeat.
 */
export async function publish(
  storage: Storage,
  { jobId, spec }: Submission,
  { job, epochId }: FinalRecord,
): Promise<void> {
  if (job.state !== "JOB_STATE_SUCCEEDED") return;
  await storage.move(keys.stagedResult(jobId, epochId), keys.result(jobId));
  if (spec.output !== "") await publishOutput(openOutput(spec.output), jobId, epochId, spec.overwrite);
}

/** Removes what the containers of a published job have left. Any other job keeps its commits, for `resume`. */
export async function sweep(storage: Storage, { jobId, spec }: Submission, { job }: FinalRecord): Promise<void> {
  if (spec.output !== "") await openOutput(spec.output).remove(stagingFolder(jobId));
  if (job.state === "JOB_STATE_SUCCEEDED") await storage.remove(keys.work(jobId));
}
