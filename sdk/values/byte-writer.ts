/// <reference lib="es2024.string" />
import { maxEncodedBytes } from "./format.js";
import { ValueFault } from "./value-fault.js";

const maxVarintBytes = 5;
/** Up to this many UTF-16 units, a string's header is one byte whatever its characters. */
const shortTextLength = 21;

export function tooManyBytes(): ValueFault {
  return new ValueFault(`makes the value larger than the limit of ${maxEncodedBytes} bytes.`, "too-large");
}

/** Appends to a buffer that grows. Only the first `length` of its `bytes` mean anything. */
export class ByteWriter {
  bytes = Buffer.allocUnsafeSlow(4096);
  length = 0;
  private view = new DataView(this.bytes.buffer);

  byte(value: number): void {
    this.reserve(1);
    this.bytes[this.length++] = value;
  }

  varint(value: number): void {
    this.reserve(maxVarintBytes);
    for (; value > 0x7f; value >>>= 7) this.bytes[this.length++] = (value & 0x7f) | 0x80;
    this.bytes[this.length++] = value;
  }

  float(value: number): void {
    this.reserve(8);
    // Processors differ in the NaN that they produce, and a job cannot tell one from another.
    if (Number.isNaN(value)) this.view.setBigUint64(this.length, 0x7ff8_0000_0000_0000n, true);
    else this.view.setFloat64(this.length, value, true);
    this.length += 8;
  }

  /** UTF-8, or UTF-16 for a string with a lone surrogate, which UTF-8 cannot hold. */
  text(value: string): void {
    const wellFormed = value.isWellFormed();
    if (wellFormed && value.length <= shortTextLength) {
      this.reserve(1 + 3 * value.length);
      const byteLength = this.bytes.write(value, this.length + 1);
      this.bytes[this.length] = 2 * byteLength;
      this.length += 1 + byteLength;
      return;
    }
    const encoding = wellFormed ? "utf8" : "utf16le";
    const byteLength = Buffer.byteLength(value, encoding);
    this.varint(2 * byteLength + (wellFormed ? 0 : 1));
    this.append(value, byteLength, encoding);
  }

  magnitude(value: bigint): void {
    const digits = value.toString(16);
    const byteLength = Math.ceil(digits.length / 2);
    this.varint(byteLength);
    this.append(digits.padStart(2 * byteLength, "0"), byteLength, "hex");
  }

  private append(value: string, byteLength: number, encoding: BufferEncoding): void {
    this.reserve(byteLength);
    this.length += this.bytes.write(value, this.length, byteLength, encoding);
  }

  private reserve(byteLength: number): void {
    if (this.length + byteLength > this.bytes.length) this.grow(this.length + byteLength);
  }

  private grow(neededBytes: number): void {
    if (neededBytes > maxEncodedBytes) throw tooManyBytes();
    const larger = Buffer.allocUnsafeSlow(Math.min(maxEncodedBytes, Math.max(neededBytes, 2 * this.bytes.length)));
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
    this.view = new DataView(larger.buffer);
  }
}
