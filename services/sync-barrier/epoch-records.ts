import { LockstepError } from "../../base/errors.js";
import type { Random } from "../../base/random.js";
import { isLaterEpoch } from "../../cluster/authority.js";
import { records, unlessDamaged } from "../../cluster/records.js";
import { znodes } from "../../cluster/storage-layout.js";
import type { Epoch } from "../../proto/generated/index.js";
import type { Operation, Store } from "./store/store.js";

const nothing = Buffer.alloc(0);

const changed = (jobId: string): LockstepError =>
  new LockstepError("unavailable", `Job ${jobId} changed in the store.`);

export const outranked = (epoch: Epoch, current: Epoch): LockstepError =>
  new LockstepError("already-exists", `Epoch ${epoch.id} comes too late: the job is in epoch ${current.id}.`);

/** What the fence's znode holds: the current epoch, and the number of the last commit that it has written. */
const fenceData = (epochId: string, sequence: number): Buffer => Buffer.from(`${epochId} ${sequence}`);

/**
 * What the barrier keeps in znodes: each job's current epoch, and its commit. A write that has timed out may still be
 * applied, however late, so each one checks in the same transaction that it follows what is there.
 */
export class EpochRecords {
  constructor(
    private readonly store: Store,
    private readonly random: Random,
  ) {}

  /**
   * Makes `epoch` the job's current one, if `lease` owns the job and no later epoch has been opened. From then on every
   * other's commit is refused.
   */
  async fence(jobId: string, lease: string, epoch: Epoch): Promise<void> {
    const [owner, stored] = await Promise.all([
      this.store.get(znodes.owner(jobId)),
      this.store.get(znodes.epoch(jobId)),
    ]);
    const notOwner = new LockstepError("conflict", `The caller does not own job ${jobId}.`);
    if (owner?.lease !== lease) throw notOwner;
    const current = unlessDamaged(records.epoch, stored?.data);
    const isRepeated = current?.id === epoch.id;
    if (current && !isRepeated && !isLaterEpoch(epoch, current)) throw outranked(epoch, current);

    const kind = stored ? "set" : "create";
    const operations: Operation[] = [{ kind: "check", path: znodes.owner(jobId), data: owner.data }];
    if (stored) operations.push({ kind: "check", path: znodes.epoch(jobId), data: stored.data });
    if (!isRepeated) operations.push({ kind, path: znodes.fence(jobId), data: fenceData(epoch.id, 0) });
    operations.push({ kind, path: znodes.epoch(jobId), data: records.epoch.encode(epoch) });
    if (!stored) operations.push({ kind: "create", path: znodes.commit(jobId), data: nothing });
    const outcome = await this.store.transact({ id: this.random.hex(16), lease, operations });
    if (outcome.applied) return;
    throw outcome.index <= 0 ? notOwner : changed(jobId);
  }

  async readCommit(jobId: string, epochId: string): Promise<Buffer> {
    const commit = await this.store.get(znodes.commit(jobId));
    // Read second: if the epoch is current now, no later epoch wrote that commit.
    await this.lastSequence(jobId, epochId);
    return commit?.data ?? nothing;
  }

  /** Does nothing if the epoch has written this commit or a later one. */
  async writeCommit(jobId: string, epochId: string, sequence: number, commit: Buffer): Promise<void> {
    const writeAfter = async (last: number): Promise<boolean> => {
      const operations: Operation[] = [
        { kind: "check", path: znodes.fence(jobId), data: fenceData(epochId, last) },
        { kind: "set", path: znodes.fence(jobId), data: fenceData(epochId, sequence) },
        { kind: "set", path: znodes.commit(jobId), data: commit },
      ];
      return (await this.store.transact({ id: this.random.hex(16), operations })).applied;
    };
    // Nearly every commit follows the one before it, which saves reading the fence.
    if (await writeAfter(sequence - 1)) return;
    const last = await this.lastSequence(jobId, epochId);
    if (last < sequence && !(await writeAfter(last))) throw changed(jobId);
  }

  /** Empty while the job has no owner. */
  async ownerAddress(jobId: string): Promise<string> {
    const owner = await this.store.get(znodes.owner(jobId));
    return owner ? records.holder.decode(owner.data).address : "";
  }

  /** The number of the epoch's last commit. It rejects if the epoch is not the current one. */
  private async lastSequence(jobId: string, epochId: string): Promise<number> {
    const [current, sequence] = (await this.store.get(znodes.fence(jobId)))?.data.toString().split(" ") ?? [];
    if (current !== epochId) throw new LockstepError("conflict", `Epoch ${epochId} is not the job's current one.`);
    return Number(sequence);
  }
}
