import type { IterativeJob } from "../iterative.js";
import { encodeValue } from "../values/encode.js";
import { call } from "./call.js";
import { decodeOwned } from "./decode-owned.js";
import { CombineTree } from "./combine-tree.js";
import { handInPart, type Ticket } from "./exchange.js";
import type { Host } from "./host.js";
import { placedCombine } from "./job-failure.js";
import { fulfil } from "./reduction.js";
import type { Report } from "./report.js";
import { Abandoned, type Contribution, type LoadedPartition, type PartitionRole } from "./roles.js";

export class IterativePartitions implements PartitionRole {
  /** `partitions` are ascending. */
  constructor(
    private readonly job: IterativeJob,
    private readonly host: Host,
    private readonly partitions: readonly LoadedPartition[],
    private readonly isWanted: (superstep: number) => boolean,
  ) {}

  async step(superstep: number, release: Uint8Array): Promise<Contribution> {
    const { job, host } = this;
    const model = decodeOwned(release);
    const tree = new CombineTree(host.partitions, placedCombine(job.combine, superstep));
    const reports: Report[] = [];
    const encodedLeaves = new Map<number, Uint8Array>();

    for (const { index, data, cache } of this.partitions) {
      if (!this.isWanted(superstep)) throw new Abandoned();
      // Every part is encoded at once, also if it is combined here. So it shares no memory with the model, the data
      // or another part, and `combine` gets the same values under every placement.
      const { value: bytes, report } = await call(
        host,
        { fn: "compute", partition: index, superstep },
        { cache },
        async (ctx) => encodeValue(await job.compute(data, model, ctx), "part"),
      );
      if (report) reports.push(report);
      await tree.add({ first: index, count: 1, value: decodeOwned(bytes) });
      if (tree.subtrees.at(-1)!.count === 1) encodedLeaves.set(index, bytes);
      else for (const leaf of encodedLeaves.keys()) if (leaf >= tree.subtrees.at(-1)!.first) encodedLeaves.delete(leaf);
    }

    const parts = tree.subtrees.map(({ first, count, value }) => ({
      first,
      count,
      value: handInPart(
        host.exchange,
        superstep,
        first,
        encodedLeaves.get(first) ?? encodeValue(value, "the result of combine"),
      ),
    }));
    return { parts, reports };
  }

  assist(ticket: Ticket): Promise<void> {
    return fulfil(this.host.exchange!, ticket, placedCombine(this.job.combine, ticket.superstep));
  }
}
