import { randomUUID } from "node:crypto";
import type { CheckpointTime, Epoch, OutputPieceInit, Progress } from "../../../../proto/generated/index.js";
import type { StoredBytes } from "../../../../sdk/engine/host.js";
import type { OutputPiece } from "../../../../sdk/engine/report.js";
import { smallPositionBytes } from "../../../../sdk/engine/roles.js";
import { pause } from "../../../../sdk/rpc/retry.js";
import type { Storage } from "../../../../sdk/storage/storage.js";
import { storeBytes } from "../../../../sdk/storage/stored-bytes.js";
import { keys } from "../../../common/paths.js";
import { records, type Commit } from "../../../common/records.js";
import { preciseNow } from "../../../common/traceparent.js";
import { storeCopy } from "./copies.js";

/** A commit takes a few milliseconds of processor time, over the container, the sync-barrier and Redis. */
const commitEveryMs = 80;
/** How much progress a store that loses all its data can cost. */
const copyEveryMs = 10_000;
/** A checkpoint is followed by this many times its cost without one. That leaves room for encoding it within 5%. */
const checkpointSpacing = 25;
/** Output goes to storage at this size, with or without a commit. */
const segmentBytes = 4 * 2 ** 20;
/** With this much output in memory, the job waits for storage. */
const maxUnstoredBytes = 32 * 2 ** 20;

export interface CommitterContext {
  readonly jobId: string;
  readonly epoch: Pick<Epoch, "id" | "adoption" | "number">;
  readonly storage: Storage;
  readonly signal: AbortSignal;
  readonly withStorage: <Value>(attempt: () => Promise<Value>) => Promise<Value>;
  /** Resolves once the sync-barrier has accepted the commit. */
  readonly put: (sequence: number, commit: Buffer) => Promise<unknown>;
  readonly committed: (progress: Progress) => void;
  /** `lagMs` is the time from the offer until the commit was stored. */
  readonly timed: (lagMs: number, checkpoint: CheckpointTime | undefined) => void;
  readonly fail: (error: unknown) => void;
}

/** A point between two supersteps from which the job can go on. */
export interface Candidate {
  readonly position: Uint8Array;
  /** What `position` names in storage. */
  readonly checkpointFiles?: StoredBytes[];
  readonly progress: Progress;
}

type Offered = Candidate & { readonly offeredAtMs: number };

const sizeOf = ({ content }: OutputPiece): number => 64 + (content instanceof Uint8Array ? content.length : 0);

const toRecord = ({ partition, name, content }: OutputPiece): OutputPieceInit =>
  content instanceof Uint8Array ? { partition, name, inline: content } : { partition, name, stored: content };

/** Commits behind the supersteps' path. Where it falls behind, it skips to the latest candidate. */
export class Committer {
  /** Output that is not in storage yet, in order. */
  private unstored: OutputPiece[] = [];
  private unstoredBytes = 0;
  /** `pieces` counts those of `unstored` that were written before it. */
  private candidate: (Offered & { pieces: number }) | undefined;
  /** The latest segment of output. */
  private head: StoredBytes | undefined;
  private sequence = 0;
  private copiedAtMs = performance.now();
  private checkpointDueAtMs = 0;
  private working: Promise<void> | undefined;
  private storing = Promise.resolve();
  private resting = new AbortController();
  private isSealed = false;

  constructor(private readonly context: CommitterContext) {}

  /** True if a position that is costly to take would be stored now. */
  get wantsPosition(): boolean {
    return performance.now() >= this.checkpointDueAtMs;
  }

  get isBehind(): boolean {
    return this.unstoredBytes > maxUnstoredBytes;
  }

  continueFrom({ output, progress }: Commit): void {
    this.head = output ?? undefined;
    this.context.committed(progress);
  }

