// One rank of a peers job. The job's `run` is a coroutine: each call that ends a superstep suspends it, and the next
// superstep resumes it with that call's result.
import { inspect } from "node:util";
import { LockstepError } from "../../base/errors.js";
import { call, CallContext, createLog } from "../runtime/call.js";
import { wrapCombine } from "../runtime/combine-tree.js";
import type { CallSite, Host } from "../runtime/host.js";
import { callFailure, lateUseError } from "../runtime/job-failure.js";
import type { Report } from "../runtime/report.js";
import type { LoadedPartition } from "../runtime/roles.js";
import { decodeValue } from "../values/decode.js";
import { encodeExactly, encodeValue } from "../values/encode.js";
import { toJson } from "../values/json.js";
import type { Blocks } from "./blocks.js";
import { collectives, describeRanks, subgroup, type Caller, type Members } from "./collectives.js";
import { cutColumn, type ColumnKinds } from "./columns.js";
import type { Peer, PeersJob } from "./definition.js";
import {
  checkpointKey,
  failJobKey,
  restoredCommonKey,
  sparseAllToAllKey,
  type Columns,
  type Incoming,
  type Outgoing,
  type PeerInternals,
} from "./internals.js";
import { MessageBuffer } from "./message-buffer.js";
import type { Request, SparseResult } from "./transfers.js";

/** What the ranks of one thread share in an epoch. */
export interface ThreadShare {
  readonly all: Members;
  readonly blocks: Blocks;
  /** The common part of the checkpoint from which the epoch starts. */
  readonly restoredCommon: unknown;
}

/** What a rank saves in a checkpoint: its state, and the messages that it has not yet synced. It is a stored format. */
type Snapshot = { state: unknown } & Pick<MessageBuffer, "records" | "attachments">;

type Summarize = ((notes: unknown[]) => unknown) | undefined;

/** The summary is made in a rank's turn, so that an error in it is that rank's. */
async function withSummary(
  arrival: Promise<SparseResult>,
  summarize: Summarize,
): Promise<Incoming<Columns, unknown, unknown>> {
  const { columns, messages, shared } = await arrival;
  shared.summary ??= { value: summarize?.(shared.notes) };
  return { columns, messages, summary: shared.summary.value };
}

/** One call of a job's `run`, which goes on for one superstep at a time. */
export class Rank {
  private readonly rank: number;
  private outbox: MessageBuffer;
  private site!: CallSite;
  private ctx!: CallContext;
  /** Set while this rank's code is running, which is called its turn. The ranks of a thread take turns. */
  private turn: { end: (request: Request) => void; fail: (thrown: unknown) => void } | undefined;
  /** Resumes `run`. An epoch that ends never calls it, so the promise that `run` awaits never settles. */
  private resume: (result: unknown) => void;
  private awaitedCall = "";
  /** What `run` threw between two turns. */
  private pendingError: { thrown: unknown } | undefined;
  private hasReturned = false;

  constructor(
    job: PeersJob,
    private readonly host: Host,
    private readonly partition: LoadedPartition,
    private readonly thread: ThreadShare,
    encodedSnapshot: Uint8Array | undefined,
  ) {
    this.rank = partition.index;
    // Each typed array gets a buffer of its own, as one that the job had made itself would have.
    const snapshot = encodedSnapshot && (decodeValue(encodedSnapshot) as Snapshot);
    this.outbox = new MessageBuffer(snapshot?.records, snapshot?.attachments);
    this.resume = () => void this.run(job, this.createPeer(snapshot?.state));
  }

  /** Resumes `run` with the result of its last request, and waits for its next request. */
  advance(superstep: number, result: unknown): Promise<{ value: Request; report: Report | undefined }> {
    if (this.pendingError) throw callFailure(this.site, this.pendingError.thrown);
    this.site = { fn: "run", partition: this.rank, superstep };
    return call(this.host, this.site, { cache: this.partition.cache, canRetry: false }, (ctx) => {
      this.ctx = ctx;
      return new Promise<Request>((end, fail) => {
        this.turn = { end, fail };
        this.resume(result);
      });
    });
  }

  private async run(job: PeersJob, peer: Peer<unknown>): Promise<void> {
    try {
      const result = await job.run(peer);
      if (!this.turn) throw this.outOfTurn("returned");
      if (!this.outbox.isEmpty) throw this.undelivered();
      const json = this.rank === 0 ? toJson(result, "result") : undefined;
      void this.submit({ kind: "return", rank: this.rank, description: "returned", json });
      this.hasReturned = true;
    } catch (thrown) {
      if (this.turn) this.turn.fail(thrown);
      else this.pendingError = { thrown };
    }
  }

  private failJob(thrown: unknown): void {
    this.host.fail(callFailure(this.site, thrown));
  }

  private undelivered(): LockstepError {
    const receivers = new Set<number>();
    this.outbox.forEach((to) => receivers.add(to));
    const to = describeRanks([...receivers].sort((a, b) => a - b));
    const advice = "Every rank must await peer.sync() after the last send().";
    return new LockstepError("invalid", `Rank ${this.rank} returned with messages to ${to} undelivered. ${advice}`);
  }

  private outOfTurn(action: string): LockstepError {
    if (this.hasReturned) return lateUseError(`Rank ${this.rank} ${action}`, "run");
    const advice = "Await each call that ends a superstep, and do not use the peer inside combine.";
    return new LockstepError("invalid", `Rank ${this.rank} ${action} right after it ${this.awaitedCall}. ${advice}`);
  }

