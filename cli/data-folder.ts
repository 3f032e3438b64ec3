// The folder in which `lockstep cluster` keeps its tokens, its store and its storage.
import { mkdir } from "node:fs/promises";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { LockstepError, messageOf } from "../sdk/errors.js";
import { lockFolder, type Unlock } from "../services/common/folder-lock.js";
import { openPrivateFolder } from "../services/common/private-folder.js";

/** How many clusters without `--data` one user can run at a time. */
const maxDefaultFolders = 64;
const ownNames = /^(cluster\.json(\.partial)?|storage|store|workers)$/;

export interface DataFolder {
  readonly path: string;
  readonly unlock: Unlock;
}

/** Undefined if another cluster has it. */
async function take(path: string): Promise<DataFolder | undefined> {
  const unlock = await lockFolder(path, (reason) =>
    process.stderr.write(`Cannot lock ${path} (${reason}). Make sure that no other cluster uses it.\n`),
  );
  if (!unlock) return undefined;
  await openPrivateFolder(path, ownNames);
  await openPrivateFolder(join(path, "workers"), /^lockstep-/);
  return { path, unlock };
}

async function takeGiven(path: string): Promise<DataFolder> {
  await mkdir(path, { recursive: true });
  const folder = await take(path);
  if (folder) return folder;
  throw new LockstepError(
    "conflict",
    `Another cluster is running on ${path}. Stop it first, or give this one another --data folder.`,
  );
}

async function takeDefault(): Promise<DataFolder> {
  // The XDG Base Directory Specification has a relative path ignored.
  const { XDG_STATE_HOME: given = "" } = process.env;
  const parent = join(isAbsolute(given) ? given : join(homedir(), ".local", "state"), "lockstep");
  for (let number = 1; number <= maxDefaultFolders; number++) {
    const path = join(parent, `cluster-${number}`);
    await mkdir(path, { recursive: true, mode: 0o700 });
    const folder = await take(path);
    if (folder) return folder;
  }
  throw new LockstepError("conflict", `${maxDefaultFolders} clusters are running in ${parent}. Pass --data DIR.`);
}

/** Locks `--data`, or else the first free folder in the user's state folder, and closes it to other users. */
export async function takeDataFolder(data: string | undefined): Promise<DataFolder> {
  try {
    return await (data === undefined ? takeDefault() : takeGiven(data));
  } catch (error) {
    if (error instanceof LockstepError) throw error;
    const message =
      data === undefined
        ? `The state folder cannot be used (${messageOf(error)}). Pass --data DIR, or set XDG_STATE_HOME.`
        : `--data cannot be used: ${messageOf(error)}`;
    throw new LockstepError("invalid", message, { cause: error });
  }
}
