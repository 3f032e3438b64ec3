import type { Epoch } from "../../../proto/generated/index.js";
import * as machine from "../../../services/sync-barrier/barrier.js";
import type { Scope } from "../engine/scope.js";
import type { StreamEnd } from "../engine/stream.js";
import { tickMs } from "../engine/timers.js";
import type { Job } from "../job.js";
import type { StatusStream, SyncBarrier, SyncDown, SyncUp } from "./sync-barrier.js";

/** As services/sync-barrier/open-epoch.ts, around the real barrier. */
export class OpenEpoch {
  readonly scope: Scope;
  commitSequence = 0;
  private readonly barrier: machine.Barrier;
  private readonly streams = new Map<string, StreamEnd<SyncDown, SyncUp>>();
  private readonly followers = new Set<StatusStream>();
  private usedAtMs: number;

  constructor(
    private readonly replica: SyncBarrier,
    private readonly job: Job,
    readonly epoch: Epoch,
    private readonly reachedBefore: number,
  ) {
    this.usedAtMs = replica.now();
    this.barrier = machine.createBarrier(epoch, this.usedAtMs);
    this.scope = replica.scope.child();
    this.scope.onClose(() => {
      for (const stream of [...this.streams.values(), ...this.followers]) stream.end("not-found");
    });
    replica.say?.(`opens epoch ${epoch.id} of ${job.id}`);
  }

  get reached(): number {
    return Math.max(this.reachedBefore, this.barrier.superstep);
  }

  idleMs(): number {
    if (this.followers.size + this.streams.size > 0) this.usedAtMs = this.replica.now();
    return this.replica.now() - this.usedAtMs;
  }

  follow(stream: StatusStream): void {
    if (!stream.isOpen) return;
    const { replica } = this;
    this.followers.add(stream);
    stream.ended = () => this.followers.delete(stream);
    const tell = (): void => {
      if (!stream.isOpen) return;
      const { superstep, waitedMs, missing } = machine.statusOf(this.barrier, replica.now());
      const disconnected = [...this.barrier.shares.keys()].filter((container) => !this.streams.has(container));
      stream.send({ superstep, waitedMs, missing, disconnected, reached: this.reached, barrierAddress: replica.name });
      replica.after(tickMs, tell);
    };
    tell();
  }

  attach(container: string, stream: StreamEnd<SyncDown, SyncUp>): void {
    const { barrier, streams, replica } = this;
    if (!stream.isOpen) return;
    streams.get(container)?.end();
    streams.set(container, stream);
    this.perform(machine.missedBy(barrier, container));
    stream.ended = () => {
      streams.delete(container);
    };
    stream.received = ({ arrival, release }) =>
      this.perform(
        arrival
          ? machine.arrive(barrier, container, arrival, replica.now())
          : machine.answer(barrier, container, release!, replica.now()),
      );
  }

  private perform(effects: machine.Effect[]): void {
    const { replica } = this;
    for (const effect of effects) {
      if (effect.kind === "release") this.streams.get(effect.to)?.send({ release: effect.release });
      else if (effect.kind === "deliver") {
        this.job.referee.noteDelivery(this.epoch);
        this.streams.get(effect.to)?.send({ delivery: effect.delivery });
      } else {
        replica.after(
          effect.afterMs,
          () => this.scope.isOpen && this.perform(machine.expireGrace(this.barrier, replica.now())),
        );
      }
    }
  }
}
