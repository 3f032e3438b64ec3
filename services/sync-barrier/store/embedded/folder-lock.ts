import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdir, rm, symlink } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { join, resolve } from "node:path";
import type { Logger } from "pino";
import { LockstepError, messageOf } from "../../../../sdk/errors.js";

const lockPattern = /^lock-[0-9a-f]{12}$/;
/** Leaves room for a lock's name within the 104 bytes that macOS allows a socket's path. */
const longestFolderBytes = 80;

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

/**
 * Keeps other processes on this machine out of a folder, and returns the way to let go. The lock is a listening Unix
 * socket, which the kernel closes when its process dies and keeps open while it is frozen; a process id could be
 * reused. Each contender listens before it looks for others, so two can never both find the folder free.
 */
export async function lockFolder(folder: string, log: Logger): Promise<() => Promise<void>> {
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

  const mayUse = await withShortPath(folder, isFree).catch((error: unknown) => {
    log.warn(`Cannot lock ${folder} (${messageOf(error)}). Make sure that no other sync-barrier uses it.`);
    return true;
  });
  if (mayUse) return unlock;
  await unlock();
  throw new LockstepError(
    "conflict",
    `Another sync-barrier keeps its journal in ${folder}. Stop it, use another folder, or let both share a Redis.`,
  );
}
