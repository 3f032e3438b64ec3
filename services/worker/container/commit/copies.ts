import { hasCode } from "../../../../sdk/errors.js";
import type { Storage } from "../../../../sdk/storage/storage.js";
import { keys } from "../../../common/paths.js";
import { records, type Commit } from "../../../common/records.js";

const keptCopies = 2;

/** Undefined if the record is missing or damaged. */
export function decodeCommit(bytes: Buffer | undefined): Commit | undefined {
  try {
    return bytes?.length ? records.commit.decode(bytes) : undefined;
  } catch (error) {
    if (hasCode(error, "damaged")) return undefined;
    throw error;
  }
}

/** The keys of a job's commit records in storage, the newest first. */
export async function listCopies(storage: Storage, jobId: string): Promise<string[]> {
  return (await storage.list(keys.commits(jobId))).reverse().map((name) => `${keys.commits(jobId)}/${name}`);
}

/** Stores a commit that the sync-barrier has accepted, and removes all but the last two with their checkpoints. */
export async function storeCopy(
  storage: Storage,
  jobId: string,
  epochNumber: number,
  sequence: number,
  commit: Buffer,
): Promise<void> {
  const name = [epochNumber, sequence].map((number) => String(number).padStart(12, "0")).join("-");
  await storage.write(`${keys.commits(jobId)}/${name}`, commit);
  for (const key of (await listCopies(storage, jobId)).slice(keptCopies)) {
    const { checkpoint, checkpointFiles = [] } = decodeCommit(await storage.read(key)) ?? {};
    const files = [...(checkpoint ? [checkpoint] : []), ...checkpointFiles];
    await Promise.all(files.map((file) => storage.remove(file.key)));
    await storage.remove(key);
  }
}
