import { LockstepError } from "../errors.js";
import { checkPin, listFolder, lookUp, matchGlob, type PinnedFile } from "./byte-source.js";

export type { PinnedFile };

/** Hidden files, and what Hadoop, Spark, Office and file managers leave beside data. */
const notData =
  /^(\.|~\$|_(started|committed)_|(_SUCCESS|_temporary|_(common_)?metadata|__MACOSX|Thumbs\.db|desktop\.ini)$)/;

const dataInOrder = (paths: readonly string[]): string[] =>
  paths.filter((path) => !notData.test(path.slice(path.lastIndexOf("/") + 1))).sort();

export async function pinFile(path: string): Promise<PinnedFile> {
  const entry = await lookUp(path);
  if (entry === undefined) throw new LockstepError("invalid", `${path} does not exist.`);
  if (entry.kind === "file") return entry.file;
  const what = entry.kind === "folder" ? "a folder" : "a pipe or a device";
  throw new LockstepError("invalid", `${path} is ${what}, where a file is needed.`);
}

async function pinAll(paths: readonly string[]): Promise<PinnedFile[]> {
  const found: PinnedFile[][] = [];
  for (const path of paths) {
    const entry = await lookUp(path);
    if (entry?.kind === "folder") found.push(await pinAll(dataInOrder(await listFolder(path))));
    else found.push([entry?.kind === "file" ? entry.file : await pinFile(path)]);
  }
  return found.flat();
}

async function pinInput(input: string): Promise<PinnedFile[]> {
  const matches = (await lookUp(input)) === undefined ? await matchGlob(input) : undefined;
  const files = await pinAll(matches === undefined ? [input] : dataInOrder(matches));
  if (files.length > 0) return files;
  throw new LockstepError("invalid", `${input} ${matches === undefined ? "holds" : "matches"} no files.`);
}

/** The files that absolute paths, folders and globs name: in the order given, then by name, and each once. */
export async function pinInputs(inputs: readonly string[]): Promise<PinnedFile[]> {
  const byPath = new Map<string, PinnedFile>();
  for (const input of inputs) for (const file of await pinInput(input)) byPath.set(file.path, file);
  return [...byPath.values()];
}

/** Throws "conflict", naming the first file that has changed or gone. */
export async function checkUnchanged(files: readonly PinnedFile[]): Promise<void> {
  for (const file of files) await checkPin(file);
}
