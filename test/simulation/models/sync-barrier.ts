import { isLaterEpoch } from "../../../cluster/authority.js";
import type { Arrival, Epoch, OpenEpochResponse, Release } from "../../../proto/generated/index.js";
import type { Reply } from "../engine/link.js";
import { Process } from "../engine/process.js";
import type { StreamEnd } from "../engine/stream.js";
import { leaseMs } from "../engine/timers.js";
import type { Job } from "../job.js";
import type { Position } from "../program.js";
import { OpenEpoch } from "./open-epoch.js";

export type SyncUp = { arrival?: Arrival; release?: Release };
export type SyncDown = { release?: Release; delivery?: Arrival };
export type StatusStream = StreamEnd<OpenEpochResponse, never>;

/** As services/sync-barrier/barrier-service.ts and epoch-records.ts. */
export class SyncBarrier extends Process {
  private readonly epochs = new Map<Job, OpenEpoch>();
  readonly now = this.awakeClock(this.scope, () => {
    for (const open of this.epochs.values()) if (open.idleMs() > leaseMs) open.scope.close();
  });

  openEpoch(job: Job, lease: string, asked: Epoch, stream: StatusStream): void {
    const { store } = this.world;
    const epoch = { ...asked, barrierAddress: this.name };
    const isOutranked = (current: Epoch | undefined): boolean =>
      current !== undefined && current.id !== epoch.id && !isLaterEpoch(epoch, current);
    const fence = (): "conflict" | "already-exists" | undefined => {
      if (store.holders.get(job.id)?.lease !== lease) return "conflict";
      if (isOutranked(store.epochs.get(job.id))) return "already-exists";
      store.epochs.set(job.id, epoch);
      return undefined;
    };
    store.transact(this, fence, (outcome) => {
      const refusal = typeof outcome === "string" ? outcome : outcome.value;
      if (refusal) return stream.end(refusal);
      const before = this.epochs.get(job);
      if (isOutranked(before?.epoch)) return stream.end("already-exists");
      if (before?.epoch.id !== epoch.id) {
        before?.scope.close();
        job.referee.checkOpening(epoch, before?.reached);
        const open = new OpenEpoch(this, job, epoch, before?.reached ?? -1);
        this.epochs.set(job, open);
        open.scope.onClose(() => this.epochs.delete(job));
      }
      this.followEpoch(job, epoch.id, stream);
    });
  }

  followEpoch(job: Job, epochId: string, stream: StatusStream): void {
    const open = this.current(job, epochId);
    if (open) open.follow(stream);
    else stream.end("not-found");
  }

  sync(job: Job, epochId: string, container: string, stream: StreamEnd<SyncDown, SyncUp>): void {
    const open = this.current(job, epochId);
    if (open) open.attach(container, stream);
    else stream.end("not-found");
  }

  getCommit(job: Job, epochId: string, reply: Reply<Position | undefined>): void {
    this.inEpoch(job, epochId, () => this.world.store.commits.get(job.id), reply);
  }

  putCommit(job: Job, epochId: string, sequence: number, position: Position, reply: Reply<void>): void {
    const open = this.current(job, epochId);
    if (!open) return reply("conflict");
    const { commits } = this.world.store;
    const write = (): void => {
      if (sequence < open.commitSequence) return;
      open.commitSequence = sequence;
      job.referee.checkCommit(epochId, commits.get(job.id), position);
      commits.set(job.id, position);
    };
    this.inEpoch(job, epochId, write, reply);
  }

  private current(job: Job, epochId: string): OpenEpoch | undefined {
    const open = this.epochs.get(job);
    return open?.epoch.id === epochId ? open : undefined;
  }

  private inEpoch<Value>(job: Job, epochId: string, script: () => Value, reply: Reply<Value>): void {
    const { store } = this.world;
    const fenced = (): { value: Value } | "conflict" => {
      if (store.epochs.get(job.id)?.id === epochId) return { value: script() };
      this.world.reach("stale epoch refused by the store");
      return "conflict";
    };
    store.transact(this, fenced, (outcome) => reply(typeof outcome === "string" ? outcome : outcome.value));
  }
}
