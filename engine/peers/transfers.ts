// What a rank asks for when it ends a superstep, and how its thread carries that out: sends, sparse all-to-alls,
// multicasts, reductions and checkpoints. Each starts before the barrier, by announcing where its values are, and
// completes after it, by pulling.
import type { StoredBytes } from "../../io/storage/storage.js";
import { delegatedRefs, planReduction, Reduction, type Combine, type Subtree } from "../runtime/combine-tree.js";
import type { InlineOrRef } from "../runtime/exchange.js";
import type { Host } from "../runtime/host.js";
import { smallSnapshotBytes } from "../runtime/roles.js";
import { decodeCopy, decodeOwned } from "../values/decode.js";
import type { Blocks } from "./blocks.js";
import { joinColumns, type Column, type ColumnKinds } from "./columns.js";
import type { Message } from "./definition.js";
import { MessageBuffer } from "./message-buffer.js";

interface BaseRequest {
  readonly rank: number;
  /** The call in words, such as "called gather(root 0)". Ranks agree exactly when their descriptions are equal. */
  readonly description: string;
}

/** Turns the messages that arrive into a call's result. */
export type Finish = (inbox: Message[]) => unknown;

/** Sends each value to one rank. */
interface SendRequest extends BaseRequest {
  readonly kind: "send";
  readonly outbox: MessageBuffer;
  readonly finish: Finish;
}

/** Sends pieces of columns to blocks, messages to single ranks, and a note to all. */
interface SparseRequest extends BaseRequest {
  readonly kind: "sparse";
  readonly kinds: ColumnKinds;
  readonly pieces: MessageBuffer;
  readonly outbox: MessageBuffer;
  /** The note. */
  readonly bytes: Uint8Array | undefined;
}

export interface SparseResult {
  readonly columns: Record<string, Column>;
  readonly messages: Message[];
  /** One object for all ranks of the thread. The first of them sets the summary. */
  readonly shared: { readonly notes: unknown[]; summary?: { readonly value: unknown } };
}

/** Sends each value to every rank that has a `finish`. */
interface MulticastRequest extends BaseRequest {
  readonly kind: "multicast";
  readonly bytes: Uint8Array | undefined;
  readonly finish: Finish | undefined;
}

interface ReduceRequest extends BaseRequest {
  readonly kind: "reduce";
  /** How many ranks bring a value. */
  readonly size: number;
  /** The rank on whose thread the total is made. */
  readonly root: number;
  readonly isForAll: boolean;
  /** This rank's value and its place in the group. It is absent for a rank outside the group. */
  readonly operand: { readonly position: number; bytes: Uint8Array | undefined; readonly combine: Combine } | undefined;
}

interface CheckpointRequest extends BaseRequest {
  readonly kind: "checkpoint";
  readonly bytes: Uint8Array;
  /** What the states of all ranks have in common. Only rank 0 brings it. */
  readonly common?: Uint8Array;
}

interface ReturnRequest extends BaseRequest {
  readonly kind: "return";
  /** The job's result, which only rank 0 has. */
  readonly json: string | undefined;
}

/** How a rank ended its superstep. */
export type Request =
  SendRequest | SparseRequest | MulticastRequest | ReduceRequest | CheckpointRequest | ReturnRequest;

/** A `MessageBuffer` on its way. */
interface SentBuffer {
  readonly records: InlineOrRef;
  readonly attachments: InlineOrRef[];
}

/** All that the ranks of one thread send to the block that begins with rank `to`. */
interface MessageBatch extends SentBuffer {
  readonly to: number;
}

export type SavedBytes = Uint8Array | StoredBytes;

/**
 * What a thread tells the others through the barrier. The master joins the lists of all threads into the release. A
 * checkpoint's snapshot is this with `saved` alone, so that name and its contents are a stored format.
 */
export interface Announcements {
  readonly blocks?: number[];
  readonly batches?: MessageBatch[];
  readonly pieces?: MessageBatch[];
  readonly multicasts?: SentBuffer[];
  readonly leaves?: Subtree<InlineOrRef>[];
  readonly saved?: { rank: number; content: SavedBytes; common?: SavedBytes }[];
}

/** Gives the result of a thread's `index`th request. It is called once for each, in order. */
export type Results = (index: number) => unknown;

/** One thread's side of an operation, which starts before the barrier and completes after it. */
export interface Transfer {
  readonly announcements: Announcements;
  /** Completes the operation on this thread, given the announcements of all threads. */
  readonly complete: (all: Announcements) => Promise<Results>;
}

