// One thread's partitions in a job that has interceptors. The roles of the job's kind run the hooks around each
// superstep. This adds what only the master knows: that the job ends early, and that it is over.
import type { Host } from "../runtime/host.js";
import type { Report } from "../runtime/report.js";
import { PartitionRole, type Contribution, type LoadedPartition, type ReleaseFlags } from "../runtime/roles.js";
import type { ValueRef } from "../runtime/exchange.js";
import { runPartitionHooks } from "./hooks.js";

export class InterceptedPartitions extends PartitionRole<undefined> {
  private readonly inner: PartitionRole;
  private readonly ending: { from: number };

  constructor(
    createInner: (host: Host) => PartitionRole,
    host: Host,
    partitions: readonly LoadedPartition[],
    isWanted: (superstep: number) => boolean,
  ) {
    const ending = { from: Infinity };
    super(undefined, { ...host, ending }, partitions, isWanted);
    this.ending = ending;
    this.inner = createInner(this.host);
  }

  async step(superstep: number, release: Uint8Array, flags: ReleaseFlags = {}): Promise<Contribution> {
    if (flags.isAfterJob) return this.afterJob(superstep - 1);
    if (flags.isEndingEarly) this.ending.from = Math.min(this.ending.from, superstep);
    const contribution = await this.inner.step(superstep, release);
    this.isSuspended = this.inner.isSuspended;
    return contribution;
  }

  override async assist(ref: ValueRef): Promise<void> {
    await this.inner.assist?.(ref);
  }

  private async afterJob(lastSuperstep: number): Promise<Contribution> {
    const reports: Report[] = [];
    for (const partition of this.partitions) {
      reports.push(...(await runPartitionHooks(this.host, "afterJob", partition, lastSuperstep)));
    }
    return { parts: [], reports };
  }
}
