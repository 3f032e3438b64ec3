import type { BigIntStats } from "node:fs";
import { open, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { LockstepError, messageOf } from "../errors.js";
import { whileUnavailable } from "../rpc/retry.js";
import * as s3 from "../s3/client.js";
import { formatS3Url, isS3Url, parseS3Url } from "../s3/url.js";

/** A run of bytes that was read from a local file. */
export interface Reading {
  readonly start: number;
  end: number;
  crc32: number;
  /** The file's inode and change time, which any write or replacement alters. Empty if they changed while it was open. */
  stamp: string;
}

/** A file as it was at submission. */
export interface PinnedFile {
  readonly path: string;
  readonly sizeBytes: number;
  /** The modification time in nanoseconds, or the ETag. */
  readonly version: string;
  /** Where each read of a local file is noted, if anywhere. */
  readonly readings?: Reading[];
}

export type Entry = { readonly kind: "file"; readonly file: PinnedFile } | { readonly kind: "folder" | "other" };

/** Paths, each with its entry where the listing has told that too. */
export type FolderEntries = Map<string, Entry | undefined>;

/** Random access to a pinned file. */
export interface ByteSource {
  /** Fills `target` from `position`, short only at the end of the file, and gives the number of bytes read. */
  read(target: Uint8Array, position: number): Promise<number>;
  /** Throws if the file has changed, in which case nothing that was read may be trusted. */
  close(): Promise<void>;
}

/** Where input lies: on this machine, or in S3. */
export interface FileSystem {
  /** What is at `path`, following links. */
  lookUp(path: string): Promise<Entry | undefined>;
  list(folder: string): Promise<FolderEntries>;
  /** The files below `folder` that a glob matches. */
  match(folder: string, pattern: string): Promise<FolderEntries>;
  open(file: PinnedFile): Promise<ByteSource>;
}

export function checkSame(pinned: PinnedFile, current: Entry | undefined): void {
  const file = current?.kind === "file" ? current.file : undefined;
  if (file?.sizeBytes === pinned.sizeBytes && file.version === pinned.version) return;
  throw changed(pinned, file !== undefined);
}

export function changed({ path }: PinnedFile, exists = true): LockstepError {
  const what = exists ? "has changed since the job was submitted" : "no longer exists";
  return new LockstepError("conflict", `${path} ${what}. Submit the job again once its input is final.`);
}

const isAbsent = (error: unknown): boolean =>
  ["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "");

const unreadable = (path: string, cause: unknown): Promise<never> =>
  Promise.reject(new LockstepError("invalid", `${path} cannot be read: ${messageOf(cause)}`, { cause }));

function localEntry(path: string, stats: BigIntStats): Entry {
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

const listingOf = (paths: string[]): FolderEntries => new Map(paths.map((path) => [path, undefined]));

export const localFiles: FileSystem = {
  lookUp: (path) =>
    stat(path, { bigint: true }).then(
      (stats) => localEntry(path, stats),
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
          checkSame(file, localEntry(file.path, stats));
        } finally {
          await handle.close();
        }
      },
    };
  },
};

/** Each request costs tens of milliseconds, so a reader that keeps going gets ever more at a time, up to this. */
const longestAheadBytes = 8 * 2 ** 20;
/** A read happens inside the job's own code, where nobody else can try it again. */
const patienceMs = 60_000;

const refusalsAreFinal = <Value>(work: Promise<Value>): Promise<Value> =>
  work.catch((cause: unknown) => {
    throw cause instanceof s3.S3Refusal ? new LockstepError("invalid", cause.message, { cause }) : cause;
  });

const s3Entry = (object: s3.S3Object): Entry => ({
  kind: "file",
  file: { path: formatS3Url(object), sizeBytes: object.sizeBytes, version: object.etag },
});

async function lookUpS3(url: string): Promise<Entry | undefined> {
  const place = parseS3Url(url);
  const object = place.key === "" ? undefined : await s3.headObject(place);
  if (object) return s3Entry(object);
  for await (const { objects, folders } of s3.listPages(place)) {
    if (objects.length + folders.length > 0) return { kind: "folder" };
  }
  return undefined;
}

/** With `isMatch`, the files at any depth whose paths from the folder pass it. */
async function listS3(url: string, isMatch?: (path: string) => boolean): Promise<FolderEntries> {
  const place = parseS3Url(url);
  const listing: FolderEntries = new Map();
  for await (const { objects, folders } of s3.listPages(place, { isDeep: isMatch !== undefined })) {
    for (const key of folders) listing.set(formatS3Url({ ...place, key }), { kind: "folder" });
    for (const object of objects) {
      const path = object.key.slice(place.key ? place.key.length + 1 : 0);
      if (!s3.isFolderMark(object) && (isMatch?.(path) ?? true)) listing.set(formatS3Url(object), s3Entry(object));
    }
  }
  return listing;
}

/** Every read names the pinned ETag, so none can return bytes of another version. */
function openS3(file: PinnedFile): ByteSource {
  const object = { ...parseS3Url(file.path), sizeBytes: file.sizeBytes, etag: file.version };
  let held: { start: number; bytes: Buffer } = { start: 0, bytes: Buffer.alloc(0) };
  return {
    async read(target, start) {
      const end = Math.min(start + target.length, file.sizeBytes);
      if (end <= start) return 0;
      const heldEnd = held.start + held.bytes.length;
      if (start < held.start || end > heldEnd) {
        const aheadBytes = start >= held.start && start <= heldEnd ? 2 * held.bytes.length : 0;
        const until = Math.min(end + Math.min(aheadBytes, longestAheadBytes), file.sizeBytes);
        const fetch = (): Promise<Buffer | undefined> => refusalsAreFinal(s3.getRange(object, start, until));
        const bytes = await whileUnavailable(fetch, { forMs: patienceMs });
        if (bytes?.length !== until - start) throw changed(file);
        held = { start, bytes };
      }
      return held.bytes.copy(target, 0, start - held.start, end - held.start);
    },
    close: () => Promise.resolve(),
  };
}

export const s3Files: FileSystem = {
  lookUp: (url) => refusalsAreFinal(lookUpS3(url)),
  list: (url) => refusalsAreFinal(listS3(url)),
  async match(url, pattern) {
    const { default: picomatch } = await import("picomatch");
    return refusalsAreFinal(listS3(url, picomatch(pattern)));
  },
  open: (file) => Promise.resolve(openS3(file)),
};

const chunkBytes = 2 ** 20;

export const fileSystemOf = (path: string): FileSystem => (isS3Url(path) ? s3Files : localFiles);

export const lookUp = (path: string): Promise<Entry | undefined> => fileSystemOf(path).lookUp(path);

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

export async function* chunksOf(file: PinnedFile): AsyncGenerator<Buffer> {
  const source = await openSource(file);
  try {
    for (let start = 0; start < file.sizeBytes; start += chunkBytes) {
      yield await readRange(source, start, Math.min(start + chunkBytes, file.sizeBytes));
    }
  } finally {
    await source.close();
  }
}