/** Inline values reach every container, so a thread may send only this much inline in one superstep, or less among many. */
const maxInlineBytes = 16 * 1024;
/** A value up to this size is always inline, since a reference would be no smaller. */
const alwaysInlineBytes = 48;
const concurrentPulls = 8;

/** One of the ways of an `Exchange`. What cannot be borrowed is taken. */
type Pull = "take" | "receive" | "borrow";

/** Decides which of a thread's values travel inline in one superstep, and hands the rest to the data plane. */
export class InlineBudget {
  private inlineBytesLeft: number;
  private count = 0;

  constructor(
    readonly host: Host,
    /** The thread's ranks, ascending. */
    readonly ranks: ReadonlySet<number>,
    readonly blocks: Blocks,
    /** The superstep in which the values arrive. */
    readonly superstep: number,
  ) {
    this.inlineBytesLeft = Math.min(maxInlineBytes, host.exchange?.largeBytes ?? Infinity);
  }

  /** Returns the bytes themselves while the budget lasts, and then a reference to them. The caller gives them up. */
  inlineOrRef(bytes: Uint8Array, how: "offer" | "publish"): InlineOrRef {
    const { exchange } = this.host;
    if (!exchange || bytes.length <= Math.max(this.inlineBytesLeft, alwaysInlineBytes)) {
      this.inlineBytesLeft -= bytes.length;
      return bytes;
    }
    const [producer] = this.ranks;
    const ref = { producer: producer!, superstep: this.superstep, name: String(this.count++) };
    const location = exchange.share?.(this.superstep, bytes);
    if (location) return { ...ref, location };
    exchange[how](ref, bytes);
    return ref;
  }

  /** Returns the bytes of the values, in order. Only a few pulls run at a time. */
  async collect(values: readonly InlineOrRef[], how: Pull): Promise<Uint8Array[]> {
    const collected = [...values];
    const remote = values.flatMap((value, index) => (value instanceof Uint8Array ? [] : [{ value, index }]));
    // Each thread starts at a different sender, so that no sender serves all of them at once.
    const [own] = this.ranks;
    const start = remote.findIndex(({ value }) => value.producer >= own!);
    const queue = [...remote.splice(Math.max(start, 0)), ...remote].values();
    const exchange = this.host.exchange!;
    const pull = async (): Promise<void> => {
      for (const { value, index } of queue) {
        collected[index] =
          how === "borrow" ? (exchange.borrow?.(value) ?? (await exchange.take(value))) : await exchange[how](value);
      }
    };
    await Promise.all(Array.from({ length: Math.min(concurrentPulls, values.length) }, pull));
    return collected as Uint8Array[];
  }

  send({ records, attachments }: MessageBuffer, how: "offer" | "publish"): SentBuffer {
    return {
      records: this.inlineOrRef(records, how),
      attachments: attachments.map((bytes) => this.inlineOrRef(bytes, how)),
    };
  }

  async collectBuffers(sent: readonly SentBuffer[], how: Pull): Promise<MessageBuffer[]> {
    const contents = await this.collect(
      sent.flatMap(({ records, attachments }) => [records, ...attachments]),
      how,
    );
    let next = 0;
    return sent.map(({ attachments }) => {
      const first = next;
      next += 1 + attachments.length;
      return new MessageBuffer(contents[first], contents.slice(first + 1, next));
    });
  }
}

function bufferAt(buffers: Map<number, MessageBuffer>, rank: number): MessageBuffer {
  let buffer = buffers.get(rank);
  if (buffer === undefined) {
    buffer = new MessageBuffer();
    buffers.set(rank, buffer);
  }
  return buffer;
}

/** Empties the outboxes into one buffer for each receiver, in which the messages are tagged with their senders. */
function byReceiver(outboxes: readonly { rank: number; outbox: MessageBuffer }[]): Map<number, MessageBuffer> {
  const buffers = new Map<number, MessageBuffer>();
  for (const { rank, outbox } of outboxes) outbox.forEach((to, message) => bufferAt(buffers, to).add(rank, message));
  return buffers;
}

/** Buffers on their way to blocks. `arrive` takes the batches of all threads, and gives the buffers for this one. */
interface Dispatch {
  readonly batches: MessageBatch[];
  readonly arrive: (all: readonly MessageBatch[] | undefined, how: Pull) => Promise<MessageBuffer[]>;
}

