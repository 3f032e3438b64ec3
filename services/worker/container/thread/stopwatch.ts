import type { CallSite } from "../../../../sdk/engine/host.js";
import type { OwnSpans } from "./own-spans.js";
import type { ThreadLap } from "./protocol.js";

/** Times what a thread does for one call of the container's main thread. */
export class Stopwatch {
  ownSpans: OwnSpans | undefined;
  private startedAtMs = 0;
  private calledAtMs = 0;
  private partitionMs = new Map<number, number>();
  /** Transfers may overlap, and the time for which any is under way counts once. */
  private transfers = { open: 0, sinceMs: 0, totalMs: 0 };
  private pulledBytes = 0;

  start(): void {
    this.startedAtMs = this.transfers.sinceMs = performance.now();
    this.transfers.totalMs = 0;
    this.partitionMs = new Map();
  }

  beforeCall(): void {
    this.calledAtMs = performance.now();
  }

  afterCall({ partition }: CallSite): void {
    if (partition !== undefined) this.partitionMs.set(partition, performance.now() - this.calledAtMs);
  }

  beforeTransfer(): void {
    if (this.transfers.open++ === 0) this.transfers.sinceMs = performance.now();
  }

  afterTransfer(pulledBytes = 0): void {
    if (--this.transfers.open === 0) this.transfers.totalMs += performance.now() - this.transfers.sinceMs;
    this.pulledBytes += pulledBytes;
  }

  /** `partitions` are those of the thread, in order. */
  stop(partitions: readonly { partition: number }[] = []): ThreadLap {
    const { pulledBytes } = this;
    this.pulledBytes = 0;
    return {
      computeMs: performance.now() - this.startedAtMs - this.transfers.totalMs,
      partitionMs: partitions.map(({ partition }) => this.partitionMs.get(partition) ?? 0),
      pulledBytes,
      spans: this.ownSpans?.take() ?? "",
    };
  }
}
