// The files of a job's output: their names, and the listing of them that `_SUCCESS` holds.
import { createHash } from "node:crypto";
import { LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import type { Storage } from "../storage/storage.js";

export const outputFormats = ["jsonl", "csv", "parquet"] as const;
export type OutputFormat = (typeof outputFormats)[number];

export const successFile = "_SUCCESS";
const successFormat = 1;

/** Names the file for a partition's records, or for the master's if there is no partition. */
export function recordsFile(partition: number | undefined, format: OutputFormat | "tsv"): string {
  return `${partition === undefined ? "master" : `part-${String(partition).padStart(5, "0")}`}.${format}`;
}

/** True for a name that `recordsFile` gives. A graph job saves its vertices' values as "tsv". */
export const isRecordsFile = (name: string): boolean => /^(master|part-\d{5})\.(jsonl|csv|parquet|tsv)$/.test(name);

/** The column of a record that is not an object, and the only one of a table whose records have no keys. */
export const valueColumn = "value";

/** The prefix of the hidden folders that Lockstep makes among a user's files. No job gets them as input. */
export const hiddenPrefix = ".lockstep-";

/** The folder inside the output in which a job's files wait until it has succeeded. */
export const stagingFolder = (jobId: string): string => hiddenPrefix + jobId;

/** Each attempt stages its files apart, so that a stale container cannot mix its own in. */
export const stagedFolder = (jobId: string, attempt: string): string => `${stagingFolder(jobId)}/${attempt}`;

/** True for a relative path that stays inside whichever folder it is joined to. */
export const isInsideFolder = (name: string): boolean =>
  name.split("/").every((step) => step !== "" && step !== "." && step !== "..") && !/[\\\p{Cc}]/u.test(name);

/** Refuses a name for `ctx.save` that would leave the output folder or take one of Lockstep's own names. */
export function checkSaveName(name: unknown): asserts name is string {
  const refuse = (why: string): never => {
    throw new LockstepError("invalid", `ctx.save cannot use the name ${JSON.stringify(name)}: ${why}.`);
  };
  if (typeof name !== "string") return refuse("it is not a string");
  if (Buffer.byteLength(name) >= limits.nameLength) refuse(`it is ${limits.nameLength} bytes or longer`);
  if (!isInsideFolder(name)) refuse('it must be a path inside the output folder, such as "models/best.json"');
  if (name.split("/")[0] === successFile || name.startsWith(hiddenPrefix)) refuse("Lockstep uses that name");
}

export interface ListedFile {
  readonly name: string;
  readonly sizeBytes: number;
  readonly sha256: string;
}

export interface Listing {
  readonly files: readonly ListedFile[];
  /** True if the files come from a job that did not succeed. A copy of them then gets no `_SUCCESS`. */
  readonly isPartial?: true;
}

export const formatListing = (listing: Listing): string =>
  `${JSON.stringify({ formatVersion: successFormat, ...listing }, null, 2)}\n`;

export function parseListing(bytes: Buffer): Listing {
  let listing: (Listing & { formatVersion: number }) | undefined;
  try {
    listing = JSON.parse(bytes.toString()) as typeof listing;
  } catch {
    // What is not JSON is refused below, as having no list of files.
  }
  if (listing && listing.formatVersion > successFormat) {
    throw new LockstepError(
      "conflict",
      `The output's ${successFile} has format ${listing.formatVersion}, and this Lockstep reads up to ${successFormat}. Upgrade it.`,
    );
  }
  if (!listing?.files) throw new LockstepError("damaged", `The output's ${successFile} is not a list of files.`);
  const outside = listing.files.find(({ name }) => !isInsideFolder(name));
  if (outside) throw new LockstepError("damaged", `${successFile} names ${outside.name}, outside its folder.`);
  return listing;
}

export const totalsOf = ({ files }: Listing): { files: number; sizeBytes: number } => ({
  files: files.length,
  sizeBytes: files.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0),
});

/** Two listings have the same digest if their files have the same names and contents. */
export function digestOf({ files }: Listing): string {
  const entries = files.map(({ name, sizeBytes, sha256 }) => [name, sizeBytes, sha256]);
  return createHash("sha256").update(JSON.stringify(entries)).digest("hex");
}

/** Writes the file `name` below `folder`, and returns its entry for a listing. */
export async function writeListed(
  storage: Storage,
  folder: string,
  name: string,
  chunks: AsyncIterable<Buffer>,
): Promise<ListedFile> {
  const hash = createHash("sha256");
  let sizeBytes = 0;
  async function* measured(): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      hash.update(chunk);
      sizeBytes += chunk.length;
      yield chunk;
    }
  }
  await storage.write(`${folder}/${name}`, measured());
  return { name, sizeBytes, sha256: hash.digest("hex") };
}

/**
 * Maps over files several at a time, since each request to S3 is slow. After a failure it starts no more, waits for
 * those under way, and rejects with the error of the earliest file.
 */
export async function mapFiles<File, Value>(
  files: readonly File[],
  act: (file: File) => Promise<Value>,
): Promise<Value[]> {
  const { default: pLimit } = await import("p-limit");
  const limit = pLimit({ concurrency: 16, rejectOnClear: true });
  const results = files.map((file) => limit(act, file));
  await Promise.all(results).catch(() => limit.clearQueue());
  await Promise.allSettled(results);
  return Promise.all(results);
}

/** Rejects as "damaged" unless each file lies at `prefix` and its name, with its listed size. */
export async function checkPresent(storage: Storage, prefix: string, { files }: Listing): Promise<void> {
  await mapFiles(files, async ({ name, sizeBytes }) => {
    const found = await storage.size(prefix + name);
    if (found === sizeBytes) return;
    const problem = found === undefined ? "is missing" : `has ${found} bytes in place of ${sizeBytes}`;
    throw new LockstepError("damaged", `The output's file ${name} ${problem}.`);
  });
}
