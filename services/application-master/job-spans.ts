import type { Epoch } from "../../proto/generated/index.js";
import type { Tracer } from "../common/telemetry.js";
import { preciseNow, type Traceparent } from "../common/traceparent.js";

/** Cuts a job's time under one owner into spans: each epoch, and the wait for containers before it. */
export class JobSpans {
  private epoch: Epoch | undefined;
  private sinceMs: number | undefined = preciseNow();
  private waitName = "allocate";

  constructor(
    private readonly tracer: Tracer,
    private readonly job: Traceparent,
  ) {}

  epochBegan(epoch: Epoch): void {
    this.cut();
    this.epoch = epoch;
    this.waitName = "recover";
  }

  epochEnded(cause: string): void {
    this.cut(cause);
    this.epoch = undefined;
  }

  close(): void {
    this.cut();
    this.sinceMs = undefined;
  }

  private cut(error?: string): void {
    const { epoch, sinceMs: startMs } = this;
    if (startMs === undefined) return;
    const attributes = epoch && { "lockstep.epoch": epoch.number, "lockstep.containers": epoch.placements.length };
    this.tracer.emit({ name: epoch ? "epoch" : this.waitName, parent: this.job, startMs, attributes, error });
    this.sinceMs = preciseNow();
  }
}
