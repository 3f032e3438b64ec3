import { LockstepError } from "../errors.js";
import type { Storage } from "./storage.js";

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
