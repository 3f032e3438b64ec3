// Carries out the requests of one thread's ranks: sends, multicasts, reductions and checkpoints. Each starts before the
// barrier, by announcing where its values are, and completes after it, by pulling what this thread needs.
import {
  bytesOf,
  combineOperands,
  CombineTree,
  delegatedRefs,
  evaluatePlan,
  offerPlanResult,
  planReduction,
  type Combine,
  type Operand,
} from "../runtime/combine-tree.js";
import type { Exchange, InlineOrRef, ReductionPlan } from "../runtime/exchange.js";
import type { Host } from "../runtime/host.js";
import { smallSnapshotBytes } from "../runtime/roles.js";
import { decodeCopy, decodeOwned, decodeValue } from "../values/decode.js";
import { encodeExactly } from "../values/encode.js";
import type { Message } from "./definition.js";
import {
  MessageBuffer,
  type Announcements,
  type CheckpointRequest,
  type MessageBatch,
  type MulticastRequest,
  type ReduceRequest,
  type Results,
  type SavedRank,
  type SendRequest,
  type Transfer,
} from "./requests.js";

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
    readonly exchange: Exchange | undefined,
    /** The thread's ranks, ascending. */
    readonly ranks: ReadonlySet<number>,
    /** The superstep in which the values arrive. */
    readonly superstep: number,
  ) {}

  /** Returns the bytes themselves while the budget lasts, and then a reference to them. The caller gives them up. */
  inlineOrRef(bytes: Uint8Array, how: "offer" | "publish"): InlineOrRef {
    if (!this.exchange || bytes.length <= Math.max(this.inlineBytesLeft, alwaysInlineBytes)) {
      this.inlineBytesLeft -= bytes.length;
      return bytes;
    }
    const [holder] = this.ranks;
    const ref = { holder: holder!, superstep: this.superstep, name: String(this.count++) };
    this.exchange[how](ref, bytes);
    return ref;
  }

  /** Returns the bytes of the values, in order. Only a few pulls run at a time. */
  async collect(values: readonly InlineOrRef[], how: "take" | "receive"): Promise<Uint8Array[]> {
    const collected = [...values];
    const remote = values.flatMap((value, index) => (value instanceof Uint8Array ? [] : [{ value, index }]));
    // Each thread starts at a different sender, so that no sender serves all of them at once.
    const [own] = this.ranks;
    const start = remote.findIndex(({ value }) => value.holder >= own!);
    const queue = [...remote.splice(Math.max(start, 0)), ...remote].values();
    const pull = async (): Promise<void> => {
      for (const { value, index } of queue) collected[index] = await this.exchange![how](value);
    };
    await Promise.all(Array.from({ length: Math.min(concurrentPulls, values.length) }, pull));
    return collected as Uint8Array[];
  }
}

/** Sends each receiver one batch from all of this thread's ranks. Messages between those ranks stay on the thread. */
export function startSend(requests: readonly SendRequest[], budget: InlineBudget): Transfer {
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
  return {
    announcements: { batches },
    complete: completeSend(
      arrived,
      requests.map(({ finish }) => finish),
      budget,
    ),
  };
}

/** This closure is made outside `startSend`, so that it does not keep the sent messages in memory. */
function completeSend(
  arrived: Map<number, MessageBuffer[]>,
  finishes: readonly SendRequest["finish"][],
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
      for (const buffer of buffers[index]!.splice(0)) buffer.decodeInto(inbox);
      // The sort is stable, and one sender's messages are all in one batch, so they stay in sending order.
      return finishes[index]!(inbox.sort((a, b) => a.from - b.from));
    };
  };
}

/** Decodes one rank's copy of a value that several receive. The last of them may take over the bytes. */
const copyOf = (bytes: Uint8Array, isLast: boolean): unknown => (isLast ? decodeOwned(bytes) : decodeCopy(bytes));

