// What the master of one epoch stores, and when. It is a pure state machine: time comes in as an argument, and effects
// go out. Commits trail behind the supersteps, one at a time, and skip to the latest answer when they fall behind.
//
// A round stores the output so far, then commits, then may copy the commit to storage, and then rests.
import type { OutputPiece } from "../../engine/runtime/output-buffer.js";
import type { Tally } from "../../engine/runtime/report.js";
import { smallSnapshotBytes } from "../../engine/runtime/roles.js";
import type { StoredBytes } from "../../io/storage/storage.js";

/** The time from one round to the next. `most` bounds the work that a recovery repeats. */
const commitEveryMs = { least: 80, most: 1_000 };
/** The processor time of a commit and the status that reports it, over the container, the services and Redis. */
const commitCostMs = 3;
/**
 * Within those bounds, a round waits until the job has used this many times its cost. So a job that shares its cores
 * with many commits less often, and commits take the same small part of a machine however many jobs it runs.
 */
const commitSpacing = 33;
const timerSlackMs = 10;
/** How much progress a store that loses all its data can cost. */
const copyEveryMs = 10_000;
/** A checkpoint is followed by this many times its cost without one. That leaves room for encoding it within 5%. */
const checkpointSpacing = 25;
/** Output goes to storage at this size, with or without a commit. */
const segmentBytes = 4 * 2 ** 20;
/** With this much output in memory, the job waits for storage. */
const maxUnstoredBytes = 32 * 2 ** 20;

/** A point between two supersteps from which the job can go on. */
export interface Candidate {
  readonly supersteps: number;
  readonly tally: Tally;
  /** The model and state, encoded. A large one is a checkpoint: it goes to storage, and the commit names it. */
  readonly snapshot: Uint8Array;
  /** The files that `snapshot` names, if the job took it itself. The job then goes on only once it is committed. */
  readonly checkpointFiles: StoredBytes[] | undefined;
  /** Unix time. */
  readonly takenAtMs: number;
}

export interface Commits {
  phase: "idle" | "storing-output" | "committing" | "copying" | "resting";
  /** Output that waits for its round, in order. */
  readonly unstored: OutputPiece[];
  /** This counts what is on its way to storage too. */
  unstoredBytes: number;
  /** The latest segment of output. Each names the one before it. */
  output: StoredBytes | undefined;
  /** What the next round commits, and how many of `unstored` were written before it. */
  next: { candidate: Candidate; pieces: number } | undefined;
  round: { candidate: Candidate | undefined; outputBytes: number; startMs: number };
  sequence: number;
  /** The processor time that the job's containers have used since the last round began. */
  workMs: number;
  /** When the "wake" that ends a rest is due. */
  wakeAtMs: number | undefined;
  begunAtMs: number;
  copiedAtMs: number;
  checkpointDueAtMs: number;
  /** What follows once nothing is left to store, while the next superstep is held back for that. */
  afterFlush: "proceed" | "paused" | undefined;
  hasBegun: boolean;
  shouldPause: boolean;
  /** The pause came before the master had begun. Its first answer may still come, and stays held back. */
  isPausedAtStart: boolean;
  /** The job has its result. Nothing is committed any more. */
  isFinishing: boolean;
}

export type Event =
  /** All containers have loaded, and the master is about to start. */
  | { kind: "begun" }
  /** It starts from a commit, which names this output. */
  | { kind: "restored"; output: StoredBytes | undefined }
  /** `workMs` is the processor time that all containers have used since the last such event. */
  | {
      kind: "answered";
      output: readonly OutputPiece[];
      candidate: Candidate | undefined;
      isHeld: boolean;
      workMs: number;
    }
  | { kind: "finished"; output: readonly OutputPiece[] }
  /** The placement is to change. */
  | { kind: "pause" }
  | { kind: "output-stored"; segment: StoredBytes }
  /** `storedAtMs` is when all that the commit names was in storage. */
  | { kind: "committed"; storedAtMs: number }
  | { kind: "copied" }
  | { kind: "woken" };

