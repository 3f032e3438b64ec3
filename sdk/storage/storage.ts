// The one interface to durable storage, for a cluster's records and for a job's output. A folder and S3 implement it.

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
  /** Rejects as "not-found" if there is no such key. */
  stream(key: string, offset?: number): AsyncIterable<Buffer>;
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
