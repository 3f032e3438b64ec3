// The main thread's part for the master of one epoch: where it starts from, what it commits, and how it ends. The
// decisions are in `machine.ts`, and this carries them out.
import { messageOf } from "../../base/errors.js";
import { retry } from "../../base/retry.js";
import { onAbort } from "../../base/scope.js";
import type { Rank } from "../../cluster/authority.js";
import { storageRetry } from "../../cluster/failure-table.js";
import { entriesOf, records, toNamed } from "../../cluster/records.js";
import type { Link } from "../../cluster/rpc/transport.js";
import { keys } from "../../cluster/storage-layout.js";
import type { OutputPiece } from "../../engine/runtime/output-buffer.js";
import type { Tally } from "../../engine/runtime/report.js";
import { storeBytes, type Storage, type StoredBytes } from "../../io/storage/storage.js";
import type { Epoch, OutputPieceInit, Progress } from "../../proto/generated/index.js";
import { barrierService } from "../../proto/schema.js";
import type { Assignment } from "../assignment.js";
import type { ContainerPlatform } from "../platform.js";
import type { Status } from "../status.js";
import type { Answered } from "../superstep/driver.js";
import { SpillLevels } from "../superstep/spill-levels.js";
import { TimingRecorder } from "../superstep/timings.js";
import type { Restored, TimedAnswer } from "../threads/protocol.js";
import {
  CommitFlags,
  createCommits,
  isCheckpoint,
  longestIntervalMs,
  step,
  type Commits,
  type Effect,
  type Event,
} from "./machine.js";
import { findLatestCommit, storeCopy, type LatestCommit } from "./stored-commits.js";

export interface MasterContext {
  readonly platform: Pick<ContainerPlatform, "world" | "log">;
  readonly assignment: Assignment;
  readonly epoch: Epoch;
  readonly status: Status;
  readonly redact: (text: string) => string;
  /** To the replica that the epoch names. */
  readonly barrier: Link;
  /** Aborts when the epoch is over. */
  readonly signal: AbortSignal;
  /** Starts the superstep that the driver has held back. */
  readonly proceed: () => void;
  /** Puts the result and the output where the resource-manager will publish them from. */
  readonly stage: (resultJson: string, output: StoredBytes | undefined) => Promise<void>;
  readonly fail: (error: unknown) => void;
}

const toRecord = ({ content, ...place }: OutputPiece): OutputPieceInit =>
  content instanceof Uint8Array ? { ...place, inline: content } : { ...place, stored: content };

export class Master {
  readonly flags = new CommitFlags();
  private readonly commits: Commits;
  private readonly storage: Storage;
  private readonly timings: TimingRecorder;
  private readonly spill = new SpillLevels();
  private readonly latest: Promise<LatestCommit | undefined>;
  private readonly timers = new Set<() => void>();
  private committed: Progress = { supersteps: 0, counters: [], metrics: [], warnings: [], uncommittedSupersteps: 0 };
  private lastRecord: { rank: Rank; bytes: Buffer } | undefined;
  /** The answer that the driver holds back, or that has the result. */
  private pending: Answered | undefined;
  /** How many supersteps were done at the last answer that had no snapshot to commit. */
  private doneUncommitted = 0;
  /** The containers' processor time that the commit machine has yet to hear of. */
  private workMs = 0;

  constructor(private readonly context: MasterContext) {
    const { platform, assignment, epoch, barrier, status, signal } = context;
    const nowMs = platform.world.clock.now();
    this.storage = platform.world.openStorage(assignment.storage);
    this.commits = createCommits(nowMs);
    this.flags.update(this.commits, nowMs);
    this.timings = new TimingRecorder(epoch);
    status.takeTimings = () => this.timings.take();
    const warn = (message: string): void => platform.log("warn", message);
    this.latest = this.withStore(() => barrier.call(barrierService.GetCommit, { epochId: epoch.id })).then(
      ({ commit }) => this.withStorage(() => findLatestCommit(this.storage, assignment.submission, commit, warn)),
    );
    this.latest.catch(context.fail);
    onAbort(signal, () => this.timers.forEach((cancel) => cancel()));
  }

  pause(): void {
    this.handle({ kind: "pause" });
  }

