import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { lstat, readdir, rm, symlink } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { join, resolve } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { messageOf } from "../../sdk/errors.js";

export const lockPattern = /^lock-[0-9a-f]{12}$/;
/** Leaves room for a lock's name within the 104 bytes that macOS allows a socket's path. */
const longestFolderBytes = 80;
/** Contenders that start together may all step back, so each tries again after a pause of its own. */
const tries = 4;
const longestPauseMs = 50;
/** A socket refuses connections for a moment after it has been made. */
const settledMs = 1_000;

export type Unlock = () => Promise<void>;

const randomName = (prefix: string): string => `${prefix}-${randomBytes(6).toString("hex")}`;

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
