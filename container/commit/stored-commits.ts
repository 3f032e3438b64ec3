// Commits in storage. The latest one lives in a znode, and copies of some outlast a store that loses its data.
import { hasCode } from "../../base/errors.js";
import { compareRanks, type Rank } from "../../cluster/authority.js";
import { readFinal, records, unlessDamaged, type Commit, type Submission } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { readStored, type Storage } from "../../io/storage/storage.js";

const keptCopies = 2;

interface Copy {
  readonly key: string;
  readonly rank: Rank;
}

/** A copy is named by its rank. One that 0.1.0 stored has no adoption in its name, and comes before any that has. */
function rankOf(name: string): Rank {
  const parts = name.split("-").map(Number);
  return parts.length === 2 ? [0, ...parts] : parts;
}

/** A job's commit records in storage, the newest first. */
export async function listCopies(storage: Storage, jobId: string): Promise<Copy[]> {
  const names = await storage.list(keys.commits(jobId));
  const copies = names.map((name) => ({ key: `${keys.commits(jobId)}/${name}`, rank: rankOf(name) }));
  return copies.sort((a, b) => compareRanks(b.rank, a.rank));
}

/** Stores a commit that the sync-barrier has accepted, and removes all but the last two with their checkpoints. */
export async function storeCopy(storage: Storage, jobId: string, rank: Rank, commit: Buffer): Promise<void> {
  const name = rank.map((number) => String(number).padStart(12, "0")).join("-");
  await storage.write(`${keys.commits(jobId)}/${name}`, commit);
  for (const { key } of (await listCopies(storage, jobId)).slice(keptCopies)) {
    const { checkpoint, checkpointFiles = [] } = unlessDamaged(records.commit, await storage.read(key)) ?? {};
    const files = [...(checkpoint ? [checkpoint] : []), ...checkpointFiles];
    await Promise.all(files.map((file) => storage.remove(file.key)));
    await storage.remove(key);
  }
}

export interface LatestCommit {
  readonly commit: Commit;
  readonly snapshot: Uint8Array;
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
    for await (const commit of commitsOf(storage, id, (final?.commit ?? undefined) as Commit | undefined)) {
      // What that job spilled says nothing of this one, which may have more memory.
      yield commit && { ...commit, progress: { ...commit.progress, spill: undefined } };
    }
  }
}

/** The newest commit that is whole, of this job or of one that it resumes. Without any, the job starts from nothing. */
export async function findLatestCommit(
  storage: Storage,
  submission: Submission,
  znode: Buffer,
  warn: (message: string) => void,
): Promise<LatestCommit | undefined> {
  for await (const commit of newestFirst(storage, submission, znode)) {
    if (!commit) continue;
    try {
      for (const file of commit.checkpointFiles) await readStored(storage, file);
      return { commit, snapshot: commit.checkpoint ? await readStored(storage, commit.checkpoint) : commit.position };
    } catch (error) {
      if (!hasCode(error, "damaged")) throw error;
      warn(`The checkpoint of superstep ${commit.progress.supersteps} is passed over: ${error.message}`);
    }
  }
  return undefined;
}
