// Keeps an output folder apart from the user's other files: overwriting it must remove no input, and the job's next run
// must not read it as data.
import { realpath } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { LockstepError } from "../errors.js";
import { toLocation } from "../location.js";
import { isS3Url } from "../s3/url.js";

/** Resolves the links in a path, also where the path's last steps do not exist yet. */
export async function canonical(path: string): Promise<string> {
  if (isS3Url(path)) return toLocation(path);
  return realpath(path).catch(async () => join(await canonical(dirname(path)), basename(path)));
}

/** True if `path` is `folder` or lies below it. Both must be canonical. */
export const holds = (folder: string, path: string): boolean => `${path}/`.startsWith(folder.replace(/\/?$/, "/"));

/** Refuses an output folder whose overwriting would remove one of `paths`. */
export async function checkOutputSpares(output: string, what: string, paths: readonly string[]): Promise<void> {
  const folder = await canonical(output);
  for (const path of paths) {
    // Removing a link to a file loses the user's path as surely as removing the file.
    const places = [await canonical(path)];
    if (!isS3Url(path)) places.push(join(await canonical(dirname(path)), basename(path)));
    if (!places.some((place) => holds(folder, place))) continue;
    throw new LockstepError("invalid", `--output ${output} holds ${what} ${path}. Choose a folder of its own.`);
  }
}
