import type { Epoch, Progress } from "../../../proto/generated/index.js";
import { barrierService } from "../../../proto/schema.js";
import type { Answer } from "../../../sdk/engine/roles.js";
import { whileUnavailable } from "../../../sdk/rpc/retry.js";
import { openStorage } from "../../../sdk/storage/open-storage.js";
import { entriesOf, toNamed } from "../../common/named.js";
import type { Arrival, Release } from "./dial.js";
import { preciseNow } from "../../common/traceparent.js";
import { deliveryOf } from "./arrival.js";
import { Committer } from "./commit/committer.js";
import { restore, type Recovered } from "./commit/restore.js";
import type { EpochContext } from "./epoch-run.js";
import { MasterTerms } from "./master-terms.js";
import { patiently } from "./patience.js";
import type { Restored, Timed, Updated } from "./thread/protocol.js";
import { Timekeeper } from "./timekeeper.js";

function restoredFrom({ commit: { progress }, position }: Recovered): Restored {
  const { supersteps, counters, metrics, warnings } = progress;
  return {
    supersteps,
    position,
    tally: { counters: new Map(entriesOf(counters)), metrics: new Map(entriesOf(metrics)), warnings },
  };
}

/** The master's side of one epoch: where it starts from, what it commits, and how it ends. */
export class MasterRun {
  readonly terms = new MasterTerms();
  private readonly committer: Committer;
  private readonly timekeeper: Timekeeper;
  private readonly recovered: Promise<Recovered | undefined>;
  private committed: Progress = { supersteps: 0, counters: [], metrics: [], warnings: [], uncommittedSupersteps: 0 };
  /** How many supersteps were done at the last answer, if that had no position to commit. */
  private doneUncommitted = 0;
  private hasBegun = false;
  private shouldPause = false;

  constructor(
    private readonly context: EpochContext,
    epoch: Epoch,
    private readonly signal: AbortSignal,
    fail: (error: unknown) => void,
  ) {
    const { assignment, barrier } = context;
    const { submission, leaseMs } = assignment;
    const storage = openStorage(assignment.storage);
    const epochId = epoch.id;
    const withStorage = <Value>(attempt: () => Promise<Value>): Promise<Value> =>
      patiently(attempt, leaseMs, { signal, waiting: (reason) => this.noteWait("storage", reason) });
    const withStore = <Value>(attempt: () => Promise<Value>): Promise<Value> =>
      whileUnavailable(attempt, {
        signal,
        waiting: (cause) => this.noteWait("store", cause && `Commits are waiting. ${cause}`),
      });

    const timekeeper = (this.timekeeper = new Timekeeper(epoch));
    context.status.takeTimings = () => timekeeper.take();
    this.committer = new Committer({
      jobId: submission.jobId,
      epoch,
      storage,
      signal,
      withStorage,
      fail,
      put: (sequence, commit) => withStore(() => barrier.call(barrierService.PutCommit, { epochId, sequence, commit })),
      timed: (lagMs, checkpoint) => timekeeper.noteCommit(lagMs, checkpoint),
      committed: (progress) => {
        this.committed = progress;
        this.showProgress();
      },
    });
    this.recovered = withStore(() => barrier.call(barrierService.GetCommit, { epochId })).then(({ commit }) =>
      withStorage(() => restore(storage, submission, commit)),
    );
    this.recovered.catch(fail);
  }

  /** Before its first answer an epoch has nothing to commit. */
  pause(): void {
    this.shouldPause = true;
    this.setTerms();
    if (!this.hasBegun) this.context.status.noteOutcome({ paused: true });
  }

  /** The release that starts the next superstep; undefined if the job has finished or paused. */
  async answer(delivery: Arrival): Promise<Release | undefined> {
    const { committer, context } = this;
    const deliveredMs = preciseNow();
    const answer = await (delivery.superstep < 0
      ? this.begin(delivery)
      : context.crew.master.call("update", deliveryOf(delivery), this.shouldPause || committer.wantsPosition));
    const { superstep, timings } = delivery;
    return this.accept({ superstep, timings, answer, deliveredMs, updatedMs: preciseNow(), hasGoneOn: false });
  }

  /** As `answer`, for one that the master has given. There is no release either if it has gone on by itself. */
  async accept(updated: Updated): Promise<Release | undefined> {
    const { committer, context, signal } = this;
    const { answer, deliveredMs, updatedMs, hasGoneOn } = updated;
    signal.throwIfAborted();
    const record = (endMs: number): void => {
      this.timekeeper.record(updated, answer.lap, { deliveredMs, updatedMs, endMs }, this.shownMetrics(answer));
      context.status.reportSoon();
    };
    if (answer.kind === "result") {
      record(updatedMs);
      return void (await this.finish(answer));
    }

    const { position, checkpointFiles, output } = answer;
    committer.offer(output, position && { position, checkpointFiles, progress: this.progressOf(answer) });
    if (!position) {
      this.doneUncommitted = answer.supersteps;
      this.showProgress();
    }
    this.setTerms();
    if (hasGoneOn) return void record(updatedMs);
    const pauses = this.shouldPause && position !== undefined;
    const waits = pauses || checkpointFiles !== undefined || committer.isBehind;
    if (waits) await committer.flush();
    signal.throwIfAborted();
    this.setTerms();
    record(waits ? preciseNow() : updatedMs);
    if (pauses) return void context.status.noteOutcome({ paused: true });
    return { superstep: answer.supersteps, value: answer.release };
  }

  private async begin(loaded: Arrival): Promise<Timed<Answer>> {
    this.hasBegun = true;
    const recovered = await this.recovered;
    this.signal.throwIfAborted();
    if (recovered) this.committer.continueFrom(recovered.commit);
    return this.context.crew.master.call("begin", deliveryOf(loaded), recovered && restoredFrom(recovered));
  }

  private async finish(answer: Answer & { kind: "result" }): Promise<void> {
    const { crew, status } = this.context;
    status.noteActivity("Writing the output.");
    const output = await this.committer.seal(answer.output);
    this.signal.throwIfAborted();
    await crew.master.call("stage", answer.json, output);
    this.signal.throwIfAborted();
    status.noteProgress(this.progressOf(answer));
    status.noteOutcome({ succeeded: true });
  }

  private setTerms(): void {
    const { shouldPause, committer } = this;
    this.terms.set({
      wantsPosition: shouldPause || committer.wantsPosition,
      mustWait: shouldPause || committer.isBehind,
    });
  }

  private showProgress(): void {
    const uncommittedSupersteps = Math.max(0, this.doneUncommitted - this.committed.supersteps);
    if (!this.signal.aborted) this.context.status.noteProgress({ ...this.committed, uncommittedSupersteps });
  }

  private noteWait(who: string, reason: string | undefined): void {
    if (!this.signal.aborted) this.context.status.noteWait(who, reason);
  }

  private shownMetrics({ tally }: Answer): Map<string, number> {
    return new Map(Array.from(tally.metrics, ([name, value]) => [this.context.redact(name), value]));
  }

  private progressOf(answer: Answer): Progress {
    const { supersteps, tally } = answer;
    const { redact } = this.context;
    // After a recovery, a name that holds a secret is in the tally both hidden and as the job gives it.
    const counters = new Map<string, number>();
    for (const [name, count] of tally.counters) counters.set(redact(name), (counters.get(redact(name)) ?? 0) + count);
    return {
      supersteps,
      counters: toNamed(counters),
      metrics: toNamed(this.shownMetrics(answer)),
      warnings: [...new Set(tally.warnings.map((warning) => redact(warning)))],
      uncommittedSupersteps: 0,
    };
  }
}
