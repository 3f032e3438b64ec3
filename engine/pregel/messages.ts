// The messages of a vertex program: collected by the sender's `Outbox`, exchanged in a sparse all-to-all, and
// sorted by vertex in the receiver's `Inbox`.
import { inspect } from "node:util";
import { LockstepError } from "../../base/errors.js";
import { resized } from "../../base/resized.js";
import { IdDictionary } from "../../io/input/edges/id-dictionary.js";
import type { IdList } from "../../io/input/records/partition.js";
import { grownTo } from "../graph/arrays.js";
import { countUpTo, idCount, idValue, isInteger, oneId, pickIds } from "../graph/ids.js";
import { columnOf, groupByRank, runOfEach } from "../graph/runs.js";
import type { Column, Numbers } from "../peers/columns.js";
import type { Combine } from "../runtime/combine-tree.js";
import { discard } from "../values/buffers.js";
import type { LocalGraph } from "./local-graph.js";
import { ValueList, type PackedValues } from "./value-list.js";

/** Messages in order of arrival, each with a numbered address. With a combiner, an address has one message. */
class MessageList {
  readonly messages: ValueList;
  private addressOf: Uint32Array;
  /** For each address, one more than the index of its combined message, or 0 if it has none. */
  private combinedAt: Uint32Array;

  constructor(
    addresses: number,
    private readonly combine: Combine | undefined,
  ) {
    const capacity = combine ? addresses : 0;
    this.messages = new ValueList(new Float64Array(capacity));
    this.messages.clear();
    this.addressOf = new Uint32Array(capacity);
    this.combinedAt = new Uint32Array(capacity);
  }

  /** The address of each message. */
  addresses(): Uint32Array {
    return this.addressOf.subarray(0, this.messages.length);
  }

  /** Allows `addForEach` the addresses below `count`. */
  reserve(count: number): void {
    if (this.combine) this.combinedAt = grownTo(this.combinedAt, count);
  }

  add(address: number, message: unknown): void {
    const { messages, combine } = this;
    if (combine !== undefined) {
      if (address >= this.combinedAt.length)
        this.combinedAt = resized(this.combinedAt, this.combinedAt.length, 2 * address + 1);
      const index = this.combinedAt[address]! - 1;
      if (index >= 0) return messages.set(index, combine(messages.get(index), message));
      this.combinedAt[address] = messages.length + 1;
    }
    const { length } = messages;
    if (length === this.addressOf.length)
      this.addressOf = resized(this.addressOf, length, Math.ceil(1.5 * length) + 64);
    this.addressOf[length] = address;
    messages.push(message);
  }

  /** Adds one message for each of `addresses` from `first` up to `end`, all of which must be reserved. */
  addForEach(addresses: Uint32Array, first: number, end: number, message: unknown): void {
    let at = typeof message === "number" ? this.combineNumber(addresses, first, end, message) : first;
    for (; at < end; at++) this.add(addresses[at]!, message);
  }

  clear(): void {
    const { combinedAt, addressOf, messages } = this;
    if (this.combine) for (let at = 0; at < messages.length; at++) combinedAt[addressOf[at]!] = 0;
    messages.clear();
  }

  /** A fast path of `add` that boxes nothing, for as long as all messages are numbers. It returns where it stopped. */
  private combineNumber(addresses: Uint32Array, first: number, end: number, message: number): number {
    const { messages, combine, combinedAt, addressOf } = this;
    const numbers = messages.asNumbers();
    const capacity = Math.min(addressOf.length, numbers?.length ?? 0) - messages.length;
    if (combine === undefined || numbers === undefined || capacity < end - first) return first;
    for (let at = first; at < end; at++) {
      const address = addresses[at]!;
      const index = combinedAt[address]! - 1;
      if (index < 0) {
        addressOf[messages.length] = address;
        numbers[messages.length] = message;
        messages.length++;
        combinedAt[address] = messages.length;
        continue;
      }
      const combined = combine(numbers[index], message);
      if (typeof combined !== "number") {
        messages.set(index, combined);
        return at + 1;
      }
      numbers[index] = combined;
    }
    return end;
  }
}

