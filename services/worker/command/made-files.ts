// Finds and stores the files that a command has made or changed in its working folder.
import { constants, type BigIntStats } from "node:fs";
import { access, lstat, open, readdir, realpath } from "node:fs/promises";
import { basename, join } from "node:path";
import { holds } from "../../../sdk/output/folder.js";
import { formatListing, mapFiles, writeListed } from "../../../sdk/output/listing.js";
import { isInsideFolder } from "../../../sdk/output/names.js";
import { formatSize } from "../../../sdk/quantities.js";
import type { Storage } from "../../../sdk/storage/storage.js";
import { keys } from "../../common/paths.js";

const maxBytesPerInstance = 16 * 2 ** 30;
const maxFilesPerInstance = 10_000;
/** The resource-manager holds a job's whole listing in memory, so a job's instances share this evenly. */
const maxFilesPerJob = 500_000;

export interface MadeFile {
  readonly name: string;
  /** Where its bytes are. No step of it is a link. */
  readonly path: string;
}

export interface MadeFiles {
  readonly kept: MadeFile[];
  /** Files with content that cannot be kept, by the reason. */
  readonly lost: Map<string, string[]>;
  /** Links that lead to no file inside the folder. */
  readonly links: string[];
}

/** By name, a text that changes when the entry does. */
export type Snapshot = ReadonlyMap<string, string>;

const versionOf = ({ ino, size, mtimeNs }: BigIntStats): string => `${ino} ${size} ${mtimeNs}`;

/** Installed packages can be had again, and are so many files that they alone would pass the limit. */
const isInstalled = (folder: string, entries: readonly string[]): boolean =>
  ["node_modules", "__pycache__"].includes(basename(folder)) ||
  (folder !== "" && (entries.includes("pyvenv.cfg") || entries.includes("conda-meta")));

/** The files and links below `root`, the shallowest first. What cannot be read comes without its stats. */
async function* entriesBelow(root: string): AsyncGenerator<[name: string, stats?: BigIntStats]> {
  const folders = [""];
  for (const folder of folders) {
    const steps = await readdir(join(root, folder)).catch(() => undefined);
    if (!steps) yield [folder || "."];
    else if (isInstalled(folder, steps)) continue;
    for (const step of steps?.sort() ?? []) {
      const name = join(folder, step);
      const stats = await lstat(join(root, name), { bigint: true }).catch(() => undefined);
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
  const path = await realpath(join(root, name)).catch(() => undefined);
  if (path === undefined || !holds(root, path)) return undefined;
  const stats = await lstat(path);
  return stats.isFile() ? { path, sizeBytes: stats.size } : undefined;
}

const isReadable = (path: string): Promise<boolean> =>
  access(path, constants.R_OK).then(
    () => true,
    () => false,
  );

/**
 * What differs from `given`, as far as the limits allow. `workFolder` must have had no links in its path when the
 * command started. `instances` is the number in the whole job.
 */
export async function findMadeFiles(workFolder: string, given: Snapshot, instances: number): Promise<MadeFiles> {
  const made: MadeFiles = { kept: [], lost: new Map(), links: [] };
  // The command may have removed its folder, or have put a link in its place.
  if ((await realpath(workFolder).catch(() => undefined)) !== workFolder) return made;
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
      made.kept.push({ name, path: file.path });
      roomBytes -= file.sizeBytes;
    }
  }
  return made;
}

async function* chunksOf(path: string): AsyncGenerator<Buffer> {
  const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  yield* file.createReadStream({ highWaterMark: 1024 * 1024 }) as AsyncIterable<Buffer>;
}

/** Stores the files under the container's name, and their listing last. It is safe to repeat. */
export async function storeMadeFiles(
  storage: Storage,
  { jobId, containerId }: { jobId: string; containerId: string },
  made: readonly MadeFile[],
): Promise<void> {
  const folder = keys.instanceFiles(jobId, containerId);
  const files = await mapFiles(made, ({ name, path }) => writeListed(storage, folder, name, chunksOf(path)));
  await storage.write(keys.instanceListing(jobId, containerId), formatListing({ files }));
}