  /** Call it once all containers have loaded. Undefined if the job starts from nothing. */
  async restore(): Promise<Restored | undefined> {
    this.handle({ kind: "begun" });
    const latest = await this.latest;
    if (!latest) return undefined;
    const { progress, output, interceptorStates } = latest.commit;
    this.handle({ kind: "restored", output: output ?? undefined });
    if (progress.spill) this.spill.include(progress.spill);
    this.committed = progress;
    this.showProgress();
    const { supersteps, counters, metrics, warnings, rows, largeKey, endedEarly } = progress;
    const tally = {
      counters: new Map(entriesOf(counters)),
      metrics: new Map(entriesOf(metrics)),
      warnings,
      rows: rows ?? undefined,
      largeKey: largeKey ?? undefined,
      endedEarly: endedEarly ?? undefined,
      interceptorStates: interceptorStates.map((state) => new Uint8Array(state)),
    };
    return { supersteps, snapshot: latest.snapshot, tally };
  }

  answered(answered: Answered): void {
    const { answer, isHeld, updatedMs } = answered;
    this.noteUsage(answered);
    if (isHeld || answer.kind === "result") this.pending = answered;
    if (!isHeld) this.recordTimes(answered, updatedMs);
    if (answer.kind === "result") {
      this.context.status.noteActivity("Writing the output.");
      return this.handle({ kind: "finished", output: answer.output });
    }
    const { supersteps, tally, snapshot, checkpointFiles, output } = answer;
    // The rounds of a map job are no work that a recovery would repeat.
    if (!snapshot && !tally.rows) {
      this.doneUncommitted = supersteps;
      this.showProgress();
    }
    const candidate = snapshot && { supersteps, tally, snapshot, checkpointFiles, takenAtMs: updatedMs };
    const { workMs } = this;
    this.workMs = 0;
    this.handle({ kind: "answered", output, candidate, isHeld, workMs });
  }

  /** For an answer without output, which a later one has superseded before it came here. */
  timed(answered: Answered): void {
    this.noteUsage(answered);
    this.recordTimes(answered, answered.updatedMs);
  }

  private handle(event: Event): void {
    const { platform, signal, fail } = this.context;
    if (signal.aborted) return;
    const nowMs = platform.world.clock.now();
    const effects = step(this.commits, event, nowMs);
    this.flags.update(this.commits, nowMs);
    for (const effect of effects) this.perform(effect, event)?.catch(fail);
  }

  private perform(effect: Effect, cause: Event): Promise<void> | undefined {
    const { platform, status, proceed } = this.context;
    const { clock } = platform.world;
    switch (effect.kind) {
      case "store-output":
        return this.storeOutput(effect);
      case "commit":
        return this.commit(effect);
      case "copy":
        return this.copy();
      case "sealed":
        return this.finish(this.pending!.answer, effect.output);
      case "wake": {
        // A timer may fire up to a millisecond early.
        const cancel = clock.after(Math.ceil(effect.afterMs) + 1, () => {
          this.timers.delete(cancel);
          this.handle({ kind: "woken" });
        });
        this.timers.add(cancel);
        return undefined;
      }
      case "proceed":
      case "paused": {
        const held = this.pending;
        this.pending = undefined;
        // Only the time for which the job has waited for storage counts as a checkpoint's.
        if (held) this.recordTimes(held, cause.kind === "answered" ? held.updatedMs : clock.preciseUnixMs());
        if (effect.kind === "paused") status.noteOutcome({ paused: true });
        else proceed();
        return undefined;
      }
    }
  }

  private async storeOutput({ previous, pieces }: Effect & { kind: "store-output" }): Promise<void> {
    const segment = await this.store(records.segment.encode({ previous, pieces: pieces.map(toRecord) }));
    this.handle({ kind: "output-stored", segment });
  }

  private async commit({ sequence, candidate, output }: Effect & { kind: "commit" }): Promise<void> {
    const { platform, epoch, barrier, status, signal } = this.context;
    const { clock } = platform.world;
    const { supersteps, snapshot, checkpointFiles = [], takenAtMs } = candidate;
    const checkpoint = isCheckpoint(candidate) ? await this.store(snapshot) : undefined;
    const storedAtMs = clock.now();
    const rank = [epoch.adoption, epoch.number, sequence];
    const progress = this.progressOf(candidate);
    const state = checkpoint ? { checkpoint } : { position: snapshot };
    const { interceptorStates } = candidate.tally;
    const bytes = records.commit.encode({ rank, progress, output, checkpointFiles, interceptorStates, ...state });
    await this.withStore(() => barrier.call(barrierService.PutCommit, { epochId: epoch.id, sequence, commit: bytes }));
    if (this.commits.isFinishing) return;

    const endMs = clock.preciseUnixMs();
    const sizeBytes = checkpointFiles.reduce((sum, file) => sum + file.sizeBytes, snapshot.length);
    const isAwaited = candidate.checkpointFiles !== undefined;
    const time = checkpoint || isAwaited ? { supersteps, startMs: takenAtMs, endMs, sizeBytes, isAwaited } : undefined;
    this.timings.noteCommit(endMs - takenAtMs, time);
    this.lastRecord = { rank, bytes };
    this.committed = progress;
    this.showProgress();
    this.handle({ kind: "committed", storedAtMs });
    if (!signal.aborted) status.noteCommit(longestIntervalMs(this.commits));
  }

