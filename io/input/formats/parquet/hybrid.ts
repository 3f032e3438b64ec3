// Decodes Parquet's "RLE/bit-packing hybrid", in which levels, booleans and indices into a dictionary are stored. Unlike
// the library's decoder it can stop anywhere, which matters since a few bytes may stand for millions of values.
import { readVarInt } from "hyparquet/src/thrift.js";

export const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export const cutShortError = (): Error => new Error("a page is cut short");

/** A value of up to this many bits lies within four bytes, wherever in a byte it starts. */
const maxWordBits = 25;

export class HybridDecoder {
  private readonly reader: { view: DataView; offset: number };
  /** How many values the current run still has. */
  private left = 0;
  /** The value that the current run repeats, unless it is packed. */
  private repeated: number | undefined;
  /** In a packed run, where the next value starts. */
  private bit = 0;

  constructor(
    private readonly bytes: Uint8Array,
    private readonly bits: number,
  ) {
    if (!(bits <= 32)) throw new Error("a page's bit width is damaged");
    this.reader = { view: viewOf(bytes), offset: 0 };
    if (bits === 0) {
      this.left = Infinity;
      this.repeated = 0;
    }
  }

  /** Plain booleans are one packed run without a header. */
  static ofBits(bytes: Uint8Array): HybridDecoder {
    const decoder = new HybridDecoder(bytes, 1);
    decoder.left = Infinity;
    return decoder;
  }

  /** Passes over the next `count` values if the current run shows that they are all `value`. */
  skipRunOf(value: number, count: number): boolean {
    if (this.left === 0) this.startRun();
    if (this.repeated !== value || this.left < count) return false;
    this.left -= count;
    return true;
  }

  read(target: Uint32Array): Uint32Array {
    for (let done = 0; done < target.length;) {
      if (this.left === 0) this.startRun();
      const end = Math.min(target.length, done + this.left);
      if (this.repeated === undefined) this.unpack(target, done, end);
      else target.fill(this.repeated, done, end);
      this.left -= end - done;
      done = end;
    }
    return target;
  }

  private startRun(): void {
    const { reader, bits } = this;
    if (reader.offset >= this.bytes.length) throw cutShortError();
    const header = readVarInt(reader);
    const isPacked = (header & 1) === 1;
    this.left = (isPacked ? 8 : 1) * (header >>> 1);
    this.bit = 8 * reader.offset;
    this.repeated = isPacked ? undefined : this.valueAt(this.bit);
    reader.offset += isPacked ? (header >>> 1) * bits : (bits + 7) >>> 3;
  }

  /** The slow way, for a value of any width and at any place. */
  private valueAt(bit: number): number {
    const { bytes, bits } = this;
    if (bit + bits > 8 * bytes.length) throw cutShortError();
    const first = Math.floor(bit / 8);
    let value = 0;
    for (let at = Math.ceil((bit + bits) / 8) - 1; at >= first; at--) value = 256 * value + bytes[at]!;
    return Math.floor(value / (1 << (bit & 7))) & (-1 >>> (32 - bits));
  }

  /** Its first loop runs once for each value. */
  private unpack(target: Uint32Array, start: number, end: number): void {
    const { bits } = this;
    const { view } = this.reader;
    const firstByte = Math.floor(this.bit / 8);
    const mask = -1 >>> (32 - bits);
    let bit = this.bit & 7;
    const inWholeWords = bits > maxWordBits ? 0 : Math.floor((8 * (view.byteLength - 4 - firstByte)) / bits);
    const fastEnd = Math.min(end, start + inWholeWords) | 0;
    let at = start;
    for (; at < fastEnd; at++) {
      target[at] = (view.getInt32(firstByte + (bit >>> 3), true) >>> (bit & 7)) & mask;
      bit += bits;
    }
    for (; at < end; at++) {
      target[at] = this.valueAt(8 * firstByte + bit);
      bit += bits;
    }
    this.bit = 8 * firstByte + bit;
  }
}

let words = new Uint32Array(0);

/** Room to decode into, which is valid until the next call. */
export function scratchWords(count: number): Uint32Array {
  if (words.length < count) words = new Uint32Array(2 * count);
  return words.subarray(0, count);
}
