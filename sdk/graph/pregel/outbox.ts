import { inspect } from "node:util";
import { LockstepError } from "../../errors.js";
import { IdDictionary } from "../../input/edges/id-dictionary.js";
import type { IdList } from "../../input/partition.js";
import { cut, groupBy } from "../arrays.js";
import { discard } from "../discard.js";
import type { Graph } from "../graph.js";
import { countUpTo, findId, idCount, isInteger, oneId, pickIds } from "../ids.js";
import type { Cells } from "./column.js";
import { Mailbag, type Combine } from "./mailbag.js";

/** One superstep's messages from one rank to another. */
export interface Mail {
  /** By message: one of the receiver's vertices or, counting on past those, one of `named`. */
  readonly to: Uint32Array;
  readonly messages: Cells;
  /** Targets that no edge of the sender leads to, and that it therefore knows only by id. */
  readonly named: IdList;
}

export const noSuchVertex = (id: string): LockstepError =>
  new LockstepError("invalid", `A message was sent to ${id}, which is not a vertex of the graph.`);

/** Gathers what a rank's vertices send. An address is a slot or, counting on past those, an id in `named`. */
export class Outbox {
  private readonly bag: Mailbag;
  private readonly ownerOfSlot: Uint16Array;
  private named = new IdDictionary();

  constructor(
    private readonly graph: Graph,
    private readonly slotIds: IdList,
    combine: Combine | undefined,
  ) {
    const { numbers, starts } = graph.slots;
    this.bag = new Mailbag(numbers.length, combine);
    this.ownerOfSlot = new Uint16Array(numbers.length);
    starts.forEach((start, rank) => this.ownerOfSlot.fill(rank, start, starts[rank + 1] ?? start));
  }

  /** Sends along the edges from `first` up to `end`. */
  sendAlong(first: number, end: number, message: unknown): void {
    this.bag.addForEach(this.graph.targets, first, end, message);
  }

  sendTo(to: unknown, message: unknown): void {
    if (typeof to !== "string" && typeof to !== "bigint" && !Number.isSafeInteger(to)) throw noSuchVertex(inspect(to));
    const { isNumeric } = this.graph.vertices;
    const id = oneId(String(to));
    if (isNumeric && !isInteger(id, 0)) throw noSuchVertex(inspect(to));
    const slot = findId(this.slotIds, id, 0, isNumeric);
    this.bag.add(slot >= 0 ? slot : this.ownerOfSlot.length + this.named.add(id.bytes, 0, id.bytes.length), message);
  }

  /** Empties the outbox into one `Mail` for each rank. */
  take(): Mail[] {
    const { bag, ownerOfSlot } = this;
    const { firsts, splitters, isNumeric } = this.graph.vertices;
    const { numbers } = this.graph.slots;
    const named = this.named.list();
    const ownerOfNamed = new Uint32Array(idCount(named)).map((_, index) =>
      countUpTo(splitters, named, index, isNumeric),
    );
    const addresses = bag.addresses();
    const owners = new Uint32Array(addresses.length);
    for (let at = 0; at < owners.length; at++) {
      const address = addresses[at]!;
      owners[at] = address < numbers.length ? ownerOfSlot[address]! : ownerOfNamed[address - numbers.length]!;
    }
    const { offsets, order } = groupBy(owners, firsts.length - 1);
    const mail = cut(order, offsets).map((indices, rank) => {
      const to = owners.subarray(offsets[rank], offsets[rank + 1]);
      const first = firsts[rank]!;
      const count = firsts[rank + 1]! - first;
      const names: number[] = [];
      for (let at = 0; at < indices.length; at++) {
        const address = addresses[indices[at]!]!;
        to[at] =
          address < numbers.length ? numbers[address]! - first : count + names.push(address - numbers.length) - 1;
      }
      return { to, messages: bag.messages.pick(indices), named: pickIds(named, Uint32Array.from(names)) };
    });
    discard(order);
    bag.clear();
    if (this.named.size > 0) this.named = new IdDictionary();
    return mail;
  }
}
