import { createHash } from "node:crypto";
import { LockstepError } from "../errors.js";
import type { Storage } from "../storage/storage.js";
import { isInsideFolder, successFile, successFormat } from "./names.js";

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

function parseJson(bytes: Buffer): (Listing & { formatVersion: number }) | undefined {
  try {
    return JSON.parse(bytes.toString()) as Listing & { formatVersion: number };
  } catch {
    return undefined;
  }
}

export function parseListing(bytes: Buffer): Listing {
  const listing = parseJson(bytes);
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
