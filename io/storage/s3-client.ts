// The only module that calls the AWS SDK. It configures the SDK from the environment, and sorts its errors into those
// that may pass and those that will not.
import type * as Sdk from "@aws-sdk/client-s3";
import { Readable } from "node:stream";
import { systemClock } from "../../base/clock.js";
import { LockstepError, messageOf } from "../../base/errors.js";
import { formatDuration } from "../../base/quantities.js";
import { readSecret } from "../../base/secret.js";
import { formatS3Url, type S3Path } from "./location.js";
import type { Content } from "./storage.js";

const keyIdVariable = "LOCKSTEP_S3_ACCESS_KEY_ID";
const secretKeyVariable = "LOCKSTEP_S3_SECRET_ACCESS_KEY";

/** The variables that a process needs to reach S3: Lockstep's own, and those that the AWS SDK reads. */
export const s3Variables = (): NodeJS.ProcessEnv =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => /^(LOCKSTEP_S3_|AWS_)/.test(name)));

const credentialsAdvice = `Check ${keyIdVariable} and ${secretKeyVariable}, and what they are allowed.`;

/** True if the AWS SDK has a server or a profile to ask for credentials. By default it asks EC2's metadata service. */
function canFetchCredentials({ env } = process): boolean {
  if (!env.AWS_EC2_METADATA_DISABLED || env.AWS_EC2_METADATA_DISABLED === "false") return true;
  return Object.keys(env).some((name) => /^AWS_(CONTAINER_CREDENTIALS_|WEB_IDENTITY_|PROFILE$)/.test(name));
}

