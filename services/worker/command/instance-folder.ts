// The real folder of a command's instance: the files that the command is given, and those that it has made or changed.
import { constants, type BigIntStats } from "node:fs";
import * as fs from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { hasCode, LockstepError } from "../../../base/errors.js";
import { programPath } from "../../../base/package-files.js";
import { formatSize } from "../../../base/quantities.js";
import { systemRandom } from "../../../base/random.js";
import { removeFolder } from "../../../cluster/private-folder.js";
import { isInsideFolder } from "../../../io/output/listing.js";
import { containsPath } from "../../../io/output/overlap.js";
import type { CommandFile } from "../../../proto/generated/index.js";
import type { JobFolder, MadeFiles, ReadUpload } from "../machine.js";

const maxBytesPerInstance = 16 * 2 ** 30;
const maxFilesPerInstance = 10_000;
/** The resource-manager holds a job's whole listing in memory, so a job's instances share this evenly. */
const maxFilesPerJob = 500_000;

/** For the name of each file in a folder, a text that changes when the file does. */
type Snapshot = ReadonlyMap<string, string>;

const versionOf = ({ ino, size, mtimeNs }: BigIntStats): string => `${ino} ${size} ${mtimeNs}`;

/** Installed packages can be had again, and are so many files that they alone would pass the limit. */
const isInstalled = (folder: string, entries: readonly string[]): boolean =>
  ["node_modules", "__pycache__"].includes(basename(folder)) ||
  (folder !== "" && (entries.includes("pyvenv.cfg") || entries.includes("conda-meta")));

/** The files and links below `root`, the shallowest first. What cannot be read comes without its stats. */
async function* entriesBelow(root: string): AsyncGenerator<[name: string, stats?: BigIntStats]> {
  const folders = [""];
  for (const folder of folders) {
    const steps = await fs.readdir(join(root, folder)).catch(() => undefined);
    if (!steps) yield [folder || "."];
    else if (isInstalled(folder, steps)) continue;
    for (const step of steps?.sort() ?? []) {
      const name = join(folder, step);
      const stats = await fs.lstat(join(root, name), { bigint: true }).catch(() => undefined);
      if (stats?.isDirectory()) folders.push(name);
      else if (!stats || stats.isFile() || stats.isSymbolicLink()) yield [name, stats];
    }
  }
}

export async function takeSnapshot(workFolder: string): Promise<Snapshot> {
  const snapshot = new Map<string, string>();
  for await (const [name, stats] of entriesBelow(workFolder)) if (stats) snapshot.set(name, versionOf(stats));
  return snapshot;
}

/** The plain file inside `root` that a name is, or is a link to. */
async function resolveInside(root: string, name: string): Promise<{ path: string; sizeBytes: number } | undefined> {
  const path = await fs.realpath(join(root, name)).catch(() => undefined);
  if (path === undefined || !containsPath(root, path)) return undefined;
  const stats = await fs.lstat(path);
  return stats.isFile() ? { path, sizeBytes: stats.size } : undefined;
}

const isReadable = (path: string): Promise<boolean> =>
  fs.access(path, constants.R_OK).then(
    () => true,
    () => false,
  );

/**
 * The files that differ from `given`, as far as the limits allow. `workFolder` must have had no links in its path when the
 * command started. `instances` is the number in the whole job.
 */
export async function findMadeFiles(workFolder: string, given: Snapshot, instances: number): Promise<MadeFiles> {
  const made: MadeFiles = { kept: [], lost: new Map(), links: [] };
  // The command may have removed its folder, or have put a link in its place.
  if ((await fs.realpath(workFolder).catch(() => undefined)) !== workFolder) return made;
  const maxFiles = Math.min(maxFilesPerInstance, Math.floor(maxFilesPerJob / instances));
  const overLimit = `an instance may leave at most ${maxFiles} files and ${formatSize(maxBytesPerInstance)}`;
  const lose = (name: string, why: string): void => {
    if (!made.lost.has(why)) made.lost.set(why, []);
    made.lost.get(why)!.push(name);
  };
  let roomBytes = maxBytesPerInstance;
  for await (const [name, stats] of entriesBelow(workFolder)) {
    if (stats && given.get(name) === versionOf(stats)) continue;
    const file = stats && (await resolveInside(workFolder, name));
    if (stats && !file) made.links.push(name);
    else if (!file || !(await isReadable(file.path))) lose(name, "the worker cannot read that");
    else if (!isInsideFolder(name)) lose(name, "a name cannot hold a backslash or a control character");
    else if (made.kept.length === maxFiles || file.sizeBytes > roomBytes) lose(name, overLimit);
    else {
      made.kept.push({ name, read: () => chunksOf(file.path) });
      roomBytes -= file.sizeBytes;
    }
  }
  return made;
}

