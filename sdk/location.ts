import { isAbsolute, join, resolve } from "node:path";
import { LockstepError } from "./errors.js";
import { formatS3Url, isS3Url, joinS3Path, parseS3Url } from "./s3/url.js";

/** Makes a location of what a user has typed. A relative path starts from the current folder. */
export function toLocation(text: string): string {
  if (text === "") throw new LockstepError("invalid", "A path is empty.");
  if (isS3Url(text)) return formatS3Url(parseS3Url(text));
  if (!/^[a-z][a-z0-9+.-]+:\/\//i.test(text)) return resolve(text);
  throw new LockstepError("invalid", `${text} is neither a path nor an s3:// URL.`);
}

export function checkLocation(text: string): void {
  if (isS3Url(text)) parseS3Url(text);
  else if (!isAbsolute(text) || text.includes("\0")) {
    throw new LockstepError("invalid", `${JSON.stringify(text)} is not an absolute path or an s3:// URL.`);
  }
}

/** Joins a folder's location and a relative path. */
export const locate = (folder: string, path: string): string =>
  isS3Url(folder) ? formatS3Url(joinS3Path(parseS3Url(folder), path)) : join(folder, path);