/** What is left out here, the AWS SDK finds in its usual places. */
export function s3Settings({ env } = process): Sdk.S3ClientConfig {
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

/** With S3's limit of 10,000 parts, an object may have 156 GiB. */
const partBytes = 16 * 2 ** 20;
/** The SDK's own default is to wait for ever. */
const timeouts = { connectionTimeout: 3_000, socketTimeout: 15_000 };
/** The SDK waits for ever for a program that is to supply credentials. */
const credentialsTimeoutMs = 30_000;
/** Amazon's answers to a request that is signed for another region than the bucket's. */
const wrongRegionErrors = ["IllegalLocationConstraintException", "AuthorizationHeaderMalformed", "PermanentRedirect"];

export interface S3Object extends S3Path {
  readonly sizeBytes: number;
  readonly etag: string;
}

/** S3 has answered, and will answer the same until someone changes a setting, a policy or the object. */
export class S3Refusal extends LockstepError {
  constructor(
    readonly status: number,
    message: string,
    options?: ErrorOptions,
  ) {
    super("unavailable", message, options);
  }
}

let sharedClient: Promise<Sdk.S3> | undefined;
let hasHadCredentials = false;

/** The SDK takes a third of a second to load, so only those who use S3 wait for it. */
async function openClient(): Promise<Sdk.S3> {
  // Its version is pinned, so its warning that later ones will need a later Node is no concern of the user's.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const { S3 } = await import("@aws-sdk/client-s3");
  const s3 = new S3({
    ...s3Settings(),
    requestHandler: timeouts,
    // Many servers refuse the newer checksums. Requests are signed with their SHA-256 anyway.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
  });
  // MinIO drops the connection after it refuses a conditional write, which would fail the next request on it.
  s3.middlewareStack.add(
    (next) => (args) => {
      const { headers } = args.request as { headers: Record<string, string> };
      if ("if-none-match" in headers) headers.connection = "close";
      return next(args);
    },
    { step: "build" },
  );
  return s3;
}

function adviceFor(status: number, { name, $response }: Partial<Sdk.S3ServiceException>): string {
  if (status === 401 || status === 403) return credentialsAdvice;
  // A region that must be opted into does not redirect. It answers 400, which for a HEAD comes without a name.
  const isWrongRegion = wrongRegionErrors.includes(name ?? "") || (name === "Unknown" && [301, 400].includes(status));
  if (!isWrongRegion) return "";
  const region = $response?.headers["x-amz-bucket-region"];
  if (region) return `The bucket is in ${region}. Set LOCKSTEP_S3_REGION=${region}.`;
  return "If the bucket is in another region, set LOCKSTEP_S3_REGION to the bucket's region.";
}

const reasonOf = (error: unknown): string | undefined =>
  messageOf(error).replace(/\.$/, "") || (error as NodeJS.ErrnoException).code;

function toLockstepError(path: S3Path, error: unknown): LockstepError {
  if (error instanceof LockstepError) return error;
  const answer = error as Partial<Sdk.S3ServiceException>;
  const { name, $metadata } = answer;
  const status = $metadata?.httpStatusCode ?? 0;
  const reason = reasonOf(error);
  const isTransient = status < 300 || status >= 500 || [408, 409, 429].includes(status) || name === "RequestTimeout";
  const url = formatS3Url(path);
  if (isTransient) return new LockstepError("unavailable", `S3 is away for ${url} (${reason}).`, { cause: error });
  // The answer to a HEAD has no body, and so no name or message.
  const cause = name === "Unknown" ? `status ${status}` : reason;
  return new S3Refusal(status, `S3 refuses ${url} (${cause}). ${adviceFor(status, answer)}`.trim(), { cause: error });
}

/**
 * The SDK keeps credentials until they expire. Its error is the same whether their source is unreachable or does not
 * exist, so a failure is final only where there is no source to ask.
 */
async function ensureCredentials(s3: Sdk.S3, path: S3Path): Promise<void> {
  try {
    const hasAnswered = await systemClock.waitAtMost(credentialsTimeoutMs, s3.config.credentials());
    if (!hasAnswered) throw new Error(`no answer in ${formatDuration(credentialsTimeoutMs)}`);
    hasHadCredentials = true;
  } catch (cause) {
    const message = `Cannot get credentials for ${formatS3Url(path)} (${reasonOf(cause)}). ${credentialsAdvice}`;
    const isTransient = hasHadCredentials || canFetchCredentials();
    throw isTransient ? new LockstepError("unavailable", message, { cause }) : new S3Refusal(401, message, { cause });
  }
}

async function call<Value>(
  path: S3Path,
  request: (s3: Sdk.S3, target: { Bucket: string; Key: string }) => Promise<Value>,
): Promise<Value> {
  // A key file that could not be read is read again by the next call.
  sharedClient ??= openClient().catch((error: unknown) => {
    sharedClient = undefined;
    throw error;
  });
  const s3 = await sharedClient;
  await ensureCredentials(s3, path);
  return request(s3, { Bucket: path.bucket, Key: path.key }).catch((error: unknown) => {
    throw toLockstepError(path, error);
  });
}

const hasStatus = (error: unknown, ...statuses: number[]): error is S3Refusal =>
  error instanceof S3Refusal && statuses.includes(error.status);

/** Turns the error for a missing object into undefined. A missing bucket stays an error. */
function ignoreNotFound(error: unknown): undefined {
  if (hasStatus(error, 404) && (error.cause as Error).name !== "NoSuchBucket") return;
  throw error;
}

/**
 * True if a listing shows that the object does not exist. One entry is enough, since a key sorts before all that begin
 * with it. A policy may allow the listing of a folder only with its final slash, so both prefixes are tried.
 */
async function isListedAsAbsent(path: S3Path): Promise<boolean> {
  for (const Prefix of [path.key, `${path.key}/`]) {
    try {
      const { Contents } = await call(path, (s3, { Bucket }) => s3.listObjectsV2({ Bucket, Prefix, MaxKeys: 1 }));
      return Contents?.[0]?.Key !== path.key;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
    }
  }
  return false;
}

/**
 * Undefined if there is no object at `path`. Under a policy that allows only a prefix, S3 answers 403 for a missing
 * object as for a forbidden one, and a listing tells them apart.
 */
async function unlessAbsent<Value>(path: S3Path, read: () => Promise<Value>): Promise<Value | undefined> {
  try {
    return await read();
  } catch (error) {
    if (!hasStatus(error, 403)) return ignoreNotFound(error);
    // The object may have been created since the first answer.
    return (await isListedAsAbsent(path)) ? undefined : read().catch(ignoreNotFound);
  }
}

export async function headObject(path: S3Path): Promise<S3Object | undefined> {
  const head = await unlessAbsent(path, () => call(path, (s3, target) => s3.headObject(target)));
  return head && { ...path, sizeBytes: head.ContentLength ?? 0, etag: head.ETag ?? "" };
}

async function bodyOf({ Body }: Sdk.GetObjectCommandOutput): Promise<Buffer> {
  const bytes = await Body!.transformToByteArray();
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export const getObject = (path: S3Path): Promise<Buffer | undefined> =>
  unlessAbsent(path, () => call(path, (s3, target) => s3.getObject(target).then(bodyOf)));

/** The bytes from `start` up to `end`, or undefined if the object has changed or gone. */
export const getRange = (object: S3Object, start: number, end: number): Promise<Buffer | undefined> =>
  unlessAbsent(object, () =>
    call(object, (s3, target) =>
      s3.getObject({ ...target, Range: `bytes=${start}-${end - 1}`, IfMatch: object.etag }).then(bodyOf),
    ),
  ).catch((error: unknown) => (hasStatus(error, 412, 416) ? undefined : ignoreNotFound(error)));

/** A large object goes in parts, and appears whole or not at all. With `ifAbsent`, a key that exists gives false. */
export async function putObject(path: S3Path, content: Content, { ifAbsent = false } = {}): Promise<boolean> {
  const { Upload } = await import("@aws-sdk/lib-storage");
  let contentFailure: Error | undefined;
  const Body =
    typeof content === "string" || content instanceof Uint8Array
      ? content
      : Readable.from(content, { objectMode: false }).on("error", (error) => {
          contentFailure ??= error;
        });
  try {
    await call(path, (client, target) => {
      const params = { ...target, Body, IfNoneMatch: ifAbsent ? "*" : undefined };
      return new Upload({ client, params, partSize: partBytes, queueSize: 2 }).done();
    });
    return true;
  } catch (error) {
    if (hasStatus(error, 412)) return false;
    // A stream that the upload has given up ends with an AbortError.
    throw contentFailure && contentFailure.name !== "AbortError" ? contentFailure : error;
  }
}

/** Copies an object of at most 5 GiB. It returns false if there is no `from`. */
export async function copyObject(from: S3Path, to: S3Path): Promise<boolean> {
  const CopySource = [from.bucket, ...from.key.split("/")].map(encodeURIComponent).join("/");
  const copied = await unlessAbsent(from, () => call(to, (s3, target) => s3.copyObject({ ...target, CopySource })));
  return copied !== undefined;
}

export const deleteObject = (path: S3Path): Promise<unknown> =>
  call(path, (s3, target) => s3.deleteObject(target)).catch(ignoreNotFound);

interface Page {
  readonly objects: S3Object[];
  /** The keys of folders, without their last slash. There are none in a deep listing. */
  readonly folders: string[];
}

/** Lists what lies one level below a folder, or with `isDeep` all that lies below it. */
export async function* listPages(folder: S3Path, { isDeep = false } = {}): AsyncGenerator<Page> {
  const { bucket, key } = folder;
  const request = { Bucket: bucket, Prefix: key && `${key}/`, Delimiter: isDeep ? undefined : "/" };
  let ContinuationToken: string | undefined;
  do {
    const page = await call(folder, (s3) => s3.listObjectsV2({ ...request, ContinuationToken }));
    const { Contents = [], CommonPrefixes = [] } = page;
    yield {
      objects: Contents.map(({ Key, Size, ETag }) => ({ bucket, key: Key!, sizeBytes: Size!, etag: ETag! })),
      folders: CommonPrefixes.map(({ Prefix }) => Prefix!.slice(0, -1)),
    };
    if (page.IsTruncated && (!page.NextContinuationToken || page.NextContinuationToken === ContinuationToken)) {
      throw new S3Refusal(
        200,
        `S3 has cut short the listing of ${formatS3Url(folder)}, and the listing does not go on.`,
      );
    }
    ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined;
  } while (ContinuationToken);
}

/** Consoles show an empty folder by an object whose key ends in a slash. */
export const isFolderMark = ({ key }: S3Object): boolean => key.endsWith("/");
