import { hasCode } from "../../../../sdk/errors.js";
import type { Storage } from "../../../../sdk/storage/storage.js";
import { readStored } from "../../../../sdk/storage/stored-bytes.js";
import { compareRanks } from "../../../common/authority.js";
import { readFinal, records, unlessDamaged, type Commit, type Submission } from "../../../common/records.js";
import { listCopies } from "./copies.js";

export interface Recovered {
  readonly commit: Commit;
  readonly position: Uint8Array;
}

/** One job's commits. `fromStore` is mostly the newest, but a store that has rolled back is behind the copies. */
async function* commitsOf(
  storage: Storage,
  jobId: string,
  fromStore: Commit | undefined,
): AsyncGenerator<Commit | undefined> {
  const copies = await listCopies(storage, jobId);
  // A commit of 0.1.0 has no rank, and was never older than that release's copies.
  const rank = fromStore?.rank.length ? fromStore.rank : [0, Infinity];
  const newer = copies.filter((copy) => compareRanks(copy.rank, rank) > 0);
  for (const { key } of newer) yield unlessDamaged(records.commit, await storage.read(key));
  yield fromStore;
  for (const { key } of copies.slice(newer.length)) yield unlessDamaged(records.commit, await storage.read(key));
}

async function* newestFirst(
  storage: Storage,
  { jobId, resumes }: Submission,
  znode: Buffer,
): AsyncGenerator<Commit | undefined> {
  yield* commitsOf(storage, jobId, unlessDamaged(records.commit, znode));
  for (const id of resumes) {
    const final = await readFinal(storage, id);
    yield* commitsOf(storage, id, (final?.commit ?? undefined) as Commit | undefined);
  }
}

/** The newest commit that is whole, of this job or of one that it resumes. Without any, the job starts from nothing. */
export async function restore(storage: Storage, submission: Submission, znode: Buffer): Promise<Recovered | undefined> {
  for await (const commit of newestFirst(storage, submission, znode)) {
    if (!commit) continue;
    try {
      for (const file of commit.checkpointFiles) await readStored(storage, file);
      return { commit, position: commit.checkpoint ? await readStored(storage, commit.checkpoint) : commit.position };
    } catch (error) {
      if (!hasCode(error, "damaged")) throw error;
      // The worker puts this in the job's log.
      console.error(`The checkpoint of superstep ${commit.progress.supersteps} is passed over: ${error.message}`);
    }
  }
  return undefined;
}
