import { join } from "node:path";
import { FolderStorage } from "./folder-storage.js";
import type { Storage } from "./storage.js";

const marker = "lockstep-storage";

/** The cluster's storage. Nothing is touched until it is used. */
export const openStorage = (location: string): Storage => new FolderStorage(location, marker);

/** Makes a location ready for `openStorage`. */
export async function prepareStorage(location: string): Promise<Storage> {
  await new FolderStorage(location).create(marker, "This folder holds the jobs of a Lockstep cluster.\n");
  return openStorage(location);
}

/** Where a key of the cluster's storage lies, as an input or an output is named. */
export const locate = (location: string, key: string): string => join(location, key);

/** A job's `--output`. */
export const openOutput = (location: string): Storage => new FolderStorage(location);
