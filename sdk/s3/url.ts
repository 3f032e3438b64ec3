import { LockstepError } from "../errors.js";
import { hideUrlPasswords } from "../url-passwords.js";

/** An object, or with its children a folder. The key has no slash at either end, and is empty for a whole bucket. */
export interface S3Place {
  readonly bucket: string;
  readonly key: string;
}

/** Hadoop and Spark users write s3a://. */
export const isS3Url = (location: string): boolean => /^s3a?:\/\//i.test(location);

/** The key is taken as it is written: nothing in it is decoded. */
export function parseS3Url(url: string): S3Place {
  const [, bucket, key = ""] = /^s3a?:\/\/([a-z0-9][\w.-]{1,254})(?:\/(.*))?$/is.exec(url) ?? [];
  const steps = key.replace(/\/$/, "").split("/");
  const isClean = key === "" || steps.every((step) => !/^\.{0,2}$|\p{Cc}/u.test(step));
  if (bucket && isClean) return { bucket, key: steps.join("/") };
  throw new LockstepError("invalid", `${JSON.stringify(hideUrlPasswords(url))} is not of the form s3://BUCKET/PATH.`);
}

export const formatS3Url = ({ bucket, key }: S3Place): string => `s3://${bucket}${key && `/${key}`}`;

export const below = ({ bucket, key }: S3Place, path: string): S3Place => ({
  bucket,
  key: [key, ...path.split("/")].filter(Boolean).join("/"),
});
