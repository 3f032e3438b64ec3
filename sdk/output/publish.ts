import { LockstepError } from "../errors.js";
import type { Storage } from "../storage/storage.js";
import { someOf } from "../wording.js";
import { stagingFolder, successFile } from "./names.js";

/** Refuses an output folder that holds files. `shown` is its path, for the message. */
export async function checkEmpty(output: Storage, shown: string): Promise<void> {
  const names = (await output.list("")).filter((name) => !name.startsWith(stagingFolder("")));
  if (names.length === 0) return;
  throw new LockstepError(
    "invalid",
    `--output ${shown} is not empty: it holds ${someOf(names, 3)}. Pass --overwrite to replace its files.`,
  );
}

/**
 * Moves the files in `attempt`, below the job's staging folder, into place, with `_SUCCESS` last. Whoever dies on the
 * way leaves the rest to the next, so every step is safe to repeat.
 */
export async function publishOutput(
  output: Storage,
  jobId: string,
  attempt: string,
  overwrite: boolean,
): Promise<void> {
  const staged = `${stagingFolder(jobId)}/${attempt}`;
  const clearedMark = `${stagingFolder(jobId)}/cleared`;
  const isUnpublished = (): Promise<boolean> => output.has(`${staged}/${successFile}`);
  if (!(await isUnpublished())) return;
  if (overwrite && !(await output.has(clearedMark))) {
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
