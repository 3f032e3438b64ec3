// The messages of a vertex program: collected by the sender's `Outbox`, exchanged in one batch for each pair of ranks,
// and sorted by vertex in the receiver's `Inbox`.
import { inspect } from "node:util";
import { LockstepError } from "../../base/errors.js";
import { resized } from "../../base/resized.js";
import { IdDictionary } from "../../io/input/edges/id-dictionary.js";
import type { IdList } from "../../io/input/records/partition.js";
import { groupBy, pick, splitAt } from "../graph/arrays.js";
import type { Graph, Vertices } from "../graph/graph.js";
import { countUpTo, findId, idCount, idValue, isInteger, oneId, pickIds } from "../graph/ids.js";
import type { Combine } from "../runtime/combine-tree.js";
import { discard } from "../values/buffers.js";

/** A list of values in the form in which it is sent and stored. */
export type PackedValues = Float64Array | unknown[];

/** A growing list of values, which is a typed array for as long as all are numbers. */
export class ValueList {
  length: number;
  private numbers: Float64Array;
  private others: unknown[] | undefined;

  constructor(packed: PackedValues = new Float64Array(0)) {
    this.length = packed.length;
    this.numbers = Array.isArray(packed) ? new Float64Array(0) : packed;
    this.others = Array.isArray(packed) ? packed : undefined;
  }

  get(index: number): unknown {
    return this.others === undefined ? this.numbers[index] : this.others[index];
  }

  set(index: number, value: unknown): void {
    if (this.others === undefined && typeof value === "number") this.numbers[index] = value;
    else {
      this.others ??= Array.from(this.numbers.subarray(0, this.length));
      this.others[index] = value;
    }
  }

  /** The backing array, if all values are numbers. It is valid until the list grows or gets anything but a number. */
  asNumbers(): Float64Array | undefined {
    return this.others === undefined ? this.numbers : undefined;
  }

  push(value: unknown): void {
    const { length } = this;
    if (this.others === undefined && length === this.numbers.length) {
      this.numbers = resized(this.numbers, length, Math.ceil(1.5 * length) + 64);
    }
    this.set(this.length++, value);
  }

  clear(): void {
    this.length = 0;
    this.others = undefined;
  }

  packed(): PackedValues {
    return this.others ?? this.numbers.subarray(0, this.length);
  }

  pick(indices: Uint32Array): PackedValues {
    const { others } = this;
    return others === undefined ? pick(this.numbers, indices) : Array.from(indices, (index) => others[index]);
  }
}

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

  /** Adds one message for each of `addresses` from `first` up to `end`, none of them beyond the constructor's count. */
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

/** One superstep's messages from one rank to another. */
export interface VertexMessages {
  /** The target of each message: a vertex of the receiver, or its vertex count plus an index into `named`. */
  readonly to: Uint32Array;
  readonly messages: PackedValues;
  /** Targets that no edge of the sender leads to, and that it therefore knows only by id. */
  readonly named: IdList;
}

const noSuchVertex = (id: string): LockstepError =>
  new LockstepError("invalid", `A message was sent to ${id}, which is not a vertex of the graph.`);

/** Collects what a rank's vertices send. An address is a slot, or the slot count plus an index into `named`. */
export class Outbox {
  private readonly list: MessageList;
  private readonly ownerOfSlot: Uint16Array;
  private named = new IdDictionary();

  constructor(
    private readonly graph: Graph,
    private readonly slotIds: IdList,
    combine: Combine | undefined,
  ) {
    const { numbers, starts } = graph.slots;
    this.list = new MessageList(numbers.length, combine);
    this.ownerOfSlot = new Uint16Array(numbers.length);
    starts.forEach((start, rank) => this.ownerOfSlot.fill(rank, start, starts[rank + 1] ?? start));
  }

  /** Sends along the edges from `first` up to `end`. */
  sendAlong(first: number, end: number, message: unknown): void {
    this.list.addForEach(this.graph.targets, first, end, message);
  }

  sendTo(to: unknown, message: unknown): void {
    if (typeof to !== "string" && typeof to !== "bigint" && !Number.isSafeInteger(to)) throw noSuchVertex(inspect(to));
    const { isNumeric } = this.graph.vertices;
    const id = oneId(String(to));
    if (isNumeric && !isInteger(id, 0)) throw noSuchVertex(inspect(to));
    const slot = findId(this.slotIds, id, 0, isNumeric);
    this.list.add(slot >= 0 ? slot : this.ownerOfSlot.length + this.named.add(id.bytes, 0, id.bytes.length), message);
  }

  /** Empties the outbox into one batch for each rank. */
  take(): VertexMessages[] {
    const { list, ownerOfSlot } = this;
    const { firsts, splitters, isNumeric } = this.graph.vertices;
    const { numbers } = this.graph.slots;
    const named = this.named.list();
    const ownerOfNamed = new Uint32Array(idCount(named)).map((_, index) =>
      countUpTo(splitters, named, index, isNumeric),
    );
    const addresses = list.addresses();
    const owners = new Uint32Array(addresses.length);
    for (let at = 0; at < owners.length; at++) {
      const address = addresses[at]!;
      owners[at] = address < numbers.length ? ownerOfSlot[address]! : ownerOfNamed[address - numbers.length]!;
    }
    const { offsets, order } = groupBy(owners, firsts.length - 1);
    const batches = splitAt(order, offsets).map((indices, rank) => {
      const to = owners.subarray(offsets[rank], offsets[rank + 1]);
      const first = firsts[rank]!;
      const count = firsts[rank + 1]! - first;
      const names: number[] = [];
      for (let at = 0; at < indices.length; at++) {
        const address = addresses[indices[at]!]!;
        if (address < numbers.length) to[at] = numbers[address]! - first;
        else {
          to[at] = count + names.length;
          names.push(address - numbers.length);
        }
      }
      return { to, messages: list.messages.pick(indices), named: pickIds(named, Uint32Array.from(names)) };
    });
    discard(order);
    list.clear();
    if (this.named.size > 0) this.named = new IdDictionary();
    return batches;
  }
}

/** Sorts a superstep's messages by vertex, in time that does not grow with the vertices that get none. */
export class Inbox {
  private readonly list: MessageList;
  /** Each vertex's messages are a chain. A link is one more than a message's index, and 0 ends the chain. */
  private readonly heads: Uint32Array;
  private links = new Uint32Array(0);

  constructor(
    private readonly vertices: Vertices,
    combine: Combine | undefined,
  ) {
    this.heads = new Uint32Array(idCount(vertices.ids));
    this.list = new MessageList(this.heads.length, combine);
  }

  /** Gives the vertex of each message. `take` must be called for each of them before the next `fill`. */
  fill(batches: readonly VertexMessages[]): Uint32Array {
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

  private unpack({ to, messages, named }: VertexMessages): void {
    const { list } = this;
    const { ids, isNumeric } = this.vertices;
    const count = idCount(ids);
    for (let at = 0; at < to.length; at++) {
      const vertex = to[at]! < count ? to[at]! : findId(ids, named, to[at]! - count, isNumeric);
      if (vertex < 0) throw noSuchVertex(inspect(idValue(named, to[at]! - count, isNumeric)));
      list.add(vertex, messages[at]);
    }
  }
}