/** Sends values to many ranks. A thread pulls each once, however many of its ranks want it. */
export function startMulticast(requests: readonly MulticastRequest[], budget: InlineBudget): Transfer {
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

/** Combines the values of this thread's ranks as far as the tree allows. The rest is combined after the barrier. */
export async function startReduce(requests: readonly ReduceRequest[], budget: InlineBudget): Promise<Transfer> {
  const operands = requests.flatMap(({ operand }) => operand ?? []).sort((a, b) => a.position - b.position);
  if (operands.length === 0) return { announcements: {}, complete: () => Promise.resolve(() => undefined) };
  const { combine } = operands[0]!;
  const tree = new CombineTree<Operand>(requests[0]!.size, (a, b) => combineOperands(combine, a, b));
  for (const operand of operands) {
    await tree.add({ first: operand.position, count: 1, value: operand.bytes! });
    operand.bytes = undefined;
  }
  const leaves = tree.subtrees.splice(0).map(({ first, count, value }) => ({
    first,
    count,
    value: budget.inlineOrRef(bytesOf(value), "offer"),
  }));
  return { announcements: { leaves }, complete: (all) => completeReduce(requests, budget, combine, all) };
}

async function completeReduce(
  requests: readonly ReduceRequest[],
  budget: InlineBudget,
  combine: Combine,
  { leaves = [] }: Announcements,
): Promise<Results> {
  const { exchange, superstep, ranks } = budget;
  const { size, root, isForAll } = requests[0]!;
  leaves.sort((a, b) => a.first - b.first);
  const plan = await planReduction(exchange, superstep, leaves, size, root);
  const isSmall = leaves.every(({ value }) => value instanceof Uint8Array);
  // Every thread makes the same plan, and does its share before its ranks go on.
  const delegated = delegatedRefs(plan).filter(({ holder }) => ranks.has(holder));
  const [total] = await Promise.all([
    totalOf(plan, isSmall),
    ...delegated.map((ref) => offerPlanResult(exchange!, ref, combine)),
  ]);
  const receives = requests.map(({ rank, operand }) => (isForAll ? operand !== undefined : rank === root));
  const last = receives.lastIndexOf(true);
  return (index) => (receives[index] ? copyOf(total!, index === last) : undefined);

  async function totalOf(top: ReductionPlan, isAllInline: boolean): Promise<Uint8Array | undefined> {
    const make = (): Promise<Uint8Array> => evaluatePlan(exchange, top, combine);
    if (!isForAll) return ranks.has(root) ? make() : undefined;
    if (isAllInline) return make();
    const ref = { holder: root, superstep, name: "total" };
    if (ranks.has(root)) exchange!.publish(ref, await make());
    return exchange!.receive(ref);
  }
}

/** What a rank saves in a checkpoint: its state, and the messages that it has not yet synced. */
export interface RankSnapshot {
  readonly state: unknown;
  readonly outbox: MessageBuffer;
}

interface StoredSnapshot {
  readonly state: unknown;
  readonly records: Uint8Array;
  readonly attachments: Uint8Array[];
}

export const encodeSnapshot = ({ state, outbox: { records, attachments } }: RankSnapshot): Uint8Array =>
  encodeExactly({ state, records, attachments } satisfies StoredSnapshot, "checkpoint");

export async function readSnapshot(host: Host, { content }: SavedRank): Promise<RankSnapshot> {
  // Each typed array gets a buffer of its own, as one that the job had made itself would have.
  const stored = decodeValue(content instanceof Uint8Array ? content : await host.read(content));
  const { state, records, attachments } = stored as StoredSnapshot;
  return { state, outbox: new MessageBuffer(records, attachments) };
}

/** Puts each rank's snapshot into storage, unless it is so small that those of all ranks fit into the commit record. */
export async function startCheckpoint(requests: readonly CheckpointRequest[], host: Host): Promise<Transfer> {
  const inlineBytes = Math.max(256, smallSnapshotBytes / 2 / host.partitions);
  const saved = await Promise.all(
    requests.map(async ({ rank, bytes }) => ({
      rank,
      content: bytes.length <= inlineBytes ? bytes : await host.store(bytes),
    })),
  );
  return { announcements: { saved }, complete: () => Promise.resolve(() => undefined) };
}
