// Resolves the paths, folders and globs of `--input` to a list of pinned files.
import { LockstepError } from "../../../base/errors.js";
import { isS3Url } from "../../storage/location.js";
import { withFolders } from "./hive.js";
import { onlyRecords } from "./job-output.js";
import { checkSame, fileSystemOf, lookUp, type FolderEntries, type PinnedFile } from "./pinned-file.js";

/** Matches hidden files, and what Hadoop, Spark, Office and file managers leave beside data. */
const notData =
  /^(\.|~\$|_(started|committed)_|(_SUCCESS|_temporary|_(common_)?metadata|__MACOSX|Thumbs\.db|desktop\.ini)$)/;

const dataInOrder = (listing: FolderEntries): FolderEntries =>
  new Map(
    [...listing.keys()]
      .filter((path) => !notData.test(path.slice(path.lastIndexOf("/") + 1)))
      .sort()
      .map((path) => [path, listing.get(path)]),
  );

/**
 * Splits a path that does not exist into the deepest folder on it that does, and the steps below that. A folder that
 * exists is meant literally, even with a name such as "data (1)".
 */
export async function splitGlob(pattern: string): Promise<{ root: string; glob: string[] }> {
  const steps = pattern.split("/");
  const minSteps = isS3Url(pattern) ? 3 : 1;
  for (let count = Math.max(minSteps, steps.length - 1); ; count--) {
    const root = steps.slice(0, count).join("/") || "/";
    if (count === minSteps || (await lookUp(root))?.kind === "folder") return { root, glob: steps.slice(count) };
  }
}

/** The files that a glob matches, or undefined if `pattern` is a plain path. */
async function matchGlob(pattern: string): Promise<FolderEntries | undefined> {
  const { isDynamicPattern } = await import("tinyglobby");
  const { root, glob } = await splitGlob(pattern);
  const rest = glob.join("/");
  return rest !== "" && isDynamicPattern(rest) ? fileSystemOf(pattern).match(root, rest) : undefined;
}

export async function pinFile(path: string): Promise<PinnedFile> {
  const entry = await lookUp(path);
  if (entry === undefined) throw new LockstepError("invalid", `${path} does not exist.`);
  if (entry.kind === "file") return entry.file;
  const what = entry.kind === "folder" ? "a folder" : "a pipe or a device";
  throw new LockstepError("invalid", `${path} is ${what}, where a file is needed.`);
}

async function pinAll(listing: FolderEntries): Promise<PinnedFile[]> {
  const found: PinnedFile[][] = [];
  for (const [path, listed] of listing) {
    const entry = listed ?? (await lookUp(path));
    if (entry?.kind === "folder") found.push(await pinAll(dataInOrder(await fileSystemOf(path).list(path))));
    else found.push([entry?.kind === "file" ? entry.file : await pinFile(path)]);
  }
  return found.flat();
}

/** The files of one input, and the folder or file at which the search for them starts. */
async function pinInput(input: string): Promise<{ root: string; files: PinnedFile[] }> {
  const entry = await lookUp(input);
  const matches = entry === undefined ? await matchGlob(input) : undefined;
  const found = await pinAll(matches === undefined ? new Map([[input, entry]]) : dataInOrder(matches));
  if (found.length === 0) {
    throw new LockstepError("invalid", `${input} ${matches === undefined ? "holds" : "matches"} no files.`);
  }
  const root = matches === undefined ? input : (await splitGlob(input)).root;
  return { root, files: await onlyRecords(found, entry?.kind === "folder" ? input : undefined) };
}

/** The files that absolute paths, folders and globs name: in the order given, then by name, and each once. */
export async function pinInputs(inputs: readonly string[]): Promise<PinnedFile[]> {
  const byPath = new Map<string, PinnedFile>();
  const roots = new Map<string, string>();
  for (const input of inputs) {
    const { root, files } = await pinInput(input);
    for (const file of files) {
      byPath.set(file.path, file);
      roots.set(file.path, root);
    }
  }
  return withFolders([...byPath.values()], roots);
}

/** Throws "conflict", naming the first file that has changed or gone. */
export async function checkUnchanged(files: readonly PinnedFile[]): Promise<void> {
  for (const file of files) checkSame(file, await lookUp(file.path));
}
