import type { BigIntStats } from "node:fs";
import { open, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { LockstepError, messageOf } from "../errors.js";

/** A file as it was at submission. */
export interface PinnedFile {
  readonly path: string;
  readonly sizeBytes: number;
  /** Changes whenever the content does: the modification time in nanoseconds. */
  readonly version: string;
}

export type Entry = { readonly kind: "file"; readonly file: PinnedFile } | { readonly kind: "folder" | "other" };

/** Random access to a pinned file. */
export interface ByteSource {
  /** Fills `target` from `position`, short only at the end of the file, and gives the number of bytes read. */
  read(target: Uint8Array, position: number): Promise<number>;
  /** Throws if the file has changed, in which case nothing that was read may be trusted. */
  close(): Promise<void>;
}

const isAbsent = (error: unknown): boolean =>
  ["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "");

const unreadable = (path: string, cause: unknown): LockstepError =>
  new LockstepError("invalid", `${path} cannot be read: ${messageOf(cause)}`, { cause });

const pinOf = (path: string, stats: BigIntStats): PinnedFile => ({
  path,
  sizeBytes: Number(stats.size),
  version: String(stats.mtimeNs),
});

/** What is at `path`, following links. */
export async function lookUp(path: string): Promise<Entry | undefined> {
  try {
    const stats = await stat(path, { bigint: true });
    if (stats.isFile()) return { kind: "file", file: pinOf(path, stats) };
    return { kind: stats.isDirectory() ? "folder" : "other" };
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw unreadable(path, error);
  }
}

export async function listFolder(path: string): Promise<string[]> {
  const names = await readdir(path).catch((error: unknown) => Promise.reject(unreadable(path, error)));
  return names.map((name) => join(path, name));
}

/** The files that a glob matches, or undefined if `pattern` is a plain path. */
export async function matchGlob(pattern: string): Promise<string[] | undefined> {
  const { glob, isDynamicPattern } = await import("tinyglobby");
  const parts = pattern.split("/");
  // A folder that exists is meant literally, even with a name such as "data (1)".
  let literal = parts.length - 1;
  const prefix = (): string => parts.slice(0, literal).join("/") || "/";
  while (literal > 1 && (await lookUp(prefix()))?.kind !== "folder") literal--;
  const rest = parts.slice(literal).join("/");
  if (!isDynamicPattern(rest)) return undefined;
  return glob(rest, { cwd: prefix(), absolute: true, dot: false, onlyFiles: true, expandDirectories: false });
}

function checkSame(pinned: PinnedFile, current: PinnedFile | undefined): void {
  if (current?.sizeBytes === pinned.sizeBytes && current.version === pinned.version) return;
  const what = current === undefined ? "no longer exists" : "has changed since the job was submitted";
  throw new LockstepError("conflict", `${pinned.path} ${what}. Submit the job again once its input is final.`);
}

export async function checkPin(file: PinnedFile): Promise<void> {
  const entry = await lookUp(file.path);
  checkSame(file, entry?.kind === "file" ? entry.file : undefined);
}

export async function openSource(file: PinnedFile): Promise<ByteSource> {
  await checkPin(file);
  const fail = (error: unknown): Promise<never> => Promise.reject(unreadable(file.path, error));
  const handle = await open(file.path, "r").catch(fail);
  return {
    async read(target, position) {
      const wanted = Math.max(0, Math.min(target.length, file.sizeBytes - position));
      for (let filled = 0; filled < wanted;) {
        const { bytesRead } = await handle.read(target, filled, wanted - filled, position + filled).catch(fail);
        if (bytesRead === 0) checkSame(file, { ...file, sizeBytes: position + filled });
        filled += bytesRead;
      }
      return wanted;
    },
    async close() {
      try {
        checkSame(file, pinOf(file.path, await handle.stat({ bigint: true })));
      } finally {
        await handle.close();
      }
    },
  };
}

export async function withSource<T>(file: PinnedFile, use: (source: ByteSource) => Promise<T>): Promise<T> {
  const source = await openSource(file);
  try {
    return await use(source);
  } finally {
    await source.close();
  }
}

/** The bytes from `start` up to `end` or the end of the file, in a buffer of their own. */
export async function readRange(source: ByteSource, start: number, end: number): Promise<Buffer<ArrayBuffer>> {
  const bytes = Buffer.allocUnsafeSlow(end - start);
  return bytes.subarray(0, await source.read(bytes, start));
}