/** Messages that one or more ranks have sent to another in a superstep. Checkpoints hold them. */
export interface VertexMessages {
  /** Each target: a vertex that the receiver was built with, or the count of those plus an index into `named`. */
  readonly to: Uint32Array;
  readonly messages: PackedValues;
  /** Targets that no edge of the sender led to when the graph was built, and that it therefore knows only by id. */
  readonly named: IdList;
}

/** Each message's `to`, and the messages themselves if all of the sender's are numbers. */
export type MailColumns = Readonly<{ to: Column<Uint32Array>; numbers: Column<Float64Array> }>;

/** What one rank has for another that fits no column: messages that are not all numbers, or targets by id. */
export type MailExtras = Partial<{ messages: unknown[]; named: IdList }>;

const noIds: IdList = { bytes: new Uint8Array(0), offsets: Uint32Array.of(0) };
const noNumbers = columnOf({ ranks: new Uint32Array(0), starts: Uint32Array.of(0) }, new Float64Array(0));

/** Puts together what has arrived, in the order of the senders. `extras` has those of each sender that sent any. */
export function mailIn({ to, numbers }: MailColumns, extras: ReadonlyMap<number, MailExtras>): VertexMessages[] {
  if (to.values.length === 0) return [];
  if (extras.size === 0) return [{ to: to.values, messages: numbers.values, named: noIds }];
  const runOf = <Values extends Numbers>({ starts, values }: Column<Values>, run: number): Values =>
    values.subarray(starts[run], starts[run + 1]) as Values;
  let nextNumbers = 0;
  return Array.from(to.ranks, (sender, run) => {
    const { messages, named = noIds } = extras.get(sender) ?? {};
    return { to: runOf(to, run), messages: messages ?? runOf(numbers, nextNumbers++), named };
  });
}

const noSuchVertex = (id: string): LockstepError =>
  new LockstepError("invalid", `A message was sent to ${id}, which is not a vertex of the graph.`);

/** Collects what a rank's vertices send. An address is a slot, or the slot count plus an index into `named`. */
export class Outbox {
  private readonly list: MessageList;
  private readonly ownerOfSlot: Uint16Array;
  private named = new IdDictionary();
  private targets: Uint32Array;

  constructor(
    private readonly graph: LocalGraph,
    combine: Combine | undefined,
  ) {
    const { numbers, owners } = graph.slots;
    this.targets = graph.edges.targets;
    this.list = new MessageList(numbers.length, combine);
    this.ownerOfSlot = runOfEach(owners).map((run) => owners.ranks[run]!);
  }

  /** Must be called before each round, since the graph may have changed. */
  open(): void {
    this.targets = this.graph.edges.targets;
    this.list.reserve(this.graph.slotIds.count);
  }

  /** Sends along the edges from `first` up to `end`. */
  sendAlong(first: number, end: number, message: unknown): void {
    this.list.addForEach(this.targets, first, end, message);
  }

  sendTo(to: unknown, message: unknown): void {
    if (typeof to !== "string" && typeof to !== "bigint" && !Number.isSafeInteger(to)) throw noSuchVertex(inspect(to));
    const { isNumeric } = this.graph.vertices;
    const id = oneId(String(to));
    if (isNumeric && !isInteger(id, 0)) throw noSuchVertex(inspect(to));
    const { slotIds } = this.graph;
    const slot = slotIds.find(id, 0);
    this.list.add(slot >= 0 ? slot : slotIds.count + this.named.add(id.bytes, 0, id.bytes.length), message);
  }