export type Effect =
  | { kind: "store-output"; previous: StoredBytes | undefined; pieces: OutputPiece[] }
  | { kind: "commit"; sequence: number; candidate: Candidate; output: StoredBytes | undefined }
  /** Copy the latest commit to storage. */
  | { kind: "copy" }
  | { kind: "wake"; afterMs: number }
  /** Start the superstep that was held back. */
  | { kind: "proceed" }
  /** All that was done is committed, and no further superstep starts. */
  | { kind: "paused" }
  /** All that the job has written is in storage, and `output` is the end of its list. */
  | { kind: "sealed"; output: StoredBytes | undefined };

export function createCommits(nowMs: number): Commits {
  return {
    phase: "idle",
    unstored: [],
    unstoredBytes: 0,
    output: undefined,
    next: undefined,
    round: { candidate: undefined, outputBytes: 0, startMs: nowMs },
    sequence: 0,
    workMs: 0,
    wakeAtMs: undefined,
    begunAtMs: nowMs,
    copiedAtMs: nowMs,
    checkpointDueAtMs: nowMs,
    afterFlush: undefined,
    hasBegun: false,
    shouldPause: false,
    isPausedAtStart: false,
    isFinishing: false,
  };
}

const bytesOf = (pieces: readonly OutputPiece[]): number =>
  pieces.reduce((sum, { content }) => sum + 64 + (content instanceof Uint8Array ? content.length : 0), 0);

export const isCheckpoint = ({ snapshot }: Candidate): boolean => snapshot.length > smallSnapshotBytes;
const isBehind = (commits: Commits): boolean => commits.unstoredBytes > maxUnstoredBytes;

/** There is no rest while a superstep is held back, or a whole segment of output waits. */
const isUrgent = (commits: Commits): boolean =>
  commits.afterFlush !== undefined || commits.unstoredBytes > segmentBytes;

export function step(commits: Commits, event: Event, nowMs: number): Effect[] {
  switch (event.kind) {
    case "begun":
      commits.hasBegun = true;
      commits.begunAtMs = nowMs;
      return [];
    case "restored":
      commits.output = event.output;
      return [];
    case "answered":
      return commits.isPausedAtStart ? [] : takeAnswer(commits, event, nowMs);
    case "finished":
      addOutput(commits, event.output);
      commits.isFinishing = true;
      // A commit that waits for the store does not hold up the job's end. Output must be stored in order.
      return commits.phase === "storing-output" ? [] : seal(commits, nowMs);
    case "pause":
      commits.shouldPause = true;
      // An epoch whose master has not begun has nothing to commit.
      if (commits.hasBegun) return [];
      commits.isPausedAtStart = true;
      return [{ kind: "paused" }];
    case "output-stored":
      commits.output = event.segment;
      commits.unstoredBytes -= commits.round.outputBytes;
      return commits.isFinishing ? seal(commits, nowMs) : commit(commits, nowMs);
    case "committed":
      return commits.isFinishing ? [] : afterCommit(commits, event.storedAtMs, nowMs);
    case "copied":
      return commits.isFinishing ? [] : rest(commits, nowMs);
    case "woken":
      // An earlier rest's timer changes nothing. This one's is set again if it has fired early.
      if (nowMs + timerSlackMs >= (commits.wakeAtMs ?? 0)) commits.wakeAtMs = undefined;
      return commits.phase === "resting" && !commits.isFinishing ? rest(commits, nowMs) : [];
  }
}

function addOutput(commits: Commits, output: readonly OutputPiece[]): void {
  for (const piece of output) commits.unstored.push(piece);
  commits.unstoredBytes += bytesOf(output);
}

function takeAnswer(commits: Commits, answer: Event & { kind: "answered" }, nowMs: number): Effect[] {
  const { output, candidate, isHeld } = answer;
  addOutput(commits, output);
  commits.workMs += answer.workMs;
  if (candidate) {
    commits.next = { candidate, pieces: commits.unstored.length };
    if (isCheckpoint(candidate)) commits.checkpointDueAtMs = Infinity;
  }
  const effects: Effect[] = [];
  if (isHeld && candidate && commits.shouldPause) commits.afterFlush = "paused";
  else if (isHeld && (candidate?.checkpointFiles || isBehind(commits))) commits.afterFlush = "proceed";
  else if (isHeld) effects.push({ kind: "proceed" });
  if (commits.phase === "resting") return [...effects, ...rest(commits, nowMs)];
  return commits.phase === "idle" ? [...effects, ...startRound(commits, nowMs)] : effects;
}