/** Sends each buffer to its block. Those for this thread's own blocks stay here. */
function dispatch(byBlock: Map<number, MessageBuffer>, budget: InlineBudget): Dispatch {
  const kept: MessageBuffer[] = [];
  const batches: MessageBatch[] = [];
  for (const [to, buffer] of byBlock) {
    if (budget.ranks.has(to)) kept.push(buffer);
    else batches.push({ to, ...budget.send(buffer, "offer") });
  }
  return {
    batches,
    arrive: async (all = [], how) => [
      ...kept.splice(0),
      ...(await budget.collectBuffers(
        all.filter(({ to }) => budget.ranks.has(to)),
        how,
      )),
    ],
  };
}

/**
 * Sends the messages of all of this thread's ranks. In a block's batch, the records for rank `r` are one message with the
 * tag `2r`, and their attachments follow with the tag `2r + 1`.
 */
function dispatchMessages(requests: readonly (SendRequest | SparseRequest)[], budget: InlineBudget): Dispatch {
  const byBlock = new Map<number, MessageBuffer>();
  for (const [to, { records, attachments }] of byReceiver(requests)) {
    const batch = bufferAt(byBlock, budget.blocks.firstOf(to));
    batch.add(2 * to, records);
    for (const attachment of attachments) batch.add(2 * to + 1, attachment);
  }
  return dispatch(byBlock, budget);
}

/** Gives each rank its inbox, once, from the batches of `dispatchMessages`. A message is decoded only then. */
function inboxesIn(batches: readonly MessageBuffer[]): (rank: number) => Message[] {
  const arrived = new Map<number, MessageBuffer[]>();
  for (const batch of batches) {
    batch.forEach((tag, bytes) => {
      const to = tag >>> 1;
      if (!arrived.has(to)) arrived.set(to, []);
      if (tag % 2 === 0) arrived.get(to)!.push(new MessageBuffer(bytes));
      else arrived.get(to)!.at(-1)!.attachments.push(bytes);
    });
  }
  return (rank) => {
    const inbox: Message[] = [];
    for (const buffer of arrived.get(rank)?.splice(0) ?? [])
      buffer.forEach((from, message) => inbox.push({ from, value: decodeOwned(message) }));
    // The sort is stable, and one sender's messages are all in one buffer, so they stay in sending order.
    return inbox.sort((a, b) => a.from - b.from);
  };
}

/** Its `complete` must not refer to the requests, which would keep the sent messages in memory. */
function startSend(requests: readonly SendRequest[], budget: InlineBudget): Transfer {
  const { batches, arrive } = dispatchMessages(requests, budget);
  const receivers = requests.map(({ rank, finish }) => ({ rank, finish }));
  return {
    announcements: { batches },
    async complete(all) {
      const inboxOf = inboxesIn(await arrive(all.batches, "take"));
      return (index) => receivers[index]!.finish(inboxOf(receivers[index]!.rank));
    },
  };
}

function messagesIn(buffers: readonly MessageBuffer[]): { from: number; bytes: Uint8Array }[] {
  const all: { from: number; bytes: Uint8Array }[] = [];
  for (const buffer of buffers) buffer.forEach((from, bytes) => all.push({ from, bytes }));
  return all;
}

/** Publishes the values of this thread's ranks together, for those that have one. */
function publishAll(requests: readonly (MulticastRequest | SparseRequest)[], budget: InlineBudget): SentBuffer[] {
  const buffer = new MessageBuffer();
  for (const { rank, bytes } of requests) if (bytes) buffer.add(rank, bytes);
  return buffer.isEmpty ? [] : [budget.send(buffer, "publish")];
}

/** What all threads have published, in the order of the ranks. A thread pulls it once, however many ranks it has. */
async function receiveAll(
  { multicasts = [] }: Announcements,
  budget: InlineBudget,
): Promise<{ from: number; bytes: Uint8Array }[]> {
  return messagesIn(await budget.collectBuffers(multicasts, "receive")).sort((a, b) => a.from - b.from);
}

function startSparse(requests: readonly SparseRequest[], budget: InlineBudget): Transfer {
  const multicasts = publishAll(requests, budget);
  const messages = dispatchMessages(requests, budget);
  const pieces = dispatch(byReceiver(requests.map(({ rank, pieces }) => ({ rank, outbox: pieces }))), budget);
  const { kinds } = requests[0]!;
  const ranks = [...budget.ranks];
  return {
    announcements: { multicasts, batches: messages.batches, pieces: pieces.batches },
    async complete(all) {
      const [notes, ownMessages, ownPieces] = await Promise.all([
        receiveAll(all, budget),
        messages.arrive(all.batches, "take"),
        // Each rank gets a copy of its runs, so the pieces themselves need not last.
        pieces.arrive(all.pieces, "borrow"),
      ]);
      const shared = { notes: notes.map(({ bytes }) => decodeCopy(bytes)) };
      const inboxOf = inboxesIn(ownMessages);
      const columnsOf = joinColumns(messagesIn(ownPieces), kinds, budget.host.partitions);
      return (index): SparseResult => ({ columns: columnsOf(ranks[index]!), messages: inboxOf(ranks[index]!), shared });
    },
  };
}

