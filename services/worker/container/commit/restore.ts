import { hasCode } from "../../../../sdk/errors.js";
import type { Storage } from "../../../../sdk/storage/storage.js";
import { readStored } from "../../../../sdk/storage/stored-bytes.js";
import { readFinal, type Commit, type Submission } from "../../../common/records.js";
import { decodeCommit, listCopies } from "./copies.js";

export interface Recovered {
  readonly commit: Commit;
  readonly position: Uint8Array;
}

async function* newestFirst(
  storage: Storage,
  { jobId, resumes }: Submission,
  znode: Buffer,
): AsyncGenerator<Commit | undefined> {
  yield decodeCommit(znode);
  for (const id of [jobId, ...resumes]) {
    if (id !== jobId) yield ((await readFinal(storage, id))?.commit ?? undefined) as Commit | undefined;
    for (const key of await listCopies(storage, id)) yield decodeCommit(await storage.read(key));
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
