import { isUtf8 } from "node:buffer";
import { LockstepError } from "../errors.js";
import { maxVarint } from "./format.js";

const floatBytes = new Uint8Array(8);
const floatView = new DataView(floatBytes.buffer);

/** Reads bytes that are not trusted: every method checks its bounds. */
export class ByteReader {
  offset = 0;
  private asBuffer: Buffer | undefined;

  constructor(readonly bytes: Uint8Array) {}

  get remaining(): number {
    return this.bytes.length - this.offset;
  }

  damaged(problem: string): LockstepError {
    const place = `byte ${this.offset} of ${this.bytes.length}`;
    return new LockstepError("damaged", `An encoded value is damaged at ${place}: ${problem}.`);
  }

  /** Moves past `byteLength` bytes, and returns where they start. */
  skip(byteLength: number): number {
    if (byteLength > this.remaining) throw this.damaged("it ends too soon");
    this.offset += byteLength;
    return this.offset - byteLength;
  }

  byte(): number {
    return this.bytes[this.skip(1)]!;
  }

  varint(): number {
    let value = 0;
    for (let scale = 1; scale <= maxVarint; scale *= 0x80) {
      const byte = this.byte();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80 && value <= maxVarint) return value;
      if (byte < 0x80) break;
    }
    throw this.damaged("a number is out of range");
  }

  /** How many items follow. Each takes a byte at least, so a false count cannot cost time or memory. */
  count(limit: number): number {
    const count = this.varint();
    if (count > this.remaining) throw this.damaged(`it ends too soon for ${count} items`);
    if (count > limit) throw this.damaged(`${count} items are more than the limit of ${limit}`);
    return count;
  }

  float(): number {
    const start = this.skip(8);
    for (let index = 0; index < 8; index++) floatBytes[index] = this.bytes[start + index]!;
    return floatView.getFloat64(0, true);
  }

  text(): string {
    const header = this.varint();
    const byteLength = header >>> 1;
    const start = this.skip(byteLength);
    if (header & 1) {
      if (byteLength & 1) throw this.damaged("a string ends in half a character");
      return this.textFrom(start, "utf16le");
    }
    const text = this.textFrom(start, "utf8");
    if (text.includes("\ufffd") && !isUtf8(this.bytes.subarray(start, this.offset))) {
      throw this.damaged("a string is not UTF-8");
    }
    return text;
  }

  magnitude(): bigint {
    const digits = this.textFrom(this.skip(this.varint()), "hex");
    try {
      return BigInt(`0x${digits}`);
    } catch {
      throw this.damaged("a bigint is empty or too long");
    }
  }

  private textFrom(start: number, encoding: BufferEncoding): string {
    const { bytes } = this;
    this.asBuffer ??= Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    try {
      return this.asBuffer.toString(encoding, start, this.offset);
    } catch {
      throw this.damaged("a string is too long");
    }
  }
}
