// Folders that hold tokens, code or results, which other users of the machine must not read.
import { createHash } from "node:crypto";
import { chmod, lstat, mkdir, mkdtemp, readdir, rm, stat } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { isAbandoned, lockFolder, lockPattern } from "./folder-lock.js";

const [sticky, groupWrite, groupBits, otherBits] = [0o1000, 0o020, 0o070, 0o007];
const storageNames = /^(lockstep-storage|uploads|active|jobs|terms|untraced|work|\.partial-.*)$/;

/** A group keeps its rights if it may write, or if others were shut out already, since somebody has then chosen so. */
async function closeToOthers(path: string, mode: number): Promise<void> {
  if ((mode & otherBits) === 0) return;
  const closed = mode & groupWrite ? otherBits : otherBits | groupBits;
  // Only the owner may. What Lockstep makes inside another user's folder is closed by itself.
  await chmod(path, mode & 0o7777 & ~closed).catch(() => undefined);
}

/**
 * Makes a folder if it is missing, and closes it to other users. One that also holds something else, or that all users
 * share as they do /tmp, is not Lockstep's to change, and stays as it is.
 *
 * @param ownNames Matches the names that Lockstep gives to entries of this folder.
 */
export async function openPrivateFolder(folder: string, ownNames: RegExp): Promise<void> {
  await mkdir(folder, { recursive: true });
  const [{ mode }, names] = await Promise.all([stat(folder), readdir(folder)]);
  const isOwn = (name: string): boolean => ownNames.test(name) || lockPattern.test(name);
  if (!(mode & sticky) && names.every(isOwn)) await closeToOthers(folder, mode);
}

/** Closes storage that was made with the user's umask. What is written to it from now on is closed by itself. */
export async function openStorageFolder(folder: string): Promise<void> {
  await openPrivateFolder(folder, storageNames);
  const names = await readdir(folder);
  // The folder itself may have had to stay open. Without the marker, a "jobs" or "work" in it is the user's.
  if (!names.includes("lockstep-storage")) return;
  for (const name of names.filter((each) => storageNames.test(each))) {
    const found = await lstat(join(folder, name));
    if (found.isDirectory()) await closeToOthers(join(folder, name), found.mode);
  }
}

export interface ScratchFolder {
  readonly path: string;
  remove(): Promise<void>;
}

export const removeFolder = (path: string): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 5 });

async function removeIfAbandoned(path: string): Promise<void> {
  const found = await lstat(path);
  if (found.isDirectory() && found.uid === process.getuid!() && (await isAbandoned(path))) await removeFolder(path);
}

/**
 * Makes a private folder in `parent`, which may be shared, under a name that nobody can foresee. It is locked while this
 * process lives. The folders that dead processes of this user have left in `parent` are removed.
 */
export async function makeScratchFolder(parent: string, kind: "run" | "worker"): Promise<ScratchFolder> {
  // A lock cannot be seen from another machine that mounts `parent`, so each machine looks only at its own.
  const machine = createHash("sha256").update(hostname()).digest("hex").slice(0, 6);
  const ownNames = new RegExp(`^lockstep-(run|worker)-${machine}-\\w{6}$`);
  await mkdir(parent, { recursive: true });
  const earlier = (await readdir(parent).catch(() => [])).filter((name) => ownNames.test(name));
  await Promise.allSettled(earlier.map((name) => removeIfAbandoned(join(parent, name))));
  const path = await mkdtemp(join(parent, `lockstep-${kind}-${machine}-`));
  // Without a lock it is never taken for abandoned.
  const unlock = await lockFolder(path, () => undefined);
  return { path, remove: () => removeFolder(path).finally(unlock) };
}