/** A file that has been replaced by a link since it was found is refused. */
async function* chunksOf(path: string): AsyncGenerator<Buffer> {
  const file = await fs.open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  yield* file.createReadStream({ highWaterMark: 1024 * 1024 }) as AsyncIterable<Buffer>;
}

const shellQuoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** The worker's `lockstep` may not be on the PATH, and the job's NODE_OPTIONS are not meant for it. */
async function installCli(binFolder: string): Promise<void> {
  const script = `#!/bin/sh\nNODE_OPTIONS= exec ${shellQuoted(process.execPath)} ${shellQuoted(programPath("cli"))} "$@"\n`;
  await fs.mkdir(binFolder);
  await fs.writeFile(join(binFolder, "lockstep"), script, { mode: 0o755 });
}

/** A copy costs nothing where the file system can share its blocks with the original. */
async function copy({ isArchive, isExecutable }: CommandFile, source: string, target: string): Promise<void> {
  const mode = constants.COPYFILE_FICLONE;
  await fs.mkdir(dirname(target), { recursive: true });
  if (isArchive) return fs.cp(source, target, { recursive: true, verbatimSymlinks: true, mode });
  await fs.copyFile(source, target, mode);
  await fs.chmod(target, isExecutable ? 0o755 : 0o644);
}

async function fetchFile({ name, upload, isArchive }: CommandFile, read: ReadUpload, folder: string): Promise<string> {
  const path = join(folder, `file-${systemRandom.hex(8)}`);
  try {
    const bytes = await read(upload);
    if (isArchive) await (await import("../../../io/archive.js")).unpack(bytes, path);
    else await fs.writeFile(path, bytes);
    return path;
  } catch (error) {
    if (!hasCode(error, "invalid", "too-large", "damaged")) throw error;
    throw new LockstepError("invalid", `its file ${JSON.stringify(name)} cannot be used. ${error.message}`);
  }
}

/** A job's folder, in which it makes those of its instances. Each file is fetched once, when the first one needs it. */
export function jobFolderAt(path: string): JobFolder {
  const fetchedPaths = new Map<string, Promise<string>>();

  function fetchOnce(file: CommandFile, read: ReadUpload): Promise<string> {
    const key = `${file.upload}:${file.isArchive}`;
    if (!fetchedPaths.has(key)) {
      const fetching = fetchFile(file, read, path);
      fetchedPaths.set(key, fetching);
      fetching.catch(() => fetchedPaths.delete(key));
    }
    return fetchedPaths.get(key)!;
  }

  const makeInstanceFolder: JobFolder["makeInstanceFolder"] = async (files, read, signal) => {
    const root = await fs.realpath(await fs.mkdtemp(join(path, "instance-")));
    const workFolder = join(root, "work");
    const binFolder = join(root, "bin");
    // A command can make its files impossible to remove. They then stay in the worker's scratch folder.
    const remove = (): Promise<void> => removeFolder(root).catch(() => undefined);
    try {
      await installCli(binFolder);
      await fs.mkdir(workFolder);
      for (const file of files) {
        if (!signal.aborted) await copy(file, await fetchOnce(file, read), join(workFolder, file.name));
      }
      const given = await takeSnapshot(workFolder);
      const find = (instances: number): Promise<MadeFiles> => findMadeFiles(workFolder, given, instances);
      return { workFolder, binFolder, socket: join(root, "barrier"), findMadeFiles: find, remove };
    } catch (error) {
      void remove();
      throw error;
    }
  };
  return { path, makeInstanceFolder, remove: () => removeFolder(path) };
}
