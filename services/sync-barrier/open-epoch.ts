import type { Clock } from "../../base/clock.js";
import { LockstepError } from "../../base/errors.js";
import { childScope, onAbort } from "../../base/scope.js";
import type { Session } from "../../cluster/rpc/server.js";
import type { Metrics } from "../../cluster/telemetry/metrics.js";
import type * as Proto from "../../proto/generated/index.js";
import {
  answer,
  arrive,
  createBarrier,
  expireGrace,
  missedBy,
  statusOf,
  type Barrier,
  type Effect,
} from "./barrier.js";

export const notOpen = (epochId: string): LockstepError =>
  new LockstepError("not-found", `The sync-barrier no longer has the epoch ${epochId}, as after a restart.`);

type Stream = Session<"container", Proto.SyncResponseInit>;

interface BarrierMetrics {
  released(release: Proto.Release): void;
  delivered(delivery: Proto.Delivery): void;
  superstepEnded(ms: number): void;
}

export function barrierMetrics(metrics: Metrics, countEpochs: () => number): BarrierMetrics {
  metrics.gauge("lockstep_open_epochs", "Jobs whose barrier is on this replica.", countEpochs);
  const bytes = metrics.counters("lockstep_barrier_bytes_total", "What rode the barrier.", "kind", [
    "release",
    "arrival",
  ]);
  const waited = metrics.durations("lockstep_barrier_wait_seconds", "From a superstep's first arrival to its last.");
  return {
    superstepEnded: metrics.durations("lockstep_superstep_seconds", "From one release to the next."),
    released: ({ value }) => void (bytes.release += value.length),
    delivered({ superstep, contributions, arrivedMs }) {
      for (const { length } of contributions) bytes.arrival += length;
      if (superstep >= 0) waited(arrivedMs.at(-1)! - arrivedMs[0]!);
    },
  };
}

interface EpochContext {
  readonly clock: Clock;
  /** The time for which this process has been awake. */
  readonly now: () => number;
  readonly metrics: BarrierMetrics;
  readonly signal: AbortSignal;
  readonly afterQuickSuperstep?: () => void;
}

/** An empty superstep stays below this even before any of its code has been optimised. */
const quickSuperstepMs = 10;

/** Connects one epoch's barrier to its containers' streams. */
export class OpenEpoch {
  /** Application-masters that are told its status. */
  followers = 0;
  private readonly scope: AbortController;
  private readonly barrier: Barrier;
  /** By container: the stream that shows it to be alive, and any other that it has. */
  private readonly lifeStreams = new Map<string, Stream>();
  private readonly extraStreams = new Map<string, Stream>();
  /** By container: the stream on which it has last asked to be answered. */
  private readonly routes = new Map<string, { number: number; stream: Stream }>();
  private cancelGrace: (() => void) | undefined;
  private usedAtMs: number;

  /** @param reachedBefore The highest superstep of the job's earlier epochs on this replica. */
  constructor(
    readonly epoch: Proto.Epoch,
    private readonly reachedBefore: number,
    private readonly context: EpochContext,
  ) {
    this.usedAtMs = context.now();
    this.barrier = createBarrier(epoch, this.usedAtMs);
    this.scope = childScope(context.signal);
    onAbort(this.signal, () => {
      this.cancelGrace?.();
      for (const stream of [...this.lifeStreams.values(), ...this.extraStreams.values()]) stream.end(notOpen(epoch.id));
    });
  }

  /** Aborts when the epoch closes. */
  get signal(): AbortSignal {
    return this.scope.signal;
  }

  get reached(): number {
    return Math.max(this.reachedBefore, this.barrier.superstep);
  }

  status(): Proto.OpenEpochResponse {
    const { barrier, epoch, reached } = this;
    const disconnected = [...barrier.placements.keys()].filter((container) => !this.lifeStreams.has(container));
    return { ...statusOf(barrier, this.context.now()), disconnected, reached, barrierAddress: epoch.barrierAddress };
  }

  /** For how long nobody has been connected. It is measured between calls. */
  idleMs(): number {
    const nowMs = this.context.now();
    if (this.followers > 0 || this.lifeStreams.size > 0) this.usedAtMs = nowMs;
    return nowMs - this.usedAtMs;
  }

  /** Takes a stream that has sent its join, and returns the function that takes its further messages. */
  join(stream: Stream, showsLife: boolean): (request: Proto.SyncRequest) => void {
    const container = stream.caller.containerId;
    if (!this.barrier.placements.has(container)) throw notOpen(this.epoch.id);
    const streams = showsLife ? this.lifeStreams : this.extraStreams;
    streams.get(container)?.end(new LockstepError("unavailable", "The container has opened another stream."));
    streams.set(container, stream);
    onAbort(stream.signal, () => streams.delete(container));
    stream.send({ joined: true });
    return ({ arrival, release, route }) => {
      if (arrival) this.perform(arrive(this.barrier, container, arrival, this.context.now()));
      else if (release) this.answer(container, release);
      else if (route) this.route(container, route, stream);
    };
  }

  close(): void {
    this.scope.abort();
  }

  private route(container: string, number: number, stream: Stream): void {
    if (number <= (this.routes.get(container)?.number ?? 0)) return;
    this.routes.set(container, { number, stream });
    this.perform(missedBy(this.barrier, container));
  }

  private answer(container: string, release: Proto.Release): void {
    const { barrier, context } = this;
    const { superstep, startedAtMs } = barrier;
    const nowMs = context.now();
    this.perform(answer(barrier, container, release, nowMs));
    if (superstep < 0 || barrier.superstep === superstep) return;
    context.metrics.superstepEnded(nowMs - startedAtMs);
    if (nowMs - startedAtMs < quickSuperstepMs) context.afterQuickSuperstep?.();
  }

  /** What is sent to a container without a working stream is lost. It gets that again when it names a route. */
  private perform(effects: Effect[]): void {
    const { clock, now, metrics } = this.context;
    let released: Proto.SyncResponseInit | undefined;
    for (const effect of effects) {
      switch (effect.kind) {
        case "release":
          // One event gives all containers the same release.
          released ??= { release: effect.release };
          this.routes.get(effect.to)?.stream.send(released);
          metrics.released(effect.release);
          break;
        case "deliver":
          this.routes.get(effect.to)?.stream.send({ delivery: effect.delivery });
          metrics.delivered(effect.delivery);
          break;
        case "wake":
          this.cancelGrace?.();
          this.cancelGrace = clock.after(effect.afterMs, () => this.perform(expireGrace(this.barrier, now())));
      }
    }
  }
}
