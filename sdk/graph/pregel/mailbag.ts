import { resized } from "../../input/resized.js";
import { Column } from "./column.js";

export type Combine = (a: unknown, b: unknown) => unknown;

/** Messages in the order in which they were added, each for a numbered address. A combiner leaves one to an address. */
export class Mailbag {
  readonly messages = new Column();
  private addressOf = new Uint32Array(0);
  /** By address, one more than the index of its combined message, or 0. */
  private held: Uint32Array;

  constructor(
    addresses: number,
    private readonly combine: Combine | undefined,
  ) {
    this.held = new Uint32Array(combine ? addresses : 0);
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

  clear(): void {
    const { held, addressOf, messages } = this;
    if (this.combine) for (let at = 0; at < messages.length; at++) held[addressOf[at]!] = 0;
    messages.clear();
  }
}
