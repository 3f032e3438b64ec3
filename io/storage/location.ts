// A location is where files lie: an absolute path, or s3://BUCKET/PATH.
import { isAbsolute, join, resolve } from "node:path";
import { LockstepError } from "../../base/errors.js";
import { hideUrlPasswords } from "../../base/wording.js";

/** Names an object or a folder. The key has no slash at either end, and is empty for a whole bucket. */
export interface S3Path {
  readonly bucket: string;
  readonly key: string;
}

/** Also accepts s3a://, which Hadoop and Spark users write. */
export const isS3Url = (location: string): boolean => /^s3a?:\/\//i.test(location);

/** The key is taken as it is written: nothing in it is decoded. */
export function parseS3Url(url: string): S3Path {
  const [, bucket, key = ""] = /^s3a?:\/\/([a-z0-9][\w.-]{1,254})(?:\/(.*))?$/is.exec(url) ?? [];
  const steps = key.replace(/\/$/, "").split("/");
  const isClean = key === "" || steps.every((step) => !/^\.{0,2}$|\p{Cc}/u.test(step));
  if (bucket && isClean) return { bucket, key: steps.join("/") };
  throw new LockstepError("invalid", `${JSON.stringify(hideUrlPasswords(url))} is not of the form s3://BUCKET/PATH.`);
}

export const formatS3Url = ({ bucket, key }: S3Path): string => `s3://${bucket}${key && `/${key}`}`;

export const joinS3Path = ({ bucket, key }: S3Path, path: string): S3Path => ({
  bucket,
  key: [key, ...path.split("/")].filter(Boolean).join("/"),
});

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
export const joinLocation = (folder: string, path: string): string =>
  isS3Url(folder) ? formatS3Url(joinS3Path(parseS3Url(folder), path)) : join(folder, path);
