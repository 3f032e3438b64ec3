// The shell of a job of command groups. It adds the job's ledger and its result, both in storage, to the driver.
import { hasCode, LockstepError, messageOf } from "../../../base/errors.js";
import { onAbort } from "../../../base/scope.js";
import { readEntry, readLedger } from "../../../cluster/command-ledger.js";
import { records } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { warnSparingly } from "../../../cluster/telemetry/logging.js";
import type { AttachRequest, LedgerEntry } from "../../../proto/generated/index.js";
import { isGranted } from "../allocation.js";
import { Driver } from "../driver.js";
import { adoptJob, step } from "./command-groups.js";
import { instancesOf, type Effect, type Event } from "./state.js";

/** Commands have no epochs, so every owner stores the result under this name. They all store the same result. */
const epochId = "commands";

export class CommandDriver extends Driver<Event, Effect> {
  private readonly job = adoptJob(this.settings);

  override start(): void {
    this.useStorage(async () => {
      const ledger = await readLedger(this.context.storage, this.jobId);
      this.log.info(ledger.length > 0 ? "Adopted the job." : "Took on the job.");
      this.handle({ kind: "ledger-read", ledger });
    });
    super.start();
  }

  protected receiveReports(container: string, closed: AbortSignal): (report: AttachRequest) => void {
    onAbort(closed, () => this.handle({ kind: "detached", container }));
    return ({ pid, barriers }) => this.handle({ kind: "report", container, report: { pid, barriers } });
  }

  protected step(event: Event, nowMs: number): Effect[] {
    return step(this.job, event, nowMs);
  }

  protected perform(effect: Effect): void {
    switch (effect.kind) {
      case "demand":
      case "dismiss":
        return this.performCommon(effect);
      case "status-report":
        this.recordQueueing();
        return this.performCommon(effect);
      case "store": {
        const entry = { ...effect.entry, atMs: this.context.world.clock.unixMs() };
        return this.useStorage(() => this.storeEntry(effect.index, entry));
      }
      case "barrier-opened":
        return this.sendToContainer(effect.container, { openedBarrier: effect.barrier });
      case "interrupted":
        this.recorder.note((profiler, nowMs) => profiler.commandInterrupted(nowMs));
        return this.log.warn({ instance: effect.instance }, effect.message);
      case "finish":
        return void this.finish(effect);
    }
  }

  private recordQueueing(): void {
    const { ledger, isRestored } = this.job;
    if (!isRestored || ledger!.length === 0) return;
    const areAllPlaced = instancesOf(this.job, ({ container }) => !isGranted(container)).length === 0;
    this.recorder.note((profiler, nowMs) => profiler.commandsRunning(areAllPlaced, nowMs));
  }

  /** An earlier owner that does not know yet that it has been replaced may have taken the index. Its entry is true too. */
  private async storeEntry(index: number, entry: LedgerEntry): Promise<void> {
    const { storage } = this.context;
    const isOwn = await storage.create(keys.ledgerEntry(this.jobId, index), records.ledgerEntry.encode(entry));
    const stored = isOwn ? entry : await readEntry(storage, this.jobId, index);
    if (!stored) throw new LockstepError("unavailable", "An entry of the job's ledger has gone.");
    this.handle({ kind: "stored", entry: stored });
  }

  private async finish({ finalState, statusReport }: Extract<Effect, { kind: "finish" }>): Promise<void> {
    const { storage } = this.context;
    await this.recorder.finish(finalState.state === "JOB_STATE_SUCCEEDED");
    if (finalState.state === "JOB_STATE_FAILED") return this.finishJob({ ...finalState, statusReport });
    const hasFiles = [...this.job.ledger!.ends.values()].some(({ filesContainer }) => filesContainer);
    this.useStorage(async () => {
      if (hasFiles) await storage.write(keys.outputMark(this.jobId, epochId), "");
      await storage.write(keys.stagedResult(this.jobId, epochId), JSON.stringify(finalState.result));
      this.finishJob({ state: finalState.state, epochId, statusReport });
    });
  }

  /** Repeats `use` until storage answers. A record that cannot be decoded fails the job, since no retry would help. */
  private useStorage(use: () => Promise<void>): void {
    const warn = warnSparingly(this.log);
    const attempt = (): Promise<void> =>
      use().catch((error: unknown) => {
        if (!hasCode(error, "damaged", "conflict")) throw error;
        this.handle({ kind: "ledger-unreadable", cause: error.message });
      });
    this.keepTrying(attempt, (error) => {
      warn(error);
      this.handle({ kind: "storage-not-ready", cause: messageOf(error) });
    });
  }
}
