// Input files, on this machine or in S3. A job pins each file at submission by its size and version, and every read
// checks that the file is still the one that was pinned.
import type { BigIntStats } from "node:fs";
import { open, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { LockstepError, messageOf } from "../../../base/errors.js";
import { retry, systemTimers } from "../../../base/retry.js";
import { formatS3Url, isS3Url, parseS3Url } from "../../storage/location.js";
import * as s3 from "../../storage/s3-client.js";
import { joinedCrc32 } from "./joined-crc32.js";

/** A range of bytes that was read from a local file, with its checksum. */
export interface Reading {
  readonly start: number;
  end: number;
  crc32: number;
  /** The file's inode and change time, which any write or replacement alters. Empty if they changed during the read. */
  stamp: string;
}

/** A file as it was at submission. */
export interface PinnedFile {
  readonly path: string;
  readonly sizeBytes: number;
  /** The modification time in nanoseconds, or the ETag. */
  readonly version: string;
  /** The folders on its path that give it columns, as they are named: `region=north`. */
  readonly folders?: readonly string[];
  /** True if a Lockstep job wrote it, so that how it is written is known. */
  readonly isOutput?: boolean;
  /** If this list is present, each read of a local file is recorded in it. */
  readonly readings?: Reading[];
}

type PathEntry = { readonly kind: "file"; readonly file: PinnedFile } | { readonly kind: "folder" | "other" };

/** The paths in a folder. Each has its entry if listing the folder gave that without a further request. */
export type FolderEntries = Map<string, PathEntry | undefined>;

/** Random access to a pinned file. */
export interface ByteSource {
  /** Fills `target` from `position`, short only at the end of the file, and gives the number of bytes read. */
  read(target: Uint8Array, position: number): Promise<number>;
  /** Throws if the file has changed, in which case nothing that was read may be trusted. */
  close(): Promise<void>;
}

/** The operations that input needs, which the local disk and S3 each provide. */
interface FileSystem {
  /** What is at `path`, following links. */
  lookUp(path: string): Promise<PathEntry | undefined>;
  list(folder: string): Promise<FolderEntries>;
  /** The files below `folder` that a glob matches. */
  match(folder: string, pattern: string): Promise<FolderEntries>;
  open(file: PinnedFile): Promise<ByteSource>;
}

/** Throws "conflict" unless `current` is the file that was pinned. */
export function checkSame(pinned: PinnedFile, current: PathEntry | undefined): void {
  const file = current?.kind === "file" ? current.file : undefined;
  if (file?.sizeBytes === pinned.sizeBytes && file.version === pinned.version) return;
  throw fileChangedError(pinned, file !== undefined);
}

export function fileChangedError({ path }: PinnedFile, exists = true): LockstepError {
  const what = exists ? "has changed since the job was submitted" : "no longer exists";
  return new LockstepError("conflict", `${path} ${what}. Submit the job again once its input is final.`);
}

const isAbsent = (error: unknown): boolean =>
  ["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "");

const unreadable = (path: string, cause: unknown): Promise<never> =>
  Promise.reject(new LockstepError("invalid", `${path} cannot be read: ${messageOf(cause)}`, { cause }));

function localEntry(path: string, stats: BigIntStats): PathEntry {
  if (!stats.isFile()) return { kind: stats.isDirectory() ? "folder" : "other" };
  return { kind: "file", file: { path, sizeBytes: Number(stats.size), version: String(stats.mtimeNs) } };
}

const stampOf = ({ ino, ctimeNs }: BigIntStats): string => `${ino.toString(36)}.${ctimeNs.toString(36)}`;

/** The stamp that a reading of the file would get now. */
export const stampAt = (file: PinnedFile): Promise<string> =>
  stat(file.path, { bigint: true }).then(stampOf, (error: unknown) => {
    if (isAbsent(error)) throw fileChangedError(file, false);
    return unreadable(file.path, error);
  });

const entriesOf = (paths: string[]): FolderEntries => new Map(paths.map((path) => [path, undefined]));

const localFiles: FileSystem = {
  lookUp: (path) =>
    stat(path, { bigint: true }).then(
      (stats) => localEntry(path, stats),
      (error: unknown) => (isAbsent(error) ? undefined : unreadable(path, error)),
    ),

  async list(folder) {
    const names = await readdir(folder).catch((error: unknown) => unreadable(folder, error));
    return entriesOf(names.map((name) => join(folder, name)));
  },

  async match(cwd, pattern) {
    const { glob } = await import("tinyglobby");
    return entriesOf(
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
    const ownReadings: Reading[] = [];
    const byStart = new Map<number, Reading>();
    const byEnd = new Map<number, Reading>();

    /** Ranges that meet become one reading, also where several columns are read in turns. */
    function record(readings: Reading[], bytes: Uint8Array, start: number): void {
      let reading = byEnd.get(start);
      byEnd.delete(start);
      if (reading === undefined) {
        reading = { start, end: start, crc32: 0, stamp: stampOf(opened) };
        byStart.set(start, reading);
        ownReadings.push(reading);
        readings.push(reading);
      }
      reading.end += bytes.length;
      reading.crc32 = crc32(bytes, reading.crc32);
      const following = byStart.get(reading.end);
      if (following) {
        byStart.delete(reading.end);
        reading.crc32 = joinedCrc32(reading.crc32, following.crc32, following.end - following.start);
        reading.end = following.end;
      }
      byEnd.set(reading.end, reading);
    }

    return {
      async read(target, position) {
        const wanted = Math.max(0, Math.min(target.length, file.sizeBytes - position));
        for (let filled = 0; filled < wanted;) {
          const { bytesRead } = await handle.read(target, filled, wanted - filled, position + filled).catch(fail);
          if (bytesRead === 0) throw fileChangedError(file);
          filled += bytesRead;
        }
        if (file.readings && wanted > 0) record(file.readings, target.subarray(0, wanted), position);
        return wanted;
      },
      async close() {
        try {
          const stats = await handle.stat({ bigint: true });
          if (stampOf(stats) !== stampOf(opened)) for (const reading of ownReadings) reading.stamp = "";
          checkSame(file, localEntry(file.path, stats));
        } finally {
          await handle.close();
        }
      },
    };
  },
};

/** Each request to S3 costs tens of milliseconds, so sequential reads fetch ahead by a doubling amount, up to this. */
const maxReadAheadBytes = 8 * 2 ** 20;
/** A read from S3 retries by itself, because it happens inside the job's own code. */
const s3RetryMs = 60_000;

const refusalAsInvalid = <Value>(work: Promise<Value>): Promise<Value> =>
  work.catch((cause: unknown) => {
    throw cause instanceof s3.S3Refusal ? new LockstepError("invalid", cause.message, { cause }) : cause;
  });

const s3Entry = (object: s3.S3Object): PathEntry => ({
  kind: "file",
  file: { path: formatS3Url(object), sizeBytes: object.sizeBytes, version: object.etag },
});

async function lookUpS3(url: string): Promise<PathEntry | undefined> {
  const s3Path = parseS3Url(url);
  const object = s3Path.key === "" ? undefined : await s3.headObject(s3Path);
  if (object) return s3Entry(object);
  for await (const { objects, folders } of s3.listPages(s3Path)) {
    if (objects.length + folders.length > 0) return { kind: "folder" };
  }
  return undefined;
}

/** Lists one level of a folder or, with `isMatch`, the files at any depth whose relative paths match. */
async function listS3(url: string, isMatch?: (path: string) => boolean): Promise<FolderEntries> {
  const s3Path = parseS3Url(url);
  const listing: FolderEntries = new Map();
  for await (const { objects, folders } of s3.listPages(s3Path, { isDeep: isMatch !== undefined })) {
    for (const key of folders) listing.set(formatS3Url({ ...s3Path, key }), { kind: "folder" });
    for (const object of objects) {
      const path = object.key.slice(s3Path.key ? s3Path.key.length + 1 : 0);
      if (!s3.isFolderMark(object) && (isMatch?.(path) ?? true)) listing.set(formatS3Url(object), s3Entry(object));
    }
  }
  return listing;
}

/** Every read names the pinned ETag, so none can return bytes of another version. */
function openS3(file: PinnedFile): ByteSource {
  const object = { ...parseS3Url(file.path), sizeBytes: file.sizeBytes, etag: file.version };
  let buffered: { start: number; bytes: Buffer } = { start: 0, bytes: Buffer.alloc(0) };
  return {
    async read(target, start) {
      const end = Math.min(start + target.length, file.sizeBytes);
      if (end <= start) return 0;
      const bufferedEnd = buffered.start + buffered.bytes.length;
      if (start < buffered.start || end > bufferedEnd) {
        const aheadBytes = start >= buffered.start && start <= bufferedEnd ? 2 * buffered.bytes.length : 0;
        const until = Math.min(end + Math.min(aheadBytes, maxReadAheadBytes), file.sizeBytes);
        const fetch = (): Promise<Buffer | undefined> => refusalAsInvalid(s3.getRange(object, start, until));
        const bytes = await retry(systemTimers, fetch, { forMs: s3RetryMs });
        if (bytes?.length !== until - start) throw fileChangedError(file);
        buffered = { start, bytes };
      }
      return buffered.bytes.copy(target, 0, start - buffered.start, end - buffered.start);
    },
    close: () => Promise.resolve(),
  };
}

const s3Files: FileSystem = {
  lookUp: (url) => refusalAsInvalid(lookUpS3(url)),
  list: (url) => refusalAsInvalid(listS3(url)),
  async match(url, pattern) {
    const { default: picomatch } = await import("picomatch");
    return refusalAsInvalid(listS3(url, picomatch(pattern)));
  },
  open: (file) => Promise.resolve(openS3(file)),
};

const chunkBytes = 2 ** 20;

export const fileSystemOf = (path: string): FileSystem => (isS3Url(path) ? s3Files : localFiles);

export const lookUp = (path: string): Promise<PathEntry | undefined> => fileSystemOf(path).lookUp(path);

export const openSource = (file: PinnedFile): Promise<ByteSource> => fileSystemOf(file.path).open(file);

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

export async function* chunksIn(source: ByteSource, { sizeBytes }: PinnedFile, bytes: number): AsyncGenerator<Buffer> {
  for (let at = 0; at < sizeBytes; at += bytes) yield await readRange(source, at, Math.min(at + bytes, sizeBytes));
}

export async function* chunksOf(file: PinnedFile): AsyncGenerator<Buffer> {
  const source = await openSource(file);
  try {
    yield* chunksIn(source, file, chunkBytes);
  } finally {
    await source.close();
  }
}
