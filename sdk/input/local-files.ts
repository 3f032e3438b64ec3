import type { BigIntStats } from "node:fs";
import { open, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { LockstepError, messageOf } from "../errors.js";
import { changed, checkSame, type Entry, type FileSystem, type Listing } from "./file-system.js";

const isAbsent = (error: unknown): boolean =>
  ["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "");

const unreadable = (path: string, cause: unknown): Promise<never> =>
  Promise.reject(new LockstepError("invalid", `${path} cannot be read: ${messageOf(cause)}`, { cause }));

function entryOf(path: string, stats: BigIntStats): Entry {
  if (!stats.isFile()) return { kind: stats.isDirectory() ? "folder" : "other" };
  return { kind: "file", file: { path, sizeBytes: Number(stats.size), version: String(stats.mtimeNs) } };
}

const listingOf = (paths: string[]): Listing => new Map(paths.map((path) => [path, undefined]));

export const localFiles: FileSystem = {
  lookUp: (path) =>
    stat(path, { bigint: true }).then(
      (stats) => entryOf(path, stats),
      (error: unknown) => (isAbsent(error) ? undefined : unreadable(path, error)),
    ),

  async list(folder) {
    const names = await readdir(folder).catch((error: unknown) => unreadable(folder, error));
    return listingOf(names.map((name) => join(folder, name)));
  },

  async match(cwd, pattern) {
    const { glob } = await import("tinyglobby");
    return listingOf(
      await glob(pattern, { cwd, absolute: true, dot: false, onlyFiles: true, expandDirectories: false }),
    );
  },

  async open(file) {
    checkSame(file, await localFiles.lookUp(file.path));
    const fail = (error: unknown): Promise<never> => unreadable(file.path, error);
    const handle = await open(file.path, "r").catch(fail);
    return {
      async read(target, position) {
        const wanted = Math.max(0, Math.min(target.length, file.sizeBytes - position));
        for (let filled = 0; filled < wanted;) {
          const { bytesRead } = await handle.read(target, filled, wanted - filled, position + filled).catch(fail);
          if (bytesRead === 0) throw changed(file);
          filled += bytesRead;
        }
        return wanted;
      },
      async close() {
        try {
          checkSame(file, entryOf(file.path, await handle.stat({ bigint: true })));
        } finally {
          await handle.close();
        }
      },
    };
  },
};
