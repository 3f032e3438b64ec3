import type { IterativeJob } from "../iterative.js";
import { encodeInPlace, encodeValue } from "../values/encode.js";
import type { Encoded } from "../values/pieces.js";
import { call } from "./call.js";
import { CombineTree, type Subtree } from "./combine-tree.js";
import { handInPart, largeValueBytes, releaseTicket, type Ticket } from "./exchange.js";
import type { Host } from "./host.js";
import { placedCombine } from "./job-failure.js";
import { ModelCopies } from "./model-copies.js";
import { bytesOf, combineOperands, fulfil, type Operand } from "./reduction.js";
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
    const { exchange } = host;
    const isKept = exchange?.isNear && release.length >= largeValueBytes;
    const models = new ModelCopies(release, isKept ? () => exchange.receive(releaseTicket(superstep)) : undefined);
    const combine = placedCombine(job.combine, superstep);
    const tree = new CombineTree<Operand>(host.partitions, (a, b) => combineOperands(combine, a, b));
    const reports: Report[] = [];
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
        async (ctx, isRepeat) => {
          if (isRepeat) await models.beforeRepeat();
          const part = await job.compute(data, models.next(at === this.partitions.length - 1), ctx);
          return isAlone ? handIn(index, encodeInPlace(part, "part")) : encodeValue(part, "part");
        },
      );
      if (report) reports.push(report);
      if (isAlone) parts.push({ first: index, count: 1, value: bytes });
      else await tree.add({ first: index, count: 1, value: bytes });
    }

    for (const { first, count, value } of tree.subtrees)
      parts.push({ first, count, value: handIn(first, bytesOf(value)) });
    return { parts: parts.sort((a, b) => a.first - b.first), reports };
  }

  assist(ticket: Ticket): Promise<void> {
    return fulfil(this.host.exchange!, ticket, placedCombine(this.job.combine, ticket.superstep));
  }
}