  /** The context for a call that belongs to a superstep. Out of turn it fails the job, and the call has no effect. */
  private inTurn(action: string): CallContext {
    if (this.turn) return this.ctx;
    this.failJob(this.outOfTurn(action));
    return this.discardedContext();
  }

  /** The context for a call that is also allowed while the rank waits for others, such as a line of the log. */
  private anyTime(action: string): CallContext {
    return this.turn || this.hasReturned ? this.inTurn(action) : this.discardedContext();
  }

  /** A context whose report nobody collects. */
  private discardedContext(): CallContext {
    return new CallContext(this.host, this.site, {});
  }

  /** Ends this rank's turn with a request. A request out of turn fails the job, and never settles. */
  private submit<Result>(request: Request): Promise<Result> {
    if (!this.turn) {
      this.failJob(this.outOfTurn(request.description));
      return new Promise(() => undefined);
    }
    this.turn.end(request);
    this.turn = undefined;
    this.awaitedCall = request.description;
    return new Promise((resolve) => {
      this.resume = resolve as (result: unknown) => void;
    });
  }

  /** Builds the `peer` that `run` receives. Its methods are bound, so a job may destructure it. */
  private createPeer(restored: unknown): Peer<unknown> {
    const { rank, host, partition } = this;
    const { all, restoredCommon } = this.thread;
    const current = (): CallContext => this.ctx;
    const caller: Caller = {
      rank,
      submit: (request) => this.submit(request),
      wrap: (combine) => wrapCombine(combine, this.site.superstep),
    };

    const internals: PeerInternals = {
      [failJobKey]: (thrown) => this.failJob(thrown),
      [sparseAllToAllKey]: (outgoing) => this.sparseAllToAll(outgoing),
      [checkpointKey]: (state, common) =>
        this.checkpoint(state, rank === 0 ? encodeExactly(common, "checkpoint") : undefined),
      [restoredCommonKey]: restoredCommon,
    };
    const peer: Peer<unknown> = {
      // Every rank is a member of the whole job, so none of these gives the `undefined` of a rank outside a group.
      ...(collectives(caller, all) as Pick<Peer, keyof ReturnType<typeof collectives>>),
      ...internals,
      rank,
      size: host.partitions,
      partition: rank,
      partitions: host.partitions,
      jobId: host.jobId,
      params: host.params,
      data: partition.data,
      cache: partition.cache,
      restored,
      get superstep() {
        return current().superstep;
      },
      get isLast() {
        return current().isLast;
      },
      log: createLog((level, parts) => this.anyTime("called log()").log[level](...parts)),
      file: (name) => this.anyTime("called file()").file(name),
      table: (name) => this.anyTime("called table()").table(name),
      random: () => this.inTurn("called random()").random(),
      count: (name, n) => this.inTurn("called count()").count(name, n),
      metric: (name, value) => this.inTurn("called metric()").metric(name, value),
      write: (record) => this.inTurn("called write()").write(record),
      save: (name, bytes) => this.inTurn("called save()").save(name, bytes),
      send: (to, value) => this.send(to, value),
      sync: () => {
        const { outbox } = this;
        this.outbox = new MessageBuffer();
        return this.submit({ kind: "send", rank, description: "called sync()", outbox, finish: (inbox) => inbox });
      },
      checkpoint: (state) => this.checkpoint(state),
      group(name, ranks) {
        const members = subgroup(all, name, ranks);
        const isMember = members.positionOf(rank) !== undefined;
        return { ...collectives(caller, members), name, ranks: members.ranks, isMember };
      },
    };
    return Object.defineProperty(peer, "isEndingEarly", { get: () => current().isEndingEarly });
  }

  private checkpoint(state: unknown, common?: Uint8Array): Promise<void> {
    const { records, attachments } = this.outbox;
    const bytes = encodeExactly({ state, records, attachments } satisfies Snapshot, "checkpoint");
    return this.submit({ kind: "checkpoint", rank: this.rank, description: "called checkpoint()", bytes, common });
  }

  private sparseAllToAll<Sent extends Columns, Value, Note, Summary>({
    columns,
    messages = [],
    note,
    summarize,
  }: Outgoing<Sent, Value, Note, Summary>): Promise<Incoming<Sent, Value, Summary>> {
    const pieces = new MessageBuffer();
    const kinds = Object.entries(columns ?? {}).map(([name, column], index) => {
      cutColumn(index, column, this.thread.blocks, (to, piece) => pieces.add(to, piece));
      return [name, column.values.constructor];
    }) as unknown as ColumnKinds;
    const outbox = new MessageBuffer();
    for (const [to, value] of messages) outbox.add(to, encodeValue(value, "message"));
    const arrival = this.submit<SparseResult>({
      kind: "sparse",
      rank: this.rank,
      description: "called sparseAllToAll()",
      kinds,
      pieces,
      outbox,
      bytes: note === undefined ? undefined : encodeValue(note, "note"),
    });
    return withSummary(arrival, summarize as Summarize) as Promise<Incoming<Sent, Value, Summary>>;
  }

  private send(to: number, value: unknown): void {
    const { all } = this.thread;
    this.inTurn("called send()");
    if (all.positionOf(to) === undefined) {
      const problem = `called send() to rank ${inspect(to)}, but the job has ${describeRanks(all.ranks)}`;
      throw new LockstepError("invalid", `Rank ${this.rank} ${problem}.`);
    }
    this.outbox.add(to, encodeValue(value, "message"));
  }
}
