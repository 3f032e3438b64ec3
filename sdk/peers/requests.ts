import type { Subtree } from "../engine/combine-tree.js";
import type { Parcel } from "../engine/exchange.js";
import type { StoredBytes } from "../engine/host.js";
import type { Combine } from "../engine/reduction.js";
import type { Outbox } from "./outbox.js";
import type { Message } from "./peer.js";

interface Described {
  readonly rank: number;
  /** Such as "called gather(root 0)". Ranks agree exactly when their descriptions are equal. */
  readonly description: string;
}

/** Each value goes to one rank. */
export interface MailRequest extends Described {
  readonly kind: "mail";
  readonly outbox: Outbox;
  readonly finish: (inbox: Message[]) => unknown;
}

/** Each value goes to every rank that has a `finish`. */
export interface SpreadRequest extends Described {
  readonly kind: "spread";
  readonly bytes: Uint8Array | undefined;
  readonly finish: ((inbox: Message[]) => unknown) | undefined;
}

export interface ReduceRequest extends Described {
  readonly kind: "reduce";
  /** How many ranks bring a value. */
  readonly size: number;
  /** The rank on whose thread the total is made. */
  readonly root: number;
  readonly isForAll: boolean;
  /** Absent outside the group. */
  readonly share: { readonly position: number; bytes: Uint8Array | undefined; readonly combine: Combine } | undefined;
}

export interface CheckpointRequest extends Described {
  readonly kind: "checkpoint";
  readonly bytes: Uint8Array;
}

export interface ReturnRequest extends Described {
  readonly kind: "return";
  /** From rank 0. */
  readonly json: string | undefined;
}

/** How a rank ended its superstep. */
export type Request = MailRequest | SpreadRequest | ReduceRequest | CheckpointRequest | ReturnRequest;

/** All that the ranks of one thread send to one rank. */
export interface Letter {
  readonly to: number;
  readonly records: Parcel;
  readonly attachments: Parcel[];
}

/** What a thread tells the others through the barrier. The master joins the lists of all threads into the release. */
export interface Postings {
  readonly letters?: Letter[];
  readonly spread?: { from: number; parcel: Parcel }[];
  readonly leaves?: Subtree<Parcel>[];
  readonly saved?: SavedRank[];
}

export interface SavedRank {
  readonly rank: number;
  readonly content: Uint8Array | StoredBytes;
}

/** A thread's part. It has nothing but `calls` unless its ranks agree. */
export interface Note {
  /** The ranks by the description of their request. */
  readonly calls: Map<string, number[]>;
  readonly postings?: Postings;
  readonly json?: string;
}

/** Gives the result of a thread's `index`th request. It is called once for each, in order. */
export type Results = (index: number) => unknown;

/** A thread's side of an operation that spans the barrier. */
export interface Departure {
  readonly postings: Postings;
  /** Does this thread's share of the rest, given the postings of all threads. */
  readonly arrive: (all: Postings) => Promise<Results>;
}
