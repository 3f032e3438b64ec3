// What a rank asks for when it ends a superstep, and how its thread carries that out: sends, multicasts, reductions and
// checkpoints. Each starts before the barrier, by announcing where its values are, and completes after it, by pulling.
import { LockstepError } from "../../base/errors.js";
import { resized } from "../../base/resized.js";
import type { StoredBytes } from "../../io/storage/storage.js";
import { delegatedRefs, planReduction, Reduction, type Combine, type Subtree } from "../runtime/combine-tree.js";
import { largeValueBytes, type InlineOrRef } from "../runtime/exchange.js";
import type { Host } from "../runtime/host.js";
import { smallSnapshotBytes } from "../runtime/roles.js";
import { ByteReader, decodeCopy, decodeOwned } from "../values/decode.js";
import { maxEncodedBytes } from "../values/format.js";
import type { Message } from "./definition.js";

/** A record's header is two varints. */
const maxHeaderBytes = 10;

/**
 * A list of encoded messages, each tagged with a rank: the receiver's before it is sent, and the sender's after. A
 * small message is packed into a record of the rank, the length and the bytes. A large one is kept as an attachment, so
 * that it is never copied, and its record has length 0.
 */
export class MessageBuffer {
  private length: number;

  constructor(
    private bytes: Uint8Array = new Uint8Array(0),
    readonly attachments: Uint8Array[] = [],
  ) {
    this.length = bytes.length;
  }

  get records(): Uint8Array {
    return this.bytes.subarray(0, this.length);
  }

  get isEmpty(): boolean {
    return this.length === 0;
  }

  add(rank: number, message: Uint8Array): void {
    const packedBytes = message.length < largeValueBytes ? message.length : 0;
    this.reserve(maxHeaderBytes + packedBytes);
    this.varint(rank);
    this.varint(packedBytes);
    if (packedBytes > 0) this.bytes.set(message, this.length);
    else this.attachments.push(message);
    this.length += packedBytes;
  }

  forEach(visit: (rank: number, message: Uint8Array) => void): void {
    const input = new ByteReader(this.records);
    for (let attached = 0; input.remaining > 0;) {
      const rank = input.varint();
      const length = input.varint();
      visit(rank, length > 0 ? input.bytes.subarray(input.skip(length), input.offset) : this.attachments[attached++]!);
    }
  }

  private varint(value: number): void {
    for (; value > 0x7f; value >>>= 7) this.bytes[this.length++] = (value & 0x7f) | 0x80;
    this.bytes[this.length++] = value;
  }

  private reserve(byteLength: number): void {
    const neededBytes = this.length + byteLength;
    if (neededBytes <= this.bytes.length) return;
    if (neededBytes > maxEncodedBytes) {
      throw new LockstepError("too-large", "Small messages come to over 2 GiB in one superstep. Call sync more often.");
    }
    const capacity = Math.min(maxEncodedBytes, Math.max(64, neededBytes, 2 * this.length));
    this.bytes = resized(this.bytes, this.length, capacity);
  }
}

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
}

interface ReturnRequest extends BaseRequest {
  readonly kind: "return";
  /** The job's result, which only rank 0 has. */
  readonly json: string | undefined;
}

/** How a rank ended its superstep. */
export type Request = SendRequest | MulticastRequest | ReduceRequest | CheckpointRequest | ReturnRequest;

/** All that the ranks of one thread send to one rank. */
interface MessageBatch {
  readonly to: number;
  readonly records: InlineOrRef;
  readonly attachments: InlineOrRef[];
}

/**
 * What a thread tells the others through the barrier. The master joins the lists of all threads into the release. A
 * checkpoint's snapshot is this with `saved` alone, so that name and its contents are a stored format.
 */
export interface Announcements {
  readonly batches?: MessageBatch[];
  readonly multicasts?: { from: number; value: InlineOrRef }[];
  readonly leaves?: Subtree<InlineOrRef>[];
  readonly saved?: { rank: number; content: Uint8Array | StoredBytes }[];
}

/** Gives the result of a thread's `index`th request. It is called once for each, in order. */
export type Results = (index: number) => unknown;

/** One thread's side of an operation, which starts before the barrier and completes after it. */
export interface Transfer {
  readonly announcements: Announcements;
  /** Completes the operation on this thread, given the announcements of all threads. */
  readonly complete: (all: Announcements) => Promise<Results>;
}

/** Inline values reach every container, so a thread may send only this much inline in one superstep. */
const maxInlineBytes = 16 * 1024;
/** A value up to this size is always inline, since a reference would be no smaller. */
const alwaysInlineBytes = 48;
const concurrentPulls = 8;

/** Decides which of a thread's values travel inline in one superstep, and hands the rest to the data plane. */
export class InlineBudget {
  private inlineBytesLeft = maxInlineBytes;
  private count = 0;

  constructor(
    readonly host: Host,
    /** The thread's ranks, ascending. */
    readonly ranks: ReadonlySet<number>,
    /** The superstep in which the values arrive. */
    readonly superstep: number,
  ) {}

