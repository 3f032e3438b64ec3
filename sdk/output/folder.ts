import { realpath } from "node:fs/promises";
import { basename, dirname, join, relative, sep } from "node:path";
import { LockstepError } from "../errors.js";

/** With links resolved, also where the path's last steps do not exist yet. */
export async function canonical(path: string): Promise<string> {
  return realpath(path).catch(async () => join(await canonical(dirname(path)), basename(path)));
}

/** True if `path` is `folder` or lies below it. Both must be canonical. */
export const holds = (folder: string, path: string): boolean => relative(folder, path).split(sep)[0] !== "..";

/** Refuses an output folder whose overwriting would remove one of `paths`. */
export async function checkOutputSpares(output: string, what: string, paths: readonly string[]): Promise<void> {
  const folder = await canonical(output);
  for (const path of paths) {
    // Removing a link to a file loses the user's path as surely as removing the file.
    const places = [await canonical(path), join(await canonical(dirname(path)), basename(path))];
    if (!places.some((place) => holds(folder, place))) continue;
    throw new LockstepError("invalid", `--output ${output} holds ${what} ${path}. Choose a folder of its own.`);
  }
}
