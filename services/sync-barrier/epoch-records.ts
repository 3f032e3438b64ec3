import { randomUUID } from "node:crypto";
import type { Epoch } from "../../proto/generated/index.js";
import { LockstepError } from "../../sdk/errors.js";
import { znodes } from "../common/paths.js";
import { records } from "../common/records.js";
import type { Operation, Store } from "./store/store.js";

const nothing = Buffer.alloc(0);

const staleEpoch = (epochId: string): LockstepError =>
  new LockstepError("conflict", `Epoch ${epochId} is not the job's current one.`);

/** What the barrier keeps in znodes: each job's current epoch, and its commit. */
export class EpochRecords {
  constructor(private readonly store: Store) {}

  /** Makes `epoch` the job's current one, if `lease` owns the job. From then on every other's commit is refused. */
  async fence(jobId: string, lease: string, epoch: Epoch): Promise<void> {
    const [owner, fence] = await Promise.all([
      this.store.get(znodes.owner(jobId)),
      this.store.get(znodes.fence(jobId)),
    ]);
    const notOwner = new LockstepError("conflict", `The caller does not own job ${jobId}.`);
    if (owner?.lease !== lease) throw notOwner;
    const kind = fence ? "set" : "create";
    const operations: Operation[] = [
      { kind: "check", path: znodes.owner(jobId), data: owner.data },
      { kind, path: znodes.fence(jobId), data: Buffer.from(epoch.id) },
      { kind, path: znodes.epoch(jobId), data: records.epoch.encode(epoch) },
    ];
    if (!fence) operations.push({ kind: "create", path: znodes.commit(jobId), data: nothing });
    const outcome = await this.store.transact({ id: randomUUID(), lease, operations });
    if (outcome.applied) return;
    throw outcome.index <= 0 ? notOwner : new LockstepError("unavailable", `Job ${jobId} changed in the store.`);
  }

  async readCommit(jobId: string, epochId: string): Promise<Buffer> {
    const commit = await this.store.get(znodes.commit(jobId));
    // Read second: if the epoch is current now, no later epoch wrote that commit.
    const fence = await this.store.get(znodes.fence(jobId));
    if (fence?.data.toString() !== epochId) throw staleEpoch(epochId);
    return commit?.data ?? nothing;
  }

  async writeCommit(jobId: string, epochId: string, commit: Buffer): Promise<void> {
    const operations: Operation[] = [
      { kind: "check", path: znodes.fence(jobId), data: Buffer.from(epochId) },
      { kind: "set", path: znodes.commit(jobId), data: commit },
    ];
    if (!(await this.store.transact({ id: randomUUID(), operations })).applied) throw staleEpoch(epochId);
  }

  /** Empty while the job has no owner. */
  async ownerAddress(jobId: string): Promise<string> {
    const owner = await this.store.get(znodes.owner(jobId));
    return owner ? records.holder.decode(owner.data).address : "";
  }
}
