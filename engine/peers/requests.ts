// What a rank asks for when it ends a superstep, and the buffer that holds its messages.
import { LockstepError } from "../../base/errors.js";
import { resized } from "../../base/resized.js";
import type { Combine } from "../runtime/combine-tree.js";
import { largeValueBytes } from "../runtime/exchange.js";
import { ByteReader } from "../values/decode.js";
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
export interface SendRequest extends BaseRequest {
  readonly kind: "send";
  readonly outbox: MessageBuffer;
  readonly finish: Finish;
}

/** Sends each value to every rank that has a `finish`. */
export interface MulticastRequest extends BaseRequest {
  readonly kind: "multicast";
  readonly bytes: Uint8Array | undefined;
  readonly finish: Finish | undefined;
}

export interface ReduceRequest extends BaseRequest {
  readonly kind: "reduce";
  /** How many ranks bring a value. */
  readonly size: number;
  /** The rank on whose thread the total is made. */
  readonly root: number;
  readonly isForAll: boolean;
  /** This rank's value and its place in the group. It is absent for a rank outside the group. */
  readonly operand: { readonly position: number; bytes: Uint8Array | undefined; readonly combine: Combine } | undefined;
}

export interface CheckpointRequest extends BaseRequest {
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
