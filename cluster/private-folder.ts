// Folders that hold tokens, code or results, which other users of the machine must not read, and the lock that keeps two
// processes from sharing one.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { chmod, lstat, mkdir, mkdtemp, readdir, rm, stat, symlink } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { hostname } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { LockstepError, messageOf } from "../base/errors.js";
import { systemRandom } from "../base/random.js";

const lockPattern = /^lock-[0-9a-f]{12}$/;
/** Leaves room for a lock's name within the 104 bytes that macOS allows a socket's path. */
const longestFolderBytes = 80;
/** Contenders that start together may all step back, so each tries again after a pause of its own. */
const tries = 4;
const longestPauseMs = 50;
/** A socket refuses connections for a moment after it has been made. */
const settledMs = 1_000;

export type Unlock = () => Promise<void>;

const randomName = (prefix: string): string => `${prefix}-${systemRandom.hex(6)}`;

async function withShortPath<Value>(folder: string, use: (path: string) => Promise<Value>): Promise<Value> {
  if (Buffer.byteLength(folder) <= longestFolderBytes) return use(folder);
  const link = join("/tmp", randomName("lockstep"));
  await symlink(resolve(folder), link);
  try {
    return await use(link);
  } finally {
    await rm(link, { force: true });
  }
}

async function isHeld(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, "connect");
    return true;
  } catch (error) {
    return !["ECONNREFUSED", "ENOENT"].includes((error as NodeJS.ErrnoException).code ?? "");
  } finally {
    socket.destroy();
  }
}

async function tryLock(folder: string): Promise<Unlock | undefined> {
  const name = randomName("lock");
  const server = createServer((socket) => socket.destroy()).unref();
  const unlock = async (): Promise<void> => {
    server.close();
    await rm(join(folder, name), { force: true });
  };

  const isFree = async (path: string): Promise<boolean> => {
    await once(server.listen(join(path, name)), "listening");
    for (const other of await readdir(path)) {
      if (other === name || !lockPattern.test(other)) continue;
      if (await isHeld(join(path, other))) return false;
      await rm(join(path, other), { force: true });
    }
    return true;
  };

  let mayUse = false;
  try {
    mayUse = await withShortPath(folder, isFree);
    return mayUse ? unlock : undefined;
  } finally {
    if (!mayUse) await unlock();
  }
}

/**
 * Keeps other processes on this machine out of a folder, and returns the way to let go, or undefined if another has it.
 * The lock is a listening Unix socket, which the kernel closes when its process dies and keeps open while it is frozen;
 * a process id could be reused. Each contender listens before it looks for others, so two can never both find the
 * folder free.
 *
 * @param unlockable Hears why the folder can hold no lock, as on a file system without sockets. It then counts as free.
 */
export async function lockFolder(folder: string, unlockable: (reason: string) => void): Promise<Unlock | undefined> {
  try {
    let unlock = await tryLock(folder);
    for (let tried = 1; !unlock && tried < tries; tried++) {
      await delay(Math.random() * longestPauseMs);
      unlock = await tryLock(folder);
    }
    return unlock;
  } catch (error) {
    unlockable(messageOf(error));
    return () => Promise.resolve();
  }
}

/** True if the folder was locked by a process that has died, and by none that lives. */
export function isAbandoned(folder: string): Promise<boolean> {
  return withShortPath(folder, async (path) => {
    const locks = (await readdir(path)).filter((name) => lockPattern.test(name)).map((name) => join(path, name));
    for (const lock of locks) {
      if (Date.now() - (await lstat(lock)).mtimeMs < settledMs || (await isHeld(lock))) return false;
    }
    return locks.length > 0;
  });
}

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
  const entries = await readdir(folder, { withFileTypes: true });
  // The folder itself may have had to stay open. Without the marker, a "jobs" or "work" in it is the user's.
  if (!entries.some(({ name }) => name === "lockstep-storage")) return;
  // Another replica may be at work here. Its temporary files come and go, and the folders stay.
  for (const { name } of entries.filter((each) => each.isDirectory() && storageNames.test(each.name))) {
    await closeToOthers(join(folder, name), (await lstat(join(folder, name))).mode);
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
  try {
    await mkdir(parent, { recursive: true });
    const earlier = (await readdir(parent).catch(() => [])).filter((name) => ownNames.test(name));
    await Promise.allSettled(earlier.map((name) => removeIfAbandoned(join(parent, name))));
    const path = await mkdtemp(join(parent, `lockstep-${kind}-${machine}-`));
    // Without a lock it is never taken for abandoned.
    const unlock = await lockFolder(path, () => undefined);
    return { path, remove: () => removeFolder(path).finally(unlock) };
  } catch (error) {
    throw new LockstepError("invalid", `--work-dir cannot be used: ${messageOf(error)}`, { cause: error });
  }
}