  /** Returns the bytes themselves while the budget lasts, and then a reference to them. The caller gives them up. */
  inlineOrRef(bytes: Uint8Array, how: "offer" | "publish"): InlineOrRef {
    const { exchange } = this.host;
    if (!exchange || bytes.length <= Math.max(this.inlineBytesLeft, alwaysInlineBytes)) {
      this.inlineBytesLeft -= bytes.length;
      return bytes;
    }
    const [producer] = this.ranks;
    const ref = { producer: producer!, superstep: this.superstep, name: String(this.count++) };
    exchange[how](ref, bytes);
    return ref;
  }

  /** Returns the bytes of the values, in order. Only a few pulls run at a time. */
  async collect(values: readonly InlineOrRef[], how: "take" | "receive"): Promise<Uint8Array[]> {
    const collected = [...values];
    const remote = values.flatMap((value, index) => (value instanceof Uint8Array ? [] : [{ value, index }]));
    // Each thread starts at a different sender, so that no sender serves all of them at once.
    const [own] = this.ranks;
    const start = remote.findIndex(({ value }) => value.producer >= own!);
    const queue = [...remote.splice(Math.max(start, 0)), ...remote].values();
    const pull = async (): Promise<void> => {
      for (const { value, index } of queue) collected[index] = await this.host.exchange![how](value);
    };
    await Promise.all(Array.from({ length: Math.min(concurrentPulls, values.length) }, pull));
    return collected as Uint8Array[];
  }
}

/** Sends each receiver one batch from all of this thread's ranks. Messages between those ranks stay on the thread. */
function startSend(requests: readonly SendRequest[], budget: InlineBudget): Transfer {
  const byReceiver = new Map<number, MessageBuffer>();
  for (const { rank, outbox } of requests) {
    outbox.forEach((to, message) => {
      if (!byReceiver.has(to)) byReceiver.set(to, new MessageBuffer());
      byReceiver.get(to)!.add(rank, message);
    });
  }
  const arrived = new Map(requests.map(({ rank }): [number, MessageBuffer[]] => [rank, []]));
  const batches: MessageBatch[] = [];
  for (const [to, buffer] of byReceiver) {
    if (arrived.has(to)) arrived.get(to)!.push(buffer);
    else {
      const attachments = buffer.attachments.map((bytes) => budget.inlineOrRef(bytes, "offer"));
      batches.push({ to, records: budget.inlineOrRef(buffer.records, "offer"), attachments });
    }
  }
  const finishes = requests.map(({ finish }) => finish);
  return { announcements: { batches }, complete: completeSend(arrived, finishes, budget) };
}

/** This closure is made outside `startSend`, so that it does not keep the sent messages in memory. */
function completeSend(
  arrived: Map<number, MessageBuffer[]>,
  finishes: readonly Finish[],
  budget: InlineBudget,
): Transfer["complete"] {
  return async ({ batches = [] }) => {
    const own = batches.filter(({ to }) => arrived.has(to));
    const contents = await budget.collect(
      own.flatMap(({ records, attachments }) => [records, ...attachments]),
      "take",
    );
    for (const { to, attachments } of own) {
      const [records, ...attached] = contents.splice(0, 1 + attachments.length);
      arrived.get(to)!.push(new MessageBuffer(records, attached));
    }
    const buffers = [...arrived.values()];
    return (index) => {
      const inbox: Message[] = [];
      for (const buffer of buffers[index]!.splice(0))
        buffer.forEach((from, message) => inbox.push({ from, value: decodeOwned(message) }));
      // The sort is stable, and one sender's messages are all in one batch, so they stay in sending order.
      return finishes[index]!(inbox.sort((a, b) => a.from - b.from));
    };
  };
}

/** Decodes one rank's copy of a value that several receive. The last of them may take over the bytes. */
const copyOf = (bytes: Uint8Array, isLast: boolean): unknown => (isLast ? decodeOwned(bytes) : decodeCopy(bytes));

/** Sends values to many ranks. A thread pulls each once, however many of its ranks want it. */
function startMulticast(requests: readonly MulticastRequest[], budget: InlineBudget): Transfer {
  const multicasts = requests.flatMap(({ rank, bytes }) =>
    bytes ? [{ from: rank, value: budget.inlineOrRef(bytes, "publish") }] : [],
  );
  const finishes = requests.map(({ finish }) => finish);
  const last = finishes.findLastIndex((finish) => finish !== undefined);
  return {
    announcements: { multicasts },
    async complete({ multicasts: all = [] }) {
      const contents = await budget.collect(last < 0 ? [] : all.map(({ value }) => value), "receive");
      return (index) =>
        finishes[index]?.(all.map(({ from }, at) => ({ from, value: copyOf(contents[at]!, index === last) })));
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
  const saved = await Promise.all(
    requests.map(async ({ rank, bytes }) => ({
      rank,
      content: bytes.length <= inlineBytes ? bytes : await host.store(bytes),
    })),
  );
  return { announcements: { saved }, complete: withoutResults };
}

/** The function that starts a transfer, by the kind of its requests. */
export const startBy = { send: startSend, multicast: startMulticast, reduce: startReduce, checkpoint: startCheckpoint };
