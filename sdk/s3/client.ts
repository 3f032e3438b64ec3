// The only module that calls the AWS SDK.
import type * as Sdk from "@aws-sdk/client-s3";
import { Readable } from "node:stream";
import { LockstepError, messageOf } from "../errors.js";
import type { Content } from "../storage/storage.js";
import { credentialsAdvice, s3Settings } from "./settings.js";
import { formatS3Url, type S3Place } from "./url.js";

/** With S3's limit of 10,000 parts, an object may have 156 GiB. */
const partBytes = 16 * 2 ** 20;
/** The SDK's own default is to wait for ever. */
const timeouts = { connectionTimeout: 3_000, socketTimeout: 15_000 };

export interface S3Object extends S3Place {
  readonly sizeBytes: number;
  readonly etag: string;
}

/** S3 has answered, and will answer the same until someone changes a setting, a policy or the object. */
export class S3Refusal extends LockstepError {
  constructor(
    readonly status: number,
    message: string,
    options: ErrorOptions,
  ) {
    super("unavailable", message, options);
  }
}

let opened: Promise<Sdk.S3> | undefined;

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
  // MinIO drops the connection after it refuses a conditional write, which would fail the next request that is sent on it.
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

function explain(place: S3Place, error: unknown): LockstepError {
  if (error instanceof LockstepError) return error;
  const { name, $metadata } = error as Partial<Sdk.S3ServiceException>;
  const status = name === "CredentialsProviderError" ? 401 : ($metadata?.httpStatusCode ?? 0);
  const said = messageOf(error).replace(/\.$/, "") || (error as NodeJS.ErrnoException).code;
  const isPassing = status < 300 || status >= 500 || [408, 409, 429].includes(status) || name === "RequestTimeout";
  const url = formatS3Url(place);
  if (isPassing) return new LockstepError("unavailable", `S3 is away for ${url} (${said}).`, { cause: error });
  // The answer to a HEAD has no body, and so no words.
  const cause = said?.startsWith("Unknown") ? `status ${status}` : said;
  const advice = status === 401 || status === 403 ? ` ${credentialsAdvice}` : "";
  return new S3Refusal(status, `S3 refuses ${url} (${cause}).${advice}`, { cause: error });
}

async function call<Value>(
  place: S3Place,
  request: (s3: Sdk.S3, named: { Bucket: string; Key: string }) => Promise<Value>,
): Promise<Value> {
  const s3 = await (opened ??= openClient());
  return request(s3, { Bucket: place.bucket, Key: place.key }).catch((error: unknown) => {
    throw explain(place, error);
  });
}

/** A bucket that is missing is not an empty one. */
function absent(error: unknown): undefined {
  if (error instanceof S3Refusal && error.status === 404 && (error.cause as Error).name !== "NoSuchBucket") return;
  throw error;
}

export const headObject = (place: S3Place): Promise<S3Object | undefined> =>
  call(place, async (s3, named) => {
    const { ContentLength: sizeBytes = 0, ETag: etag = "" } = await s3.headObject(named);
    return { ...place, sizeBytes, etag };
  }).catch(absent);

async function bodyOf({ Body }: Sdk.GetObjectCommandOutput): Promise<Buffer> {
  const bytes = await Body!.transformToByteArray();
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export const getObject = (place: S3Place): Promise<Buffer | undefined> =>
  call(place, (s3, named) => s3.getObject(named).then(bodyOf)).catch(absent);

/** The bytes from `start` up to `end`, or undefined if the object has changed or gone. */
export const getRange = (object: S3Object, start: number, end: number): Promise<Buffer | undefined> =>
  call(object, (s3, named) =>
    s3.getObject({ ...named, Range: `bytes=${start}-${end - 1}`, IfMatch: object.etag }).then(bodyOf),
  ).catch((error: unknown) =>
    error instanceof S3Refusal && [412, 416].includes(error.status) ? undefined : absent(error),
  );

/** A large object goes in parts, and appears whole or not at all. With `ifAbsent`, it returns false if the key exists. */
export async function putObject(place: S3Place, content: Content, { ifAbsent = false } = {}): Promise<boolean> {
  const { Upload } = await import("@aws-sdk/lib-storage");
  let contentFailure: Error | undefined;
  const Body =
    typeof content === "string" || content instanceof Uint8Array
      ? content
      : Readable.from(content, { objectMode: false }).on("error", (error) => (contentFailure ??= error));
  try {
    await call(place, (client, named) => {
      const params = { ...named, Body, IfNoneMatch: ifAbsent ? "*" : undefined };
      return new Upload({ client, params, partSize: partBytes, queueSize: 2 }).done();
    });
    return true;
  } catch (error) {
    if (error instanceof S3Refusal && error.status === 412) return false;
    // A stream that the upload has given up ends with an AbortError.
    throw contentFailure && contentFailure.name !== "AbortError" ? contentFailure : error;
  }
}

/** For an object of at most 5 GiB. It returns false if there is no `from`. */
export const copyObject = (from: S3Place, to: S3Place): Promise<boolean> =>
  call(to, async (s3, named) => {
    const CopySource = [from.bucket, ...from.key.split("/")].map(encodeURIComponent).join("/");
    await s3.copyObject({ ...named, CopySource });
    return true;
  }).catch((error: unknown) => absent(error) ?? false);

export const deleteObject = (place: S3Place): Promise<unknown> =>
  call(place, (s3, named) => s3.deleteObject(named)).catch(absent);

export interface Page {
  readonly objects: S3Object[];
  /** Keys, without their last slash. There are none in a deep listing. */
  readonly folders: string[];
}

/** What lies one level below a folder, or with `isDeep` all that lies below it. */
export async function* listPages(folder: S3Place, { isDeep = false } = {}): AsyncGenerator<Page> {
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
    ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined;
  } while (ContinuationToken);
}

/** Consoles show an empty folder by an object whose key ends in a slash. */
export const isFolderMark = ({ key }: S3Object): boolean => key.endsWith("/");