function startRound(commits: Commits, nowMs: number): Effect[] {
  const { next, afterFlush } = commits;
  if (!next && commits.unstoredBytes <= segmentBytes) {
    commits.phase = "idle";
    commits.afterFlush = undefined;
    return afterFlush ? [{ kind: afterFlush }] : [];
  }
  commits.next = undefined;
  commits.workMs = 0;
  const pieces = commits.unstored.splice(0, next?.pieces ?? Infinity);
  commits.round = { candidate: next?.candidate, outputBytes: bytesOf(pieces), startMs: nowMs };
  return pieces.length > 0 ? storeOutput(commits, pieces) : commit(commits, nowMs);
}

function storeOutput(commits: Commits, pieces: OutputPiece[]): Effect[] {
  commits.phase = "storing-output";
  return [{ kind: "store-output", previous: commits.output, pieces }];
}

function commit(commits: Commits, nowMs: number): Effect[] {
  const { candidate } = commits.round;
  if (!candidate) return rest(commits, nowMs);
  commits.phase = "committing";
  commits.sequence++;
  return [{ kind: "commit", sequence: commits.sequence, candidate, output: commits.output }];
}

function afterCommit(commits: Commits, storedAtMs: number, nowMs: number): Effect[] {
  const candidate = commits.round.candidate!;
  const spacingMs = isCheckpoint(candidate) ? checkpointSpacing * (storedAtMs - commits.round.startMs) : 0;
  if (!commits.next) commits.checkpointDueAtMs = nowMs + spacingMs;
  const effects: Effect[] = spacingMs > 0 ? [{ kind: "wake", afterMs: spacingMs }] : [];
  // Files are removed through the copy that names them, so a commit that names any is always copied.
  const namesFiles = isCheckpoint(candidate) || (candidate.checkpointFiles?.length ?? 0) > 0;
  if (!namesFiles && nowMs - commits.copiedAtMs < copyEveryMs) return [...effects, ...rest(commits, nowMs)];
  commits.phase = "copying";
  commits.copiedAtMs = nowMs;
  return [...effects, { kind: "copy" }];
}

/**
 * The most time from the start of the latest round to the next. A young epoch commits more often, so that a job which
 * fails again and again keeps most of what each epoch has done.
 */
export function longestIntervalMs({ round, begunAtMs }: Commits): number {
  return Math.max(commitEveryMs.least, Math.min((round.startMs - begunAtMs) / 2, commitEveryMs.most));
}

function rest(commits: Commits, nowMs: number): Effect[] {
  const isWorthIt = commits.workMs >= commitSpacing * commitCostMs;
  const endMs = commits.round.startMs + (isWorthIt ? commitEveryMs.least : longestIntervalMs(commits));
  if (nowMs >= endMs || isUrgent(commits)) return startRound(commits, nowMs);
  commits.phase = "resting";
  if (commits.wakeAtMs === endMs) return [];
  commits.wakeAtMs = endMs;
  return [{ kind: "wake", afterMs: endMs - nowMs }];
}

function seal(commits: Commits, nowMs: number): Effect[] {
  const pieces = commits.unstored.splice(0);
  commits.round = { candidate: undefined, outputBytes: bytesOf(pieces), startMs: nowMs };
  return pieces.length > 0 ? storeOutput(commits, pieces) : [{ kind: "sealed", output: commits.output }];
}

/** What the machine wants of the master's next answers. It lies in shared memory, so the master need not ask. */
export class CommitFlags {
  constructor(readonly cells: Int32Array = new Int32Array(new SharedArrayBuffer(8))) {}

  /** A snapshot that is costly to take would be stored now. */
  get wantsSnapshot(): boolean {
    return Atomics.load(this.cells, 0) === 1;
  }

  /** No superstep may start without the machine's "proceed". */
  get mustWait(): boolean {
    return Atomics.load(this.cells, 1) === 1;
  }

  update(commits: Commits, nowMs: number): void {
    Atomics.store(this.cells, 0, Number(commits.shouldPause || nowMs >= commits.checkpointDueAtMs));
    Atomics.store(this.cells, 1, Number(commits.shouldPause || isBehind(commits)));
  }
}
