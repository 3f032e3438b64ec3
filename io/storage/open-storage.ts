// Opens the storage at a location, and checks that a cluster can use it.
import { LockstepError } from "../../base/errors.js";
import { FolderStorage } from "./folder-storage.js";
import { isS3Url, parseS3Url } from "./location.js";
import { S3Refusal } from "./s3-client.js";
import { S3Storage } from "./s3-storage.js";
import type { Storage } from "./storage.js";

const marker = "lockstep-storage";

const open = (location: string, folderMarker?: string): Storage =>
  isS3Url(location) ? new S3Storage(parseS3Url(location)) : new FolderStorage(location, folderMarker);

/** Opens the cluster's storage. Nothing is touched until it is used. */
export const openStorage = (location: string): Storage => open(location, marker);

/** Opens a job's `--output`. */
export const openOutput = (location: string): Storage => open(location);

const misconfigured = (cause: Error): LockstepError =>
  new LockstepError("invalid", `--storage cannot be used. ${cause.message}`, { cause });

/** Makes a location ready for `openStorage`. It rejects as "unavailable" only where waiting may help. */
export async function prepareStorage(location: string): Promise<void> {
  const mark = (): Promise<boolean> => open(location).create(marker, "This holds the jobs of a Lockstep cluster.\n");
  const createsTwice = await mark()
    .then((isNew) => isNew && mark())
    .catch((error: Error) => {
      throw error instanceof S3Refusal || !isS3Url(location) ? misconfigured(error) : error;
    });
  if (createsTwice) throw misconfigured(new Error("Its server ignores If-None-Match, so a job could end twice."));
}

/** Refuses wrong settings and keys. It is for a service that may start before the storage has been prepared. */
export async function checkStorageAccess(location: string): Promise<void> {
  if (!isS3Url(location)) return;
  await open(location)
    .read(marker)
    .catch((error: LockstepError) => {
      if (error instanceof S3Refusal ? error.status !== 404 : error.code === "invalid") throw misconfigured(error);
    });
}
