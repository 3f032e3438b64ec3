// One superstep of a peers job. Each thread advances its ranks to their next request. The master checks that all ranks
// made the same call, and passes on what the threads have for each other.
import { hasCode, LockstepError } from "../../base/errors.js";
import type { StoredBytes } from "../../io/storage/storage.js";
import { runPartitionHooks } from "../interceptors/hooks.js";
import { partOrRef, sendPart, takeBytes } from "../runtime/exchange.js";
import { abandoned, FailureError } from "../runtime/job-failure.js";
import type { Report, Tally } from "../runtime/report.js";
import { MasterRole, PartitionRole, type Contribution, type MasterAnswer } from "../runtime/roles.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { Blocks } from "./blocks.js";
import { describeRanks, everyRank } from "./collectives.js";
import type { PeersJob } from "./definition.js";
import { Rank } from "./rank.js";
import {
  InlineBudget,
  startBy,
  type Announcements,
  type Request,
  type Results,
  type SavedBytes,
  type Transfer,
} from "./transfers.js";

/** What a thread sends the master in a superstep. It has nothing but `calls` unless the thread's ranks agree. */
interface ThreadPart {
  /** The ranks by the description of their request. */
  readonly calls: Map<string, number[]>;
  readonly announcements?: Announcements;
  readonly json?: string;
}

/** For a checkpoint that was whole when the master chose it. If it is damaged now, the next master passes it over. */
function askForEpoch(error: unknown): never {
  throw hasCode(error, "damaged") ? new FailureError("FAILURE_CODE_RETRY_REQUESTED", error.message) : error;
}

/** Runs one thread's ranks, one after the other in each superstep. */
export class PeersPartitions extends PartitionRole<PeersJob> {
  private readonly ranks: Rank[] = [];
  private readonly held = new Set(this.partitions.map(({ index }) => index));
  private readonly blocks = new Blocks(this.host.partitions, this.held);
  private hasAnnouncedBlocks = false;
  private complete: Transfer["complete"] = (announcements) => this.begin(announcements);

  async step(superstep: number, release: Uint8Array): Promise<Contribution> {
    const { host } = this;
    const announcements = decodeValue(release) as Announcements;
    if (announcements.blocks) this.blocks.learn(announcements.blocks);
    const resultOf = await this.complete(announcements);
    const requests: Request[] = [];
    const reports: Report[] = [];
    for (const [index, rank] of this.ranks.entries()) {
      if (!this.isWanted(superstep)) throw abandoned();
      const partition = this.partitions[index]!;
      if (host.interceptors) reports.push(...(await runPartitionHooks(host, "beforeSuperstep", partition, superstep)));
      const { value: request, report } = await rank.advance(superstep, await resultOf(index));
      requests.push(request);
      if (report) reports.push(report);
      if (host.interceptors) reports.push(...(await runPartitionHooks(host, "afterSuperstep", partition, superstep)));
    }
    this.isSuspended = requests.some(({ kind }) => kind !== "return");
    const first = this.partitions[0]!.index;
    const part = encodeValue(await this.partOf(superstep, requests), "part");
    return { parts: [{ first, count: 1, value: sendPart(host.exchange, superstep, first, part) }], reports };
  }

  /** An epoch's first release holds the checkpoint to start from, if there is one. */
  private async begin({ saved }: Announcements): Promise<Results> {
    const { host, blocks } = this;
    const read = async (content: SavedBytes | undefined): Promise<Uint8Array | undefined> =>
      content && (content instanceof Uint8Array ? content : host.read(content).catch(askForEpoch));
    const common = await read(saved?.[0]!.common);
    const thread = { all: everyRank(host.partitions), blocks, restoredCommon: common && decodeValue(common) };
    for (const partition of this.partitions) {
      this.ranks.push(new Rank(this.job, host, partition, thread, await read(saved?.[partition.index]!.content)));
    }
    return () => undefined;
  }

  private async partOf(superstep: number, requests: Request[]): Promise<ThreadPart> {
    const calls = new Map<string, number[]>();
    for (const { rank, description } of requests) {
      if (!calls.has(description)) calls.set(description, []);
      calls.get(description)!.push(rank);
    }
    // The master reports a disagreement, since only it hears from all ranks.
    if (calls.size > 1) return { calls };
    const first = requests[0]!;
    if (first.kind === "return") return { calls, json: first.json };
    const budget = new InlineBudget(this.host, this.held, this.blocks, superstep + 1);
    const { announcements, complete } = await startBy[first.kind](requests as never[], budget);
    this.complete = complete;
    if (this.hasAnnouncedBlocks) return { calls, announcements };
    this.hasAnnouncedBlocks = true;
    return { calls, announcements: { ...announcements, blocks: this.blocks.own } };
  }
}

const shownCalls = 8;

const encodeAnnouncements = (announcements: Announcements): Uint8Array => encodeValue(announcements, "announcements");

function checkAgreement(superstep: number, threadParts: readonly ThreadPart[]): void {
  const calls = new Map<string, number[]>();
  for (const part of threadParts) {
    for (const [description, ranks] of part.calls) {
      if (!calls.has(description)) calls.set(description, []);
      calls.get(description)!.push(...ranks);
    }
  }
  if (calls.size === 1) return;
  const summaries = [...calls]
    .map(([description, ranks]) => ({ description, ranks: ranks.sort((a, b) => a - b) }))
    .sort((a, b) => a.ranks[0]! - b.ranks[0]!)
    .map(({ description, ranks }) => `${describeRanks(ranks)} ${description}`);
  if (summaries.length > shownCalls)
    summaries.splice(shownCalls, Infinity, `and ${summaries.length - shownCalls} more`);
  throw new LockstepError(
    "invalid",
    `The ranks disagree in superstep ${superstep}: ${summaries.join("; ")}. Every rank must make the same call.`,
  );
}

/** The master of a peers job runs none of the job's code. */
export class PeersMaster extends MasterRole {
  protected begin(loadReports: readonly Report[]): Promise<MasterAnswer> {
    return Promise.resolve(this.release(0, loadReports, encodeAnnouncements({})));
  }

  resume(supersteps: number, snapshot: Uint8Array, tally: Tally): Promise<MasterAnswer> {
    this.tally = tally;
    return Promise.resolve(this.release(supersteps, [], new Uint8Array(snapshot)));
  }

  async update(superstep: number, { parts, reports }: Contribution): Promise<MasterAnswer> {
    const pulls = parts.map(({ first, value }) => takeBytes(this.host.exchange, partOrRef(superstep, first, value)));
    const threadParts = (await Promise.all(pulls)).map((bytes) => decodeValue(bytes) as ThreadPart);
    checkAgreement(superstep, threadParts);
    const { json } = threadParts[0]!;
    if (json !== undefined) return this.result(superstep + 1, reports, json);

    const all: Record<string, unknown[]> = {};
    for (const { announcements } of threadParts) {
      for (const [name, list] of Object.entries(announcements!)) {
        all[name] ??= [];
        for (const item of list as unknown[]) all[name].push(item);
      }
    }
    const { saved, ...others }: Announcements = all;
    if (!saved) return this.release(superstep + 1, reports, encodeAnnouncements(all));
    const snapshot = encodeAnnouncements({ saved: saved.sort((a, b) => a.rank - b.rank) });
    const checkpointFiles = saved
      .flatMap(({ content, common }) => [content, common ?? []].flat())
      .filter((each): each is StoredBytes => !(each instanceof Uint8Array));
    return { ...this.release(superstep + 1, reports, encodeAnnouncements(others), snapshot), checkpointFiles };
  }
}
