import { stagingFolder, successFile } from "../../sdk/output/names.js";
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
  if (spec.output === "") return;

  const output = openOutput(spec.output);
  const staged = `${stagingFolder(jobId)}/${epochId}`;
  const clearedMark = `${stagingFolder(jobId)}/cleared`;
  const isUnpublished = (): Promise<boolean> => output.has(`${staged}/${successFile}`);
  if (!(await isUnpublished())) return;
  if (spec.overwrite && !(await output.has(clearedMark))) {
    const old = (await output.list("")).filter((name) => name !== stagingFolder(jobId));
    for (const name of [successFile, ...old]) {
      // A leader that was frozen here must not take its successor's new files for old ones.
      if ((await output.has(clearedMark)) || !(await isUnpublished())) break;
      await output.remove(name);
    }
    await output.write(clearedMark, "");
  }
  const names = (await output.list(staged)).filter((name) => name !== successFile);
  for (const name of [...names, successFile]) await output.move(`${staged}/${name}`, name);
}

/** Removes what the containers of a published job have left. Any other job keeps its commits, for `resume`. */
export async function sweep(storage: Storage, { jobId, spec }: Submission, { job }: FinalRecord): Promise<void> {
  if (spec.output !== "") await openOutput(spec.output).remove(stagingFolder(jobId));
  if (job.state === "JOB_STATE_SUCCEEDED") await storage.remove(keys.work(jobId));
}
