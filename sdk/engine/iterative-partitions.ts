import type { IterativeJob } from "../iterative.js";
import { encodeInPlace, encodeValue } from "../values/encode.js";
import type { Encoded } from "../values/pieces.js";
import { call } from "./call.js";
import { decodeOwned } from "./decode-owned.js";
import { CombineTree, type Subtree } from "./combine-tree.js";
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
    const parts: Subtree<Uint8Array>[] = [];
    const handIn = (first: number, bytes: Encoded): Uint8Array => handInPart(host.exchange, superstep, first, bytes);

    for (const [at, { index, data, cache }] of this.partitions.entries()) {
      if (!this.isWanted(superstep)) throw new Abandoned();
      const isAlone = this.partitions[at - 1]?.index !== index - 1 && this.partitions[at + 1]?.index !== index + 1;
      // Every part is encoded at once, also if it is combined here. So it shares no memory with the model, the data
      // or another part, and `combine` gets the same values under every placement.
      const { value: bytes, report } = await call(
        host,
        { fn: "compute", partition: index, superstep },
        { cache },
        async (ctx) => {
          const part = await job.compute(data, model, ctx);
          return isAlone ? handIn(index, encodeInPlace(part, "part")) : encodeValue(part, "part");
        },
      );
      if (report) reports.push(report);
      if (isAlone) {
        parts.push({ first: index, count: 1, value: bytes });
        continue;
      }
      await tree.add({ first: index, count: 1, value: decodeOwned(bytes) });
      if (tree.subtrees.at(-1)!.count === 1) encodedLeaves.set(index, bytes);
      else for (const leaf of encodedLeaves.keys()) if (leaf >= tree.subtrees.at(-1)!.first) encodedLeaves.delete(leaf);
    }

    for (const { first, count, value } of tree.subtrees) {
      const bytes = encodedLeaves.get(first) ?? encodeInPlace(value, "the result of combine");
      parts.push({ first, count, value: handIn(first, bytes) });
    }
    return { parts: parts.sort((a, b) => a.first - b.first), reports };
  }

  assist(ticket: Ticket): Promise<void> {
    return fulfil(this.host.exchange!, ticket, placedCombine(this.job.combine, ticket.superstep));
  }
}
