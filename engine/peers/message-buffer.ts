import { LockstepError } from "../../base/errors.js";
import { resized } from "../../base/resized.js";
import { largeValueBytes } from "../runtime/exchange.js";
import { ByteReader } from "../values/decode.js";
import { maxEncodedBytes } from "../values/format.js";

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
