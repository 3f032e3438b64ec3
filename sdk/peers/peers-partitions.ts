import { handInPart } from "../engine/exchange.js";
import type { Host } from "../engine/host.js";
import type { Report } from "../engine/report.js";
import { Abandoned, type Contribution, type LoadedPartition, type PartitionRole } from "../engine/roles.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { departCheckpoint, readSnapshot } from "./checkpoint.js";
import { everyRank } from "./collectives.js";
import type { PeersJob } from "./definition.js";
import { departMail } from "./mail.js";
import { Rank } from "./rank.js";
import { departReduce } from "./reduce.js";
import type { Departure, Note, Postings, Request, Results } from "./requests.js";
import { Shipping } from "./shipping.js";
import { departSpread } from "./spread.js";

/** Runs one thread's ranks, one after the other in each superstep. */
export class PeersPartitions implements PartitionRole {
  isSuspended = false;
  private readonly ranks: Rank[] = [];
  private readonly held: ReadonlySet<number>;
  private arrive: Departure["arrive"] = (postings) => this.begin(postings);

  /** `partitions` are ascending. */
  constructor(
    private readonly job: PeersJob,
    private readonly host: Host,
    private readonly partitions: readonly LoadedPartition[],
    private readonly isWanted: (superstep: number) => boolean,
  ) {
    this.held = new Set(partitions.map(({ index }) => index));
  }

  async step(superstep: number, release: Uint8Array): Promise<Contribution> {
    const resultOf = await this.arrive(decodeValue(release) as Postings);
    const requests: Request[] = [];
    const reports: Report[] = [];
    for (const [index, rank] of this.ranks.entries()) {
      if (!this.isWanted(superstep)) throw new Abandoned();
      const { request, report } = await rank.advance(superstep, await resultOf(index));
      requests.push(request);
      if (report) reports.push(report);
    }
    this.isSuspended = requests.some(({ kind }) => kind !== "return");
    const first = this.partitions[0]!.index;
    const note = encodeValue(await this.noteOf(superstep, requests), "note");
    return { parts: [{ first, count: 1, value: handInPart(this.host.exchange, superstep, first, note) }], reports };
  }

  /** An epoch's first release holds the checkpoint to start from, if there is one. */
  private async begin({ saved }: Postings): Promise<Results> {
    const all = everyRank(this.host.partitions);
    for (const partition of this.partitions) {
      const snapshot = saved && (await readSnapshot(this.host, saved[partition.index]!));
      this.ranks.push(new Rank(this.job, this.host, partition, all, snapshot));
    }
    return () => undefined;
  }

  private async noteOf(superstep: number, requests: Request[]): Promise<Note> {
    const calls = new Map<string, number[]>();
    for (const { rank, description } of requests) {
      (calls.get(description) ?? calls.set(description, []).get(description)!).push(rank);
    }
    // The master words the error, since it hears from all ranks.
    if (calls.size > 1) return { calls };
    const first = requests[0]!;
    if (first.kind === "return") return { calls, json: first.json };
    const { postings, arrive } = await this.depart(superstep, first.kind, requests as never[]);
    this.arrive = arrive;
    return { calls, postings };
  }

  /** All requests are of this kind. */
  private depart(
    superstep: number,
    kind: Exclude<Request["kind"], "return">,
    requests: never[],
  ): Departure | Promise<Departure> {
    if (kind === "checkpoint") return departCheckpoint(requests, this.host);
    const shipping = new Shipping(this.host.exchange, this.held, superstep + 1);
    return { mail: departMail, spread: departSpread, reduce: departReduce }[kind](requests, shipping);
  }
}
