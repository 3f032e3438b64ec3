// The only module that calls the AWS SDK. It configures the SDK from the environment, and sorts its errors into those
// that may pass and those that will not.
import type { S3ClientConfig } from "@aws-sdk/client-s3";
import { LockstepError } from "../errors.js";
import { readSecret } from "../secret.js";

const keyIdVariable = "LOCKSTEP_S3_ACCESS_KEY_ID";
const secretKeyVariable = "LOCKSTEP_S3_SECRET_ACCESS_KEY";

/** The variables that a process needs to reach S3: Lockstep's own, and those that the AWS SDK reads. */
export const s3Variables = (): NodeJS.ProcessEnv =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => /^(LOCKSTEP_S3_|AWS_)/.test(name)));

export const credentialsAdvice = `Check ${keyIdVariable} and ${secretKeyVariable}, and what they are allowed.`;

export const regionAdvice = (bucketRegion: string | undefined): string =>
  bucketRegion
    ? `The bucket is in ${bucketRegion}. Set LOCKSTEP_S3_REGION=${bucketRegion}.`
    : "If the bucket is in another region, set LOCKSTEP_S3_REGION to the bucket's region.";

/** True if the AWS SDK has a server or a profile to ask for credentials. By default it asks EC2's metadata service. */
export function canFetchCredentials({ env } = process): boolean {
  const asksMetadataService = !env.AWS_EC2_METADATA_DISABLED || env.AWS_EC2_METADATA_DISABLED === "false";
  return (
    asksMetadataService ||
    Object.keys(env).some((name) => /^AWS_(CONTAINER_CREDENTIALS_|WEB_IDENTITY_|PROFILE$)/.test(name))
  );
}

/** What is left out here, the AWS SDK finds in its usual places. */
export function s3Settings({ env } = process): S3ClientConfig {
  const endpoint = env.LOCKSTEP_S3_ENDPOINT || env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined;
  if (endpoint && !/^https?:$/.test(URL.parse(endpoint)?.protocol ?? "")) {
    throw new LockstepError("invalid", "LOCKSTEP_S3_ENDPOINT must begin with http:// or https://.");
  }
  const accessKeyId = readSecret(keyIdVariable);
  const secretAccessKey = readSecret(secretKeyVariable);
  if (!accessKeyId !== !secretAccessKey)
    throw new LockstepError("invalid", `${keyIdVariable} and ${secretKeyVariable} go together.`);
  return {
    endpoint,
    // Few servers but Amazon's have a DNS name for each bucket.
    forcePathStyle: endpoint !== undefined,
    region: env.LOCKSTEP_S3_REGION || env.AWS_REGION || env.AWS_DEFAULT_REGION || "us-east-1",
    followRegionRedirects: true,
    credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey } : undefined,
  };
}
