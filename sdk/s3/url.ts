// A location is where files lie: an absolute path, or s3://BUCKET/PATH.
import { LockstepError } from "../errors.js";
import { hideUrlPasswords } from "../url-passwords.js";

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
