import type { Storage } from "../../../../sdk/storage/storage.js";
import { compareRanks, type Rank } from "../../../common/authority.js";
import { keys } from "../../../common/paths.js";
import { records, unlessDamaged } from "../../../common/records.js";

const keptCopies = 2;

export interface Copy {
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