  /** Takes one superstep's output, and the point after it if the job can go on from there. */
  offer(output: readonly OutputPiece[], candidate: Candidate | undefined): void {
    for (const piece of output) {
      this.unstored.push(piece);
      this.unstoredBytes += sizeOf(piece);
    }
    if (candidate) {
      this.candidate = { ...candidate, offeredAtMs: preciseNow(), pieces: this.unstored.length };
      if (candidate.position.length > smallPositionBytes) this.checkpointDueAtMs = Infinity;
    }
    if (this.working || !this.hasWork()) return;
    this.working = this.work();
    this.working.catch(this.context.fail);
  }

  /** Resolves once the latest candidate is committed. */
  async flush(): Promise<void> {
    this.resting.abort();
    await this.working;
    this.resting = new AbortController();
  }

  /** Stores all that the job has written, and returns where the list of it lies. Nothing is committed afterwards. */
  async seal(output: readonly OutputPiece[]): Promise<StoredBytes | undefined> {
    this.isSealed = true;
    this.candidate = undefined;
    this.offer(output, undefined);
    await this.storeOutput(this.unstored.length);
    return this.head;
  }

  private hasWork(): boolean {
    return (
      !this.isSealed &&
      !this.context.signal.aborted &&
      (this.candidate !== undefined || this.unstoredBytes > segmentBytes)
    );
  }

  private async work(): Promise<void> {
    do {
      const { candidate } = this;
      const startMs = performance.now();
      this.candidate = undefined;
      await this.storeOutput(candidate?.pieces ?? this.unstored.length);
      if (candidate && !this.isSealed) await this.commit(candidate, startMs);
      await pause(Math.max(0, startMs + commitEveryMs - performance.now()), this.resting.signal);
    } while (this.hasWork());
    this.working = undefined;
  }

  /** Adds the first `count` unstored pieces to the list, after any that are on their way there. */
  private storeOutput(count: number): Promise<void> {
    if (count === 0) return this.storing;
    const pieces = this.unstored.splice(0, count);
    return (this.storing = this.storing.then(async () => {
      this.head = await this.store(records.segment.encode({ previous: this.head, pieces: pieces.map(toRecord) }));
      for (const piece of pieces) this.unstoredBytes -= sizeOf(piece);
    }));
  }

  private async commit(candidate: Offered, startMs: number): Promise<void> {
    const { position, checkpointFiles = [], progress, offeredAtMs } = candidate;
    const { jobId, epoch, storage, withStorage, put, committed, timed } = this.context;
    const output = this.head;
    const checkpoint = position.length > smallPositionBytes ? await this.store(position) : undefined;
    const costMs = performance.now() - startMs;
    const rank = [epoch.adoption, epoch.number, ++this.sequence];
    const record = records.commit.encode({
      rank,
      progress,
      output,
      checkpointFiles,
      ...(checkpoint ? { checkpoint } : { position }),
    });
    await put(this.sequence, record);
    if (this.isSealed) return;
    const endMs = preciseNow();
    const sizeBytes = checkpointFiles.reduce((sum, file) => sum + file.sizeBytes, position.length);
    const isCheckpoint = checkpoint !== undefined || candidate.checkpointFiles !== undefined;
    const time = { supersteps: progress.supersteps, startMs: offeredAtMs, endMs, sizeBytes };
    timed(endMs - offeredAtMs, isCheckpoint ? time : undefined);
    committed(progress);
    if (!this.candidate) this.checkpointDueAtMs = checkpoint ? performance.now() + checkpointSpacing * costMs : 0;
    // Files are removed through the copy that names them.
    if (!checkpoint && checkpointFiles.length === 0 && performance.now() - this.copiedAtMs < copyEveryMs) return;
    this.copiedAtMs = performance.now();
    await withStorage(() => storeCopy(storage, jobId, rank, record));
  }

  private store(bytes: Uint8Array): Promise<StoredBytes> {
    const { jobId, epoch, storage, withStorage } = this.context;
    const key = `${keys.epoch(jobId, epoch.id)}/${randomUUID()}`;
    return withStorage(() => storeBytes(storage, key, bytes));
  }
}
