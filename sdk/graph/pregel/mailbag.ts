import { resized } from "../../input/resized.js";
import { Column } from "./column.js";

export type Combine = (a: unknown, b: unknown) => unknown;

/** Messages in the order in which they were added, each for a numbered address. A combiner leaves one to an address. */
export class Mailbag {
  readonly messages: Column;
  private addressOf: Uint32Array;
  /** By address, one more than the index of its combined message, or 0. */
  private held: Uint32Array;

  constructor(
    addresses: number,
    private readonly combine: Combine | undefined,
  ) {
    const room = combine ? addresses : 0;
    this.messages = Column.withRoom(room);
    this.addressOf = new Uint32Array(room);
    this.held = new Uint32Array(room);
  }

  /** By message. */
  addresses(): Uint32Array {
    return this.addressOf.subarray(0, this.messages.length);
  }

  add(address: number, message: unknown): void {
    const { messages, combine } = this;
    if (combine !== undefined) {
      if (address >= this.held.length) this.held = resized(this.held, this.held.length, 2 * address + 1);
      const index = this.held[address]! - 1;
      if (index >= 0) return messages.set(index, combine(messages.get(index), message));
      this.held[address] = messages.length + 1;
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
    const { held, addressOf, messages } = this;
    if (this.combine) for (let at = 0; at < messages.length; at++) held[addressOf[at]!] = 0;
    messages.clear();
  }

  /** What `add` does, in a loop that boxes nothing, for as long as all are numbers. Returns where it stopped. */
  private combineNumber(addresses: Uint32Array, first: number, end: number, message: number): number {
    const { messages, combine, held, addressOf } = this;
    const numbers = messages.asNumbers();
    const room = Math.min(addressOf.length, numbers?.length ?? 0) - messages.length;
    if (combine === undefined || numbers === undefined || room < end - first) return first;
    for (let at = first; at < end; at++) {
      const address = addresses[at]!;
      const index = held[address]! - 1;
      if (index < 0) {
        addressOf[messages.length] = address;
        numbers[messages.length] = message;
        held[address] = ++messages.length;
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