  private async copy(): Promise<void> {
    const { rank, bytes } = this.lastRecord!;
    await this.withStorage(() => storeCopy(this.storage, this.context.assignment.submission.jobId, rank, bytes));
    this.handle({ kind: "copied" });
  }

  private async finish(answer: TimedAnswer, output: StoredBytes | undefined): Promise<void> {
    const { status, signal, stage } = this.context;
    await stage((answer as TimedAnswer & { kind: "result" }).json, output);
    if (signal.aborted) return;
    status.noteProgress(this.progressOf(answer));
    status.noteOutcome({ succeeded: true });
  }

  private store(bytes: Uint8Array): Promise<StoredBytes> {
    const { platform, assignment, epoch } = this.context;
    const key = `${keys.epoch(assignment.submission.jobId, epoch.id)}/${platform.world.random.hex(16)}`;
    return this.withStorage(() => storeBytes(this.storage, key, bytes));
  }

  private withStorage<Value>(attempt: () => Promise<Value>): Promise<Value> {
    const { platform, assignment, signal } = this.context;
    const policy = storageRetry(assignment.leaseMs, (reason) => this.noteWait("storage", reason), signal);
    return retry(platform.world, attempt, policy);
  }

  /** The store is waited for without a limit: the job's status says why, and supersteps go on meanwhile. */
  private withStore<Value>(attempt: () => Promise<Value>): Promise<Value> {
    const { platform, assignment, signal } = this.context;
    // A store that hangs fails a call only after half a lease, which must not count against a superstep's deadline.
    const cancelNotice = platform.world.clock.after(assignment.leaseMs / 8, () =>
      this.noteWait("store", "Commits are waiting. The store is slow to answer."),
    );
    const onFailure = (error: unknown): void => {
      cancelNotice();
      this.noteWait("store", `Commits are waiting. ${messageOf(error)}`);
    };
    return retry(platform.world, attempt, { signal, onFailure }).finally(() => {
      cancelNotice();
      this.noteWait("store", undefined);
    });
  }

  private noteWait(who: string, reason: string | undefined): void {
    if (!this.context.signal.aborted) this.context.status.noteWait(who, reason);
  }

  private noteUsage({ timings }: Answered): void {
    this.spill.record(timings);
    for (const { timing } of timings) this.workMs += timing.processorMs;
  }

  private recordTimes(answered: Answered, endMs: number): void {
    const { answer, deliveredMs, updatedMs } = answered;
    const metrics = (): Map<string, number> => this.shownMetrics(answer.tally);
    this.timings.record(answered, answer.timing, { deliveredMs, updatedMs, endMs, rows: answer.rows }, metrics);
    this.context.status.reportSoon();
  }

  private showProgress(): void {
    const uncommittedSupersteps = Math.max(0, this.doneUncommitted - this.committed.supersteps);
    const progress = { ...this.committed, uncommittedSupersteps, spill: this.spill.peak };
    if (!this.context.signal.aborted) this.context.status.noteProgress(progress);
  }

  private shownMetrics({ metrics }: Tally): Map<string, number> {
    return new Map(Array.from(metrics, ([name, value]) => [this.context.redact(name), value]));
  }

  private progressOf({ supersteps, tally }: { supersteps: number; tally: Tally }): Progress {
    const { redact } = this.context;
    // After a recovery, a name that holds a secret is in the tally both hidden and as the job gives it.
    const counters = new Map<string, number>();
    for (const [name, count] of tally.counters) {
      const shown = redact(name);
      counters.set(shown, (counters.get(shown) ?? 0) + count);
    }
    return {
      supersteps,
      counters: toNamed(counters),
      metrics: toNamed(this.shownMetrics(tally)),
      warnings: [...new Set(tally.warnings.map((warning) => redact(warning)))],
      rows: tally.rows,
      largeKey: tally.largeKey && { ...tally.largeKey, value: redact(tally.largeKey.value) },
      endedEarly: tally.endedEarly && { ...tally.endedEarly, reason: redact(tally.endedEarly.reason) },
      spill: this.spill.peak,
      uncommittedSupersteps: 0,
    };
  }
}
