import type { Logger } from "pino";
import type * as Proto from "../../proto/generated/index.js";
import { hasCode, LockstepError, messageOf } from "../../sdk/errors.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { tickMs } from "../common/clock.js";
import { readEntry, readLedger } from "../common/command-ledger.js";
import { jobLogger, warnSparingly } from "../common/logging.js";
import { keys } from "../common/paths.js";
import { records, type Submission } from "../common/records.js";
import { onAbort } from "../../base/scope.js";
import { adoptCommands, step, type Event } from "./commands/command-life.js";
import type { CommandLife, Effect } from "./commands/state.js";
import type { DriverContext, Inheritance } from "./job-driver.js";
import { JobLinks, type Driver, type Stream } from "./job-links.js";
import { Recorder } from "./profile/recorder.js";
import { keepTrying } from "../../base/retry.js";

/** Commands have no epochs, so every owner puts the result under this name. It is the same result. */
const epochId = "commands";

/** Connects a job of command groups to the resource-manager, its ledger and its containers, until `signal` aborts. */
export class CommandDriver implements Driver {
  private readonly life: CommandLife;
  private readonly now: () => number;
  private readonly log: Logger;
  private readonly links: JobLinks;
  private readonly recorder: Recorder;
  private readonly storage: Storage;
  private readonly jobId: string;

  constructor(
    private readonly context: DriverContext,
    submission: Submission,
    { profile }: Inheritance,
    private readonly signal: AbortSignal,
  ) {
    const { world, leaseMs, storage } = context;
    const { jobId, spec, submittedAtMs } = submission;
    const { timeoutMs } = spec;
    this.jobId = jobId;
    this.log = jobLogger(context.log, submission);
    this.links = new JobLinks(context, jobId, this.log, signal);
    this.storage = storage;
    this.recorder = new Recorder(context, submission, profile, this.log, signal);
    this.life = adoptCommands({
      commands: spec.commands!,
      timeoutMs,
      submittedAtMs,
      leaseMs,
      nonce: () => world.random.hex(4),
    });
    this.now = world.clock.awakeTime(tickMs(leaseMs), signal, () =>
      this.handle({ kind: "tick", unixMs: world.clock.unixMs() }),
    );
    this.useStorage(async () => {
      const ledger = await readLedger(storage, jobId);
      this.log.info(ledger.length > 0 ? "Adopted the job." : "Took on the job.");
      this.handle({ kind: "ledger-read", ledger });
    });
    this.links.connect((event) => this.handle(event));
  }

  attach(stream: Stream): (report: Proto.AttachRequest) => void {
    const container = this.links.admit(stream);
    onAbort(stream.signal, () => this.handle({ kind: "detached", container }));
    return ({ pid, barriers }) => this.handle({ kind: "report", container, report: { pid, barriers } });
  }

  private handle(event: Event): void {
    if (this.signal.aborted) return;
    for (const effect of step(this.life, event, this.now())) this.perform(effect);
  }

  private perform(effect: Effect): void {
    switch (effect.kind) {
      case "demand":
        return this.links.tellResourceManager({ demand: effect.demand });
      case "statusReport":
        if (effect.statusReport.epochs > 0) this.recorder.note((record, nowMs) => record.commandsStarted(nowMs));
        return this.links.tellResourceManager({ statusReport: effect.statusReport });
      case "store":
        return this.useStorage(() => this.store(effect.index, effect.entry));
      case "let-through":
        return this.links.tellContainer(effect.container, { openedBarrier: effect.barrier });
      case "dismiss":
        return this.links.tellContainer(effect.container, { dismissal: "The job has gone on without it." });
      case "notice":
        return this.log.warn({ instance: effect.instance }, effect.message);
      case "finish":
        return void this.finish(effect);
    }
  }

  /** An earlier owner that has not yet learnt of its fall may have taken the place. What it wrote is true too. */
  private async store(index: number, entry: Proto.LedgerEntry): Promise<void> {
    const { storage, jobId } = this;
    const isOwn = await storage.create(keys.ledgerEntry(jobId, index), records.ledgerEntry.encode(entry));
    const stored = isOwn ? entry : await readEntry(storage, jobId, index);
    if (!stored) throw new LockstepError("unavailable", "An entry of the job's ledger has gone.");
    this.handle({ kind: "stored", entry: stored });
  }

  private async finish({ ending, statusReport }: Extract<Effect, { kind: "finish" }>): Promise<void> {
    await this.recorder.finish(ending.state === "JOB_STATE_SUCCEEDED");
    if (ending.state === "JOB_STATE_FAILED") return void this.links.finish({ ...ending, statusReport });
    const hasFiles = [...this.life.ledger!.ends.values()].some(({ filesContainer }) => filesContainer);
    this.useStorage(async () => {
      if (hasFiles) await this.storage.write(keys.outputMark(this.jobId, epochId), "");
      await this.storage.write(keys.stagedResult(this.jobId, epochId), JSON.stringify(ending.result));
      await this.links.finish({ state: ending.state, epochId, statusReport });
    });
  }

  /** Tries until storage answers. No other try can mend a record that cannot be read. */
  private useStorage(use: () => Promise<void>): void {
    const warn = warnSparingly(this.log);
    const attempt = (): Promise<void> =>
      use().catch((error: unknown) => {
        if (!hasCode(error, "damaged", "conflict")) throw error;
        this.handle({ kind: "ledger-unreadable", cause: error.message });
      });
    void keepTrying(this.context.world, this.signal, attempt, (error) => {
      warn(error);
      this.handle({ kind: "storage-obstacle", cause: messageOf(error) });
    });
  }
}
