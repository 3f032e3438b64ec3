// Keeps an output folder apart from the user's other files: overwriting it must remove no input, and the job's next run
// must not read it as data.
import { readdir, realpath } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { LockstepError } from "../../base/errors.js";
import { splitGlob } from "../input/files/pin.js";
import { lookUp } from "../input/files/pinned-file.js";
import { isS3Url, toLocation } from "../storage/location.js";
import { outputFormats, recordsFile } from "./listing.js";

/** Resolves the links in a path, also where the path's last steps do not exist yet. */
export async function canonicalPath(path: string): Promise<string> {
  if (isS3Url(path)) return toLocation(path);
  return realpath(path).catch(async () => join(await canonicalPath(dirname(path)), basename(path)));
}

/** True if `path` is `folder` or lies below it. Both must be canonical. */
export const containsPath = (folder: string, path: string): boolean =>
  `${path}/`.startsWith(folder.replace(/\/?$/, "/"));

/** Refuses an output folder whose overwriting would remove one of `paths`. */
export async function checkOutputExcludes(output: string, what: string, paths: readonly string[]): Promise<void> {
  const folder = await canonicalPath(output);
  for (const path of paths) {
    // Removing a link to a file loses the user's path as surely as removing the file.
    const places = [await canonicalPath(path)];
    if (!isS3Url(path)) places.push(join(await canonicalPath(dirname(path)), basename(path)));
    if (!places.some((place) => containsPath(folder, place))) continue;
    throw new LockstepError("invalid", `--output ${output} holds ${what} ${path}. Choose a folder of its own.`);
  }
}

/**
 * Each relative path by which `output` is reached from `root`, also through links up to `depth` levels down. The pinned
 * files cannot tell this, because a link may lead to a folder that is still empty.
 */
async function routesTo(output: string, root: string, depth: number): Promise<string[]> {
  const routes: string[] = [];
  const top = await canonicalPath(root);
  const folders = [{ path: top, route: "", level: 0 }];
  const seen = new Set([top]);
  const noteRoute = (path: string, route: string): void => {
    if (containsPath(path, output)) routes.push(join(route, output.slice(path.length).replace(/^\//, "")));
  };
  noteRoute(top, "");
  if (isS3Url(root) || isS3Url(output)) return routes;
  for (const folder of folders) {
    if (folder.level >= depth) break;
    for (const entry of await readdir(folder.path, { withFileTypes: true }).catch(() => [])) {
      if (entry.name.startsWith(".") || !(entry.isDirectory() || entry.isSymbolicLink())) continue;
      const path = await realpath(join(folder.path, entry.name)).catch(() => undefined);
      if (path === undefined) continue;
      const route = join(folder.route, entry.name);
      if (entry.isSymbolicLink()) noteRoute(path, route);
      if (!seen.has(path)) folders.push({ path, route, level: folder.level + 1 });
      seen.add(path);
    }
  }
  return routes;
}

/** A job may save a file of any name, so it is enough that the glob's first steps match the folder. */
async function matchesFolder(glob: readonly string[], route: string): Promise<boolean> {
  const { default: picomatch } = await import("picomatch");
  const firstSteps = glob.map((_, last) => glob.slice(0, last + 1).join("/")).filter(Boolean);
  const paths = [route, ...outputFormats.map((format) => join(route, recordsFile(0, format)))];
  return paths.some((path) => picomatch.isMatch(path, firstSteps));
}

/** The first of `inputs` that is a folder which holds `output`, or a glob which reaches it. */
export async function inputReaching(output: string, inputs: readonly string[]): Promise<string | undefined> {
  const target = await canonicalPath(output);
  for (const input of inputs) {
    const entry = await lookUp(input);
    if (entry && entry.kind !== "folder") continue;
    const { root, glob } = entry ? { root: input, glob: [] } : await splitGlob(input);
    const depth = glob.length === 0 || glob.some((step) => step.includes("**")) ? Infinity : glob.length;
    for (const route of await routesTo(target, root, depth)) {
      if (glob.length === 0 || (await matchesFolder(glob, route))) return input;
    }
  }
  return undefined;
}

export async function checkOutsideInputs(output: string, inputs: readonly string[]): Promise<void> {
  const input = await inputReaching(output, inputs);
  if (input === undefined) return;
  throw new LockstepError(
    "invalid",
    `--output ${output} lies within the input ${input}, so the next run would read it as data. Choose a folder outside the input.`,
  );
}