/** Decodes one rank's copy of a value that several receive. The last of them may take over the bytes. */
const copyOf = (bytes: Uint8Array, isLast: boolean): unknown => (isLast ? decodeOwned(bytes) : decodeCopy(bytes));

function startMulticast(requests: readonly MulticastRequest[], budget: InlineBudget): Transfer {
  const multicasts = publishAll(requests, budget);
  const finishes = requests.map(({ finish }) => finish);
  const last = finishes.findLastIndex((finish) => finish !== undefined);
  return {
    announcements: { multicasts },
    async complete(all) {
      const values = last < 0 ? [] : await receiveAll(all, budget);
      return (index) =>
        finishes[index]?.(values.map(({ from, bytes }) => ({ from, value: copyOf(bytes, index === last) })));
    },
  };
}

const withoutResults: Transfer["complete"] = () => Promise.resolve(() => undefined);

/** Combines the values of this thread's ranks as far as the tree allows. The rest is combined after the barrier. */
async function startReduce(requests: readonly ReduceRequest[], budget: InlineBudget): Promise<Transfer> {
  const { superstep, ranks } = budget;
  const { exchange } = budget.host;
  const operands = requests.flatMap(({ operand }) => operand ?? []).sort((a, b) => a.position - b.position);
  if (operands.length === 0) return { announcements: {}, complete: withoutResults };
  const reduction = new Reduction(exchange, requests[0]!.size, operands[0]!.combine, superstep - 1);
  for (const operand of operands) {
    await reduction.add({ first: operand.position, count: 1, value: operand.bytes! });
    operand.bytes = undefined;
  }
  const own = reduction.takeSubtrees().map((leaf) => ({ ...leaf, value: budget.inlineOrRef(leaf.value, "offer") }));

  async function complete({ leaves = [] }: Announcements): Promise<Results> {
    const { root, isForAll } = requests[0]!;
    leaves.sort((a, b) => a.first - b.first);
    const plan = await planReduction(exchange, superstep, leaves, root);
    async function getTotal(): Promise<Uint8Array | undefined> {
      if (!isForAll) return ranks.has(root) ? reduction.evaluate(plan) : undefined;
      if (leaves.every(({ value }) => value instanceof Uint8Array)) return reduction.evaluate(plan);
      const ref = { producer: root, superstep, name: "total" };
      if (ranks.has(root)) exchange!.publish(ref, await reduction.evaluate(plan));
      return exchange!.receive(ref);
    }
    // Every thread makes the same plan, and does its share before its ranks go on.
    const delegated = delegatedRefs(plan).filter(({ producer }) => ranks.has(producer));
    const [total] = await Promise.all([getTotal(), ...delegated.map((ref) => reduction.offer(ref))]);
    const receives = requests.map(({ rank, operand }) => (isForAll ? operand !== undefined : rank === root));
    const last = receives.lastIndexOf(true);
    return (index) => (receives[index] ? copyOf(total!, index === last) : undefined);
  }
  return { announcements: { leaves: own }, complete };
}

/** Puts each rank's snapshot into storage, unless it is so small that those of all ranks fit into the commit record. */
async function startCheckpoint(requests: readonly CheckpointRequest[], { host }: InlineBudget): Promise<Transfer> {
  const inlineBytes = Math.max(256, smallSnapshotBytes / 2 / host.partitions);
  const save = async (bytes: Uint8Array): Promise<SavedBytes> =>
    bytes.length <= inlineBytes ? bytes : host.store(bytes);
  const saved = await Promise.all(
    requests.map(async ({ rank, bytes, common }) => ({
      rank,
      content: await save(bytes),
      ...(common && { common: await save(common) }),
    })),
  );
  return { announcements: { saved }, complete: withoutResults };
}

/** The function that starts a transfer, by the kind of its requests. */
export const startBy = {
  send: startSend,
  sparse: startSparse,
  multicast: startMulticast,
  reduce: startReduce,
  checkpoint: startCheckpoint,
};
