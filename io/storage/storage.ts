// The one interface to durable storage, for a cluster's records and for a job's output. A folder and S3 implement it.
import { LockstepError } from "../../base/errors.js";

export type Content = Uint8Array | string | AsyncIterable<Uint8Array | string>;

/**
 * Durable bytes under keys such as "jobs/a/final". Every method is safe to repeat, and rejects as "unavailable" while
 * the storage is full or unreachable.
 */
export interface Storage {
  /** Undefined if there is no such key. */
  read(key: string): Promise<Buffer | undefined>;
  has(key: string): Promise<boolean>;
  /** The size in bytes, or undefined if there is no such key. */
  size(key: string): Promise<number | undefined>;
  /** The bytes from `offset` up to `end`. Rejects as "not-found" if there is no such key. */
  stream(key: string, offset?: number, end?: number): AsyncIterable<Buffer>;
  /** Readers see the old content or the new, never a part of it. */
  write(key: string, content: Content): Promise<void>;
  /** Writes as `write` does, but changes nothing and returns false if the key exists. */
  create(key: string, content: Content): Promise<boolean>;
  /** Moves a key and all that lies below it. Returns false if there is no `from`. */
  move(from: string, to: string): Promise<boolean>;
  /** Does nothing if `to` exists. Returns false if there is no `from`. */
  copy(from: string, to: string): Promise<boolean>;
  /** The names one level below a prefix, sorted. */
  list(prefix: string): Promise<string[]>;
  /** Removes a key and all that lies below it. */
  remove(prefix: string): Promise<void>;
  /**
   * Removes what killed processes have left of their writes one level below a prefix. A write there that is still under
   * way rejects as "unavailable". Only a folder has such files.
   */
  removeUnfinished?(prefix: string): Promise<void>;
}

/** A reference to bytes in storage, with the size and hash that show whether they are intact. */
export interface StoredBytes {
  readonly key: string;
  readonly sizeBytes: number;
  readonly sha256: string;
}

/** Hashes off the calling thread, which may have heartbeats to send. */
export async function sha256(bytes: Uint8Array): Promise<string> {
  return Buffer.from(await crypto.subtle.digest("SHA-256", bytes as Uint8Array<ArrayBuffer>)).toString("hex");
}

export async function storeBytes(storage: Storage, key: string, bytes: Uint8Array): Promise<StoredBytes> {
  const [hash] = await Promise.all([sha256(bytes), storage.write(key, bytes)]);
  return { key, sizeBytes: bytes.length, sha256: hash };
}

/** Rejects as "damaged" unless the bytes are those that were stored. */
export async function readStored(storage: Storage, stored: Pick<StoredBytes, "key" | "sha256">): Promise<Buffer> {
  const bytes = await storage.read(stored.key);
  if (bytes === undefined) throw new LockstepError("damaged", `${stored.key} is missing from storage.`);
  if ((await sha256(bytes)) !== stored.sha256)
    throw new LockstepError("damaged", `${stored.key} in storage is damaged.`);
  return bytes;
}
