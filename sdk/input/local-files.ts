import type { BigIntStats } from "node:fs";
import { open, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { LockstepError, messageOf } from "../errors.js";
import {
  changed,
  checkSame,
  type Entry,
  type FileSystem,
  type Listing,
  type PinnedFile,
  type Reading,
} from "./file-system.js";

const isAbsent = (error: unknown): boolean =>
  ["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "");

const unreadable = (path: string, cause: unknown): Promise<never> =>
  Promise.reject(new LockstepError("invalid", `${path} cannot be read: ${messageOf(cause)}`, { cause }));

function entryOf(path: string, stats: BigIntStats): Entry {
  if (!stats.isFile()) return { kind: stats.isDirectory() ? "folder" : "other" };
  return { kind: "file", file: { path, sizeBytes: Number(stats.size), version: String(stats.mtimeNs) } };
}

const stampOf = ({ ino, ctimeNs }: BigIntStats): string => `${ino.toString(36)}.${ctimeNs.toString(36)}`;

/** The stamp that a reading of the file would get now. */
export const stampAt = (file: PinnedFile): Promise<string> =>
  stat(file.path, { bigint: true }).then(stampOf, (error: unknown) => {
    if (isAbsent(error)) throw changed(file, false);
    return unreadable(file.path, error);
  });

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
    const opened = await handle
      .stat({ bigint: true })
      .catch((error: unknown) => handle.close().then(() => fail(error)));
    const own: Reading[] = [];

    function note(readings: Reading[], bytes: Uint8Array, start: number): void {
      let last = own.at(-1);
      if (last?.end !== start) {
        last = { start, end: start, crc32: 0, stamp: stampOf(opened) };
        own.push(last);
        readings.push(last);
      }
      last.end += bytes.length;
      last.crc32 = crc32(bytes, last.crc32);
    }

    return {
      async read(target, position) {
        const wanted = Math.max(0, Math.min(target.length, file.sizeBytes - position));
        for (let filled = 0; filled < wanted;) {
          const { bytesRead } = await handle.read(target, filled, wanted - filled, position + filled).catch(fail);
          if (bytesRead === 0) throw changed(file);
          filled += bytesRead;
        }
        if (file.readings && wanted > 0) note(file.readings, target.subarray(0, wanted), position);
        return wanted;
      },
      async close() {
        try {
          const stats = await handle.stat({ bigint: true });
          if (stampOf(stats) !== stampOf(opened)) for (const reading of own) reading.stamp = "";
          checkSame(file, entryOf(file.path, stats));
        } finally {
          await handle.close();
        }
      },
    };
  },
};
