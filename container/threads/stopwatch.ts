import type { Clock } from "../../base/clock.js";
import type { CallSite } from "../../engine/runtime/host.js";
import type { OwnSpans } from "../platform.js";
import type { ContainerTiming } from "../../proto/generated/index.js";

/** Less than this is what calls cost with the smallest of values, and is not worth its bytes in an arrival. */
const leastValuesMs = 0.5;

/** Adds up waits of one kind. They may overlap, and the time for which any is under way counts once. */
class WaitTimer {
  totalMs = 0;
  private open = 0;
  private sinceMs = 0;

  constructor(private readonly clock: Clock) {}

  reset(nowMs: number): void {
    this.sinceMs = nowMs;
    this.totalMs = 0;
  }

  begin(): void {
    if (this.open === 0) this.sinceMs = this.clock.now();
    this.open++;
  }

  end(): void {
    this.open--;
    if (this.open === 0) this.totalMs += this.clock.now() - this.sinceMs;
  }
}

/** Times what a thread does for one call. */
export class Stopwatch {
  ownSpans: OwnSpans | undefined;
  /** Gives the thread's pauses for garbage collection so far, where they are measured. */
  gcMs: (() => number) | undefined;
  /** The waits for spilled data. */
  readonly disk: WaitTimer;
  /** The waits for storage to take a rank's checkpoint. */
  readonly storage: WaitTimer;
  private readonly transfers: WaitTimer;
  private startedAtMs = 0;
  private gcAtStartMs = 0;
  /** These two are on the clock of `busyNow`. */
  private calledAtMs = 0;
  private returnedAtMs = 0;
  /** The encoding and decoding within the latest call. */
  private codingMs = 0;
  /** That of all calls, and the time between them, in which values are decoded and combined. */
  private valuesMs = 0;
  private partitionMs = new Map<number, number>();
  private pulledBytes = 0;

  constructor(private readonly clock: Clock) {
    this.disk = new WaitTimer(clock);
    this.storage = new WaitTimer(clock);
    this.transfers = new WaitTimer(clock);
  }

  start(): void {
    this.startedAtMs = this.clock.now();
    this.gcAtStartMs = this.gcMs?.() ?? 0;
    this.disk.reset(this.startedAtMs);
    this.storage.reset(this.startedAtMs);
    this.transfers.reset(this.startedAtMs);
    this.returnedAtMs = this.startedAtMs;
    this.valuesMs = 0;
    this.partitionMs = new Map();
  }

  beforeCall(): void {
    this.calledAtMs = this.busyNow();
    this.codingMs = 0;
  }

  afterCall({ partition }: CallSite): void {
    this.valuesMs += this.calledAtMs - this.returnedAtMs + this.codingMs;
    this.returnedAtMs = this.busyNow();
    if (partition === undefined) return;
    const ownMs = Math.max(0, this.returnedAtMs - this.calledAtMs - this.codingMs);
    this.partitionMs.set(partition, (this.partitionMs.get(partition) ?? 0) + ownMs);
  }

  /** Called once the last part has been combined, and before any wait for work that the job has left running. */
  afterLastCall(): void {
    this.valuesMs += this.busyNow() - this.returnedAtMs;
  }

  timeCoding<Value>(work: () => Value): Value {
    const startMs = this.busyNow();
    const value = work();
    this.codingMs += this.busyNow() - startMs;
    return value;
  }

  beforeTransfer(): void {
    this.transfers.begin();
  }

  afterTransfer(pulledBytes = 0): void {
    this.transfers.end();
    this.pulledBytes += pulledBytes;
  }

  /** `partitions` are those of the thread, in order. The processor time and the rows are for others to fill in. */
  stop(partitions: readonly { partition: number }[] = []): ContainerTiming {
    const { pulledBytes } = this;
    this.pulledBytes = 0;
    return {
      processorMs: 0,
      computeMs: this.clock.now() - this.startedAtMs - this.transfers.totalMs,
      partitionMs: partitions.map(({ partition }) => this.partitionMs.get(partition) ?? 0),
      partitionRows: [],
      pulledBytes: pulledBytes || undefined,
      spans: this.ownSpans?.take() || undefined,
      gcMs: (this.gcMs?.() ?? 0) - this.gcAtStartMs || undefined,
      diskMs: this.disk.totalMs || undefined,
      storageMs: this.storage.totalMs || undefined,
      valuesMs: this.valuesMs > leastValuesMs ? this.valuesMs : undefined,
    };
  }

  /** A clock that leaves out the waits, since which partition meets one says nothing about its work. */
  private busyNow(): number {
    return this.clock.now() - this.disk.totalMs - this.storage.totalMs - this.transfers.totalMs;
  }
}
