import type { Epoch, OpenEpochResponse } from "../../proto/generated/index.js";
import { LockstepError } from "../../sdk/errors.js";
import { childScope, onAbort } from "../common/scope.js";
import type { SyncLine } from "../common/sync/line.js";
import type { SyncMessage } from "../common/sync/messages.js";
import {
  answer,
  arrive,
  createBarrier,
  expireGrace,
  join,
  leave,
  missedBy,
  statusOf,
  type Barrier,
  type Effect,
} from "./barrier.js";
import type { BarrierMetrics } from "./metrics.js";

export const notOpen = (epochId: string): LockstepError =>
  new LockstepError("not-found", `Epoch ${epochId} is not open on this sync-barrier.`);

/** Connects one epoch's barrier to its containers' streams. */
export class OpenEpoch {
  /** Application-masters that are told its status. */
  followers = 0;
  private readonly scope: AbortController;
  private readonly barrier: Barrier;
  private readonly streams = new Map<string, SyncLine>();
  /** A container that has one of these gets its releases there. Only its other line says whether it is connected. */
  private readonly directLines = new Map<string, SyncLine>();
  private graceTimer: NodeJS.Timeout | undefined;
  private usedAtMs: number;

  /** @param reachedBefore The highest superstep of the job's earlier epochs on this replica. */
  constructor(
    readonly epoch: Epoch,
    private readonly reachedBefore: number,
    private readonly now: () => number,
    private readonly metrics: BarrierMetrics,
    parent: AbortSignal,
  ) {
    this.usedAtMs = now();
    this.barrier = createBarrier(epoch, this.usedAtMs);
    this.scope = childScope(parent);
    onAbort(this.signal, () => {
      clearTimeout(this.graceTimer);
      for (const stream of [...this.streams.values(), ...this.directLines.values()]) stream.refuse(notOpen(epoch.id));
    });
  }

  /** Aborts when the epoch closes. */
  get signal(): AbortSignal {
    return this.scope.signal;
  }

  get reached(): number {
    return Math.max(this.reachedBefore, this.barrier.superstep);
  }

  status(): OpenEpochResponse {
    return { ...statusOf(this.barrier, this.now()), reached: this.reached, barrierAddress: this.epoch.barrierAddress };
  }

  /** For how long nobody has been connected. It is measured between calls. */
  idleMs(): number {
    if (this.followers > 0 || this.streams.size > 0) this.usedAtMs = this.now();
    return this.now() - this.usedAtMs;
  }

  /** Returns the function that takes the stream's further messages. */
  attach(container: string, stream: SyncLine, isDirect = false): (request: SyncMessage) => void {
    const { barrier } = this;
    const streams = isDirect ? this.directLines : this.streams;
    if (!barrier.shares.has(container)) throw notOpen(this.epoch.id);
    streams.get(container)?.refuse(new LockstepError("unavailable", "The container has opened another stream."));
    streams.set(container, stream);
    this.perform(isDirect ? missedBy(barrier, container) : join(barrier, container));
    onAbort(stream.signal, () => {
      streams.delete(container);
      if (!isDirect) leave(barrier, container);
    });
    const placement = this.epoch.placements.findIndex(({ containerId }) => containerId === container);
    return ({ arrival, release }) => {
      const nowMs = this.now();
      const { superstep, startedAtMs } = barrier;
      if (arrival) {
        for (const lap of arrival.laps) {
          lap.placement = placement;
          lap.arrivedMs = nowMs - startedAtMs;
        }
        this.perform(arrive(barrier, container, arrival, nowMs));
      } else {
        this.perform(answer(barrier, container, release, nowMs));
        if (superstep >= 0 && barrier.superstep > superstep) this.metrics.superstepEnded(nowMs - startedAtMs);
      }
    };
  }

  close(): void {
    this.scope.abort();
  }

  private lineTo(container: string): SyncLine | undefined {
    return this.directLines.get(container) ?? this.streams.get(container);
  }

  private perform(effects: Effect[]): void {
    for (const effect of effects) {
      switch (effect.kind) {
        case "release":
          this.lineTo(effect.to)?.send({ release: effect.release });
          this.metrics.released(effect.release);
          break;
        case "deliver":
          this.lineTo(effect.to)?.send({ arrival: effect.delivery });
          this.metrics.delivered(effect.delivery);
          break;
        case "wake":
          clearTimeout(this.graceTimer);
          this.graceTimer = setTimeout(() => this.perform(expireGrace(this.barrier, this.now())), effect.afterMs);
      }
    }
  }
}
