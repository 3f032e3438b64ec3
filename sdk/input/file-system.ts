import { LockstepError } from "../errors.js";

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
export type Listing = Map<string, Entry | undefined>;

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
  list(folder: string): Promise<Listing>;
  /** The files below `folder` that a glob matches. */
  match(folder: string, pattern: string): Promise<Listing>;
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
