// What a peer offers the job kinds that are built on `peers`, and hides from the public types. Each is a member under a
// registered symbol, so that it is also found by a copy of this file that has been bundled with a job.
import type { Column } from "./columns.js";
import type { Message } from "./definition.js";

export const failJobKey = Symbol.for("lockstep.failJob");
export const sparseAllToAllKey = Symbol.for("lockstep.sparseAllToAll");
export const checkpointKey = Symbol.for("lockstep.checkpoint");
export const restoredCommonKey = Symbol.for("lockstep.restoredCommon");

export type Columns = Readonly<Record<string, Column>>;

/** What one rank sends in a sparse all-to-all. It is copied at once. */
export interface Outgoing<Sent extends Columns, Value, Note, Summary> {
  /** All ranks must give the same names, in the same order, and the same classes of typed array. */
  readonly columns?: Sent;
  /** Other values, each with its receiver. */
  readonly messages?: Iterable<readonly [to: number, value: Value]>;
  /** What all ranks need to know of this one, such as whether it has work left. */
  readonly note?: Note;
  /**
   * Folds the notes of all ranks that gave one, in the order of the ranks. It runs once on each thread, in the turn of
   * any of its ranks, so it must be the same on all.
   */
  readonly summarize?: (notes: Note[]) => Summary;
}

export interface Incoming<Sent extends Columns, Value, Summary> {
  /** Each has the runs that were sent to this rank, in the order of their senders. */
  readonly columns: Sent;
  readonly messages: Message<Value>[];
  /** The ranks of a thread share it, so none may change it. */
  readonly summary: Summary;
}

export interface PeerInternals {
  [failJobKey](thrown: unknown): void;
  [sparseAllToAllKey]<Sent extends Columns = Record<never, never>, Value = never, Note = never, Summary = undefined>(
    outgoing: Outgoing<Sent, Value, Note, Summary>,
  ): Promise<Incoming<Sent, Value, Summary>>;
  /** Like `checkpoint`. `common` must be the same on all ranks, and is stored once. */
  [checkpointKey](state: unknown, common: unknown): Promise<void>;
  /** The `common` of the checkpoint from which this run starts. The ranks of a thread share it. */
  readonly [restoredCommonKey]: unknown;
}

export const internalsOf = (peer: object): PeerInternals => peer as PeerInternals;

/** Fails a peer's job from code that nothing awaits. The failure names the peer's rank and superstep. */
export const failJobOf = (peer: object, thrown: unknown): void => internalsOf(peer)[failJobKey](thrown);

/**
 * An all-to-all in which a rank builds, sends and gets nothing for the ranks that it has no data for. One superstep.
 * `allToAll` takes a value for each pair of ranks, and `allGather` gives one.
 */
export const sparseAllToAll = <
  Sent extends Columns = Record<never, never>,
  Value = never,
  Note = never,
  Summary = undefined,
>(
  peer: object,
  outgoing: Outgoing<Sent, Value, Note, Summary>,
): Promise<Incoming<Sent, Value, Summary>> => internalsOf(peer)[sparseAllToAllKey](outgoing);
