import type { Clock } from "../../base/clock.js";
import type { CallSite } from "../../engine/runtime/host.js";
import type { OwnSpans } from "../platform.js";
import type { ContainerTiming } from "../../proto/generated/index.js";

/** Times what a thread does for one call. */
export class Stopwatch {
  ownSpans: OwnSpans | undefined;
  private startedAtMs = 0;
  private calledAtMs = 0;
  private partitionMs = new Map<number, number>();
  /** Transfers may overlap, and the time for which any is under way counts once. */
  private readonly transfers = { open: 0, sinceMs: 0, totalMs: 0 };
  private pulledBytes = 0;

  constructor(private readonly clock: Clock) {}

  start(): void {
    this.startedAtMs = this.clock.now();
    this.transfers.sinceMs = this.startedAtMs;
    this.transfers.totalMs = 0;
    this.partitionMs = new Map();
  }

  beforeCall(): void {
    this.calledAtMs = this.clock.now();
  }

  afterCall({ partition }: CallSite): void {
    if (partition === undefined) return;
    this.partitionMs.set(partition, (this.partitionMs.get(partition) ?? 0) + this.clock.now() - this.calledAtMs);
  }

  beforeTransfer(): void {
    if (this.transfers.open === 0) this.transfers.sinceMs = this.clock.now();
    this.transfers.open++;
  }

  afterTransfer(pulledBytes = 0): void {
    this.transfers.open--;
    if (this.transfers.open === 0) this.transfers.totalMs += this.clock.now() - this.transfers.sinceMs;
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
    };
  }
}