  /** Empties the outbox into columns, and extras for the ranks that need them. */
  take(): { columns: MailColumns; extras: Map<number, MailExtras> } {
    const { list, ownerOfSlot } = this;
    const { firsts, splitters, isNumeric } = this.graph.vertices;
    const { numbers } = this.graph.slots;
    const addresses = this.nameAddedSlots(list.addresses());
    const named = this.named.list();
    const ownerOfNamed = new Uint32Array(idCount(named)).map((_, index) =>
      countUpTo(splitters, named, index, isNumeric),
    );
    const owners = new Uint32Array(addresses.length);
    for (let at = 0; at < owners.length; at++) {
      const address = addresses[at]!;
      owners[at] = address < numbers.length ? ownerOfSlot[address]! : ownerOfNamed[address - numbers.length]!;
    }
    const { order, ...runs } = groupByRank(owners);
    // The owners are no longer needed, so their memory is used again.
    const to = owners;
    const messages = list.messages.pick(order);
    const extras = new Map<number, MailExtras>();
    runs.ranks.forEach((rank, run) => {
      const start = runs.starts[run]!;
      const end = runs.starts[run + 1]!;
      const first = firsts[rank]!;
      const count = firsts[rank + 1]! - first;
      const names: number[] = [];
      for (let at = start; at < end; at++) {
        const address = addresses[order[at]!]!;
        if (address < numbers.length) to[at] = numbers[address]! - first;
        else {
          to[at] = count + names.length;
          names.push(address - numbers.length);
        }
      }
      if (Array.isArray(messages)) extras.set(rank, { messages: messages.slice(start, end) });
      if (names.length > 0) extras.set(rank, { ...extras.get(rank), named: pickIds(named, new Uint32Array(names)) });
    });
    discard(order);
    list.clear();
    if (this.named.size > 0) this.named = new IdDictionary();
    const columns = { to: columnOf(runs, to), numbers: Array.isArray(messages) ? noNumbers : columnOf(runs, messages) };
    return { columns, extras };
  }

  /**
   * A slot that was added after the graph was built has no number that its owner knows, so its messages go by id. This
   * gives addresses that are each a built slot, or the count of those plus an index into `named`.
   */
  private nameAddedSlots(addresses: Uint32Array): Uint32Array {
    const { list, count, sortedCount: built } = this.graph.slotIds;
    if (count === built) return addresses;
    return addresses.map((address) => {
      if (address < built) return address;
      if (address >= count) return built + address - count;
      return built + this.named.add(list.bytes, list.offsets[address]!, list.offsets[address + 1]!);
    });
  }
}

/** Sorts a superstep's messages by vertex, in time that does not grow with the vertices that get none. */
export class Inbox {
  private readonly list: MessageList;
  /** Each vertex's messages are a chain. A link is one more than a message's index, and 0 ends the chain. */
  private heads: Uint32Array;
  private links = new Uint32Array(0);

  constructor(
    private readonly graph: LocalGraph,
    combine: Combine | undefined,
  ) {
    this.heads = new Uint32Array(graph.ids.count);
    this.list = new MessageList(this.heads.length, combine);
  }

  /** Gives the vertex of each message. `take` must be called for each of them before the next `fill`. */
  fill(batches: readonly VertexMessages[]): Uint32Array {
    this.heads = grownTo(this.heads, this.graph.ids.count);
    const { list, heads } = this;
    list.clear();
    for (const batch of batches) this.unpack(batch);
    const addresses = list.addresses();
    if (this.links.length < addresses.length) this.links = resized(this.links, 0, addresses.length);
    const { links } = this;
    for (let index = addresses.length - 1; index >= 0; index--) {
      links[index] = heads[addresses[index]!]!;
      heads[addresses[index]!] = index + 1;
    }
    return addresses;
  }

  take(vertex: number): unknown[] {
    const { links, heads, list } = this;
    const head = heads[vertex]!;
    if (head === 0) return [];
    heads[vertex] = 0;
    const messages = [list.messages.get(head - 1)];
    for (let link = links[head - 1]!; link > 0; link = links[link - 1]!) messages.push(list.messages.get(link - 1));
    return messages;
  }

  /** A message to a removed vertex is dropped. One to an id that has never been a vertex is a mistake. */
  private unpack({ to, messages, named }: VertexMessages): void {
    const { list } = this;
    const { ids, isRemoved } = this.graph;
    const { isNumeric } = this.graph.vertices;
    const count = ids.sortedCount;
    for (let at = 0; at < to.length; at++) {
      const vertex = to[at]! < count ? to[at]! : ids.find(named, to[at]! - count);
      if (vertex < 0) throw noSuchVertex(inspect(idValue(named, to[at]! - count, isNumeric)));
      if (isRemoved === undefined || isRemoved[vertex] === 0) list.add(vertex, messages[at]);
    }
  }
}
