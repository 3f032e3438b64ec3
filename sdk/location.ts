// A location is an absolute path, or s3://BUCKET/PATH.
import { isAbsolute, join, resolve } from "node:path";
import { LockstepError } from "./errors.js";
import { below, formatS3Url, isS3Url, parseS3Url } from "./s3/url.js";

/** From what a user has typed. A relative path starts from the current folder. */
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

/** Where a relative path lies inside a folder. */
export const locate = (folder: string, path: string): string =>
  isS3Url(folder) ? formatS3Url(below(parseS3Url(folder), path)) : join(folder, path);
