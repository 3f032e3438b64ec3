import { inspect } from "node:util";
import { CallContext } from "../engine/call-context.js";
import type { CallSite, Host } from "../engine/host.js";
import { JobFailure, placedCombine, usedLate } from "../engine/job-failure.js";
import type { Report } from "../engine/report.js";
import type { LoadedPartition } from "../engine/roles.js";
import { checkParamsUnchanged } from "../engine/watch-params.js";
import { LockstepError } from "../errors.js";
import { encodeValue } from "../values/encode.js";
import { toJson } from "../values/json.js";
import { encodeSnapshot, type Snapshot } from "./checkpoint.js";
import { collectives, ranksNamed, subgroup, type Caller, type Members } from "./collectives.js";
import type { PeersJob } from "./definition.js";
import { failJobKey } from "./fail-job.js";
import { Outbox } from "./outbox.js";
import type { Peer } from "./peer.js";
import type { Request } from "./requests.js";

/** One call of a job's `run`, which goes on for one superstep at a time. */
export class Rank {
  private readonly rank: number;
  private outbox: Outbox;
  private site!: CallSite;
  private ctx!: CallContext;
  /** Set for as long as it is this rank's turn. */
  private turn: { end: (request: Request) => void; fail: (thrown: unknown) => void } | undefined;
  /** Lets `run` go on. An epoch that ends never calls it, so what `run` awaits never settles. */
  private wake: (result: unknown) => void;
  private awaited = "";
  /** What went wrong between two turns. */
  private fault: { thrown: unknown } | undefined;
  private hasReturned = false;

  constructor(
    job: PeersJob,
    private readonly host: Host,
    private readonly partition: LoadedPartition,
    private readonly all: Members,
    snapshot: Snapshot | undefined,
  ) {
    this.rank = partition.index;
    this.outbox = snapshot?.outbox ?? new Outbox();
    this.wake = () => void this.run(job, this.createPeer(snapshot?.state));
  }

  /** Gives the last request its result, and runs until the next. */
  async advance(superstep: number, result: unknown): Promise<{ request: Request; report: Report | undefined }> {
    let request: Request;
    try {
      if (this.fault) throw this.fault.thrown;
      this.site = { fn: "run", partition: this.rank, superstep };
      this.ctx = new CallContext(this.host, this.site, { cache: this.partition.cache });
      this.host.beforeCall?.(this.site);
      checkParamsUnchanged(this.host.params);
      request = await new Promise((end, fail) => {
        this.turn = { end, fail };
        this.wake(result);
      });
      checkParamsUnchanged(this.host.params);
    } catch (thrown) {
      throw new JobFailure(this.site, thrown);
    }
    this.host.afterCall?.(this.site);
    return { request, report: await CallContext.close(this.ctx) };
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
      else this.fault = { thrown };
    }
  }

  private failJob(thrown: unknown): void {
    this.host.fail(new JobFailure(this.site, thrown));
  }

  private undelivered(): LockstepError {
    const receivers = new Set<number>();
    this.outbox.forEach((to) => receivers.add(to));
    const to = ranksNamed([...receivers].sort((a, b) => a - b));
    const advice = "Every rank must await peer.sync() after the last send().";
    return new LockstepError("invalid", `Rank ${this.rank} returned with messages to ${to} undelivered. ${advice}`);
  }

  private outOfTurn(deed: string): LockstepError {
    if (this.hasReturned) return usedLate(`Rank ${this.rank} ${deed}`, "run");
    const advice = "Await each call that ends a superstep, and do not use the peer inside combine.";
    return new LockstepError("invalid", `Rank ${this.rank} ${deed} right after it ${this.awaited}. ${advice}`);
  }

  /** The context for a call that belongs to a superstep. Out of turn it fails the job, and the call has no effect. */
  private inTurn(deed: string): CallContext {
    if (this.turn) return this.ctx;
    this.failJob(this.outOfTurn(deed));
    return this.spareContext();
  }

  /** The context for a call that is also sound while the rank waits for others, such as a line of the log. */
  private anyTime(deed: string): CallContext {
    return this.turn || this.hasReturned ? this.inTurn(deed) : this.spareContext();
  }

  /** A context whose report nobody collects. */
  private spareContext(): CallContext {
    return new CallContext(this.host, this.site, {});
  }

  /** A request out of turn fails the job, and never settles. */
  private submit<Result>(request: Request): Promise<Result> {
    if (!this.turn) {
      this.failJob(this.outOfTurn(request.description));
      return new Promise(() => undefined);
    }
    this.turn.end(request);
    this.turn = undefined;
    this.awaited = request.description;
    return new Promise((resolve) => (this.wake = resolve as (result: unknown) => void));
  }

  /** Its methods are bound, so a job may destructure it. */
  private createPeer(restored: unknown): Peer<unknown> {
    const { rank, all, host, partition } = this;
    const current = (): CallContext => this.ctx;
    const caller: Caller = {
      rank,
      submit: (request) => this.submit(request),
      placed: (combine) => placedCombine(combine, this.site.superstep),
    };
    const logAt =
      (level: "debug" | "info" | "warn" | "error") =>
      (...message: unknown[]): void =>
        this.anyTime("called log()").log[level](...message);
    return {
      // Every rank is a member of the whole job, so none of these gives the `undefined` of a rank outside a group.
      ...(collectives(caller, all) as Pick<Peer, keyof ReturnType<typeof collectives>>),
      ...{ [failJobKey]: (thrown: unknown) => this.failJob(thrown) },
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
      log: Object.assign(logAt("info"), {
        debug: logAt("debug"),
        info: logAt("info"),
        warn: logAt("warn"),
        error: logAt("error"),
      }),
      file: (name) => this.anyTime("called file()").file(name),
      random: () => this.inTurn("called random()").random(),
      count: (name, n) => this.inTurn("called count()").count(name, n),
      metric: (name, value) => this.inTurn("called metric()").metric(name, value),
      write: (record) => this.inTurn("called write()").write(record),
      save: (name, bytes) => this.inTurn("called save()").save(name, bytes),
      send: (to, value) => this.send(to, value),
      sync: () => {
        const { outbox } = this;
        this.outbox = new Outbox();
        return this.submit({ kind: "mail", rank, description: "called sync()", outbox, finish: wholeInbox });
      },
      checkpoint: (state) => {
        const bytes = encodeSnapshot({ state, outbox: this.outbox });
        return this.submit({ kind: "checkpoint", rank, description: "called checkpoint()", bytes });
      },
      group(name, ranks) {
        const members = subgroup(all, name, ranks);
        const isMember = members.positionOf(rank) !== undefined;
        return { ...collectives(caller, members), name, ranks: members.ranks, isMember };
      },
    };
  }

  private send(to: number, value: unknown): void {
    this.inTurn("called send()");
    if (this.all.positionOf(to) === undefined) {
      const problem = `called send() to rank ${inspect(to)}, but the job has ${ranksNamed(this.all.ranks)}`;
      throw new LockstepError("invalid", `Rank ${this.rank} ${problem}.`);
    }
    this.outbox.add(to, encodeValue(value, "message"));
  }
}

const wholeInbox = (inbox: unknown): unknown => inbox;
