// Decodes values. The bytes are not trusted: whatever is wrong with them is reported as damage, with its offset.
import { isUtf8 } from "node:buffer";
import { LockstepError } from "../../base/errors.js";
import { Decimal } from "../../io/types/decimal.js";
import { Timestamp } from "../../io/types/timestamp.js";
import { joinPieces, ownsBuffer } from "./buffers.js";
import {
  aligned,
  classOfKind,
  formatVersion,
  maxArrayLength,
  maxDepth,
  maxEncodedBytes,
  maxObjects,
  maxVarint,
  Tag,
  timestampKinds,
  viewOfKind,
  type TypedArray,
} from "./format.js";

const floatBytes = new Uint8Array(8);
const floatView = new DataView(floatBytes.buffer);

/** Reads numbers and text from bytes. Every method checks its bounds. */
export class ByteReader {
  offset = 0;
  private asBuffer: Buffer | undefined;

  constructor(readonly bytes: Uint8Array) {}

  get remaining(): number {
    return this.bytes.length - this.offset;
  }

  fail(problem: string): never {
    const place = `byte ${this.offset} of ${this.bytes.length}`;
    throw new LockstepError("damaged", `An encoded value is damaged at ${place}: ${problem}.`);
  }

  /** Moves past `byteLength` bytes, and returns where they start. */
  skip(byteLength: number): number {
    if (byteLength > this.remaining) this.fail("it ends too soon");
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
    this.fail("a number is out of range");
  }

  /** How many items follow. Each takes a byte at least, so a false count cannot cost time or memory. */
  count(limit: number): number {
    const count = this.varint();
    if (count > this.remaining) this.fail(`it ends too soon for ${count} items`);
    if (count > limit) this.fail(`${count} items are more than the limit of ${limit}`);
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
      if (byteLength & 1) this.fail("a string ends in half a character");
      return this.textFrom(start, "utf16le");
    }
    const text = this.textFrom(start, "utf8");
    if (text.includes("\ufffd") && !isUtf8(this.bytes.subarray(start, this.offset))) {
      this.fail("a string is not UTF-8");
    }
    return text;
  }

  magnitude(): bigint {
    const digits = this.textFrom(this.skip(this.varint()), "hex");
    try {
      return BigInt(`0x${digits}`);
    } catch {
      this.fail("a bigint is empty or too long");
    }
  }

  private textFrom(start: number, encoding: BufferEncoding): string {
    const { bytes } = this;
    this.asBuffer ??= Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    try {
      return this.asBuffer.toString(encoding, start, this.offset);
    } catch {
      this.fail("a string is too long");
    }
  }
}

/** Reads the table and the data that come before the structure, and gives the typed arrays in order of use. */
function readTypedArrays(input: ByteReader, share: boolean): TypedArray[] {
  const regionCount = input.count(maxObjects);
  if (regionCount === 0) return [];
  const regions: { byteLength: number; elementBytes: number }[] = [];
  while (regions.length < regionCount) regions.push({ byteLength: input.varint(), elementBytes: 1 });

  const views = [];
  for (let left = input.count(maxObjects); left > 0; left--) {
    const kind = input.byte();
    const type = classOfKind(kind) ?? input.fail(`this version of Node has no typed array of kind ${kind}`);
    const regionIndex = input.varint();
    const byteOffset = input.varint();
    const length = input.varint();
    const region = regions[regionIndex];
    const elementBytes = type.BYTES_PER_ELEMENT;
    if (!region || byteOffset % elementBytes !== 0 || byteOffset + length * elementBytes > region.byteLength) {
      input.fail("a typed array does not fit its data");
    }
    region.elementBytes = Math.max(region.elementBytes, elementBytes);
    views.push({ kind, regionIndex, byteOffset, length });
  }

  const memories = regions.map(({ byteLength, elementBytes }) => {
    while (input.offset < aligned(input.offset)) if (input.byte() !== 0) input.fail("padding is not zero");
    const { buffer, byteOffset } = input.bytes;
    const start = byteOffset + input.skip(byteLength);
    if (share && start % elementBytes === 0) return { buffer, start };
    return { buffer: new Uint8Array(new Uint8Array(buffer, start, byteLength)).buffer, start: 0 };
  });
  return views.map(({ kind, regionIndex, byteOffset, length }) => {
    const { buffer, start } = memories[regionIndex]!;
    return viewOfKind(kind, buffer, start + byteOffset, length);
  });
}

/**
 * Decodes what `encodeValue` wrote, or throws a LockstepError "damaged". `bytes` may be at any alignment.
 * The result shares no memory with `bytes` unless `share` is set: then typed arrays are views of it where aligned.
 */
export function decodeValue(bytes: Uint8Array, options?: { share?: boolean }): unknown {
  const input = new ByteReader(bytes);
  if (bytes.length > maxEncodedBytes) input.fail(`it is larger than the limit of ${maxEncodedBytes} bytes`);
  const version = input.byte();
  if (version !== formatVersion) {
    input.fail(`it is in format ${version}, and this version of Lockstep reads format ${formatVersion}`);
  }
  return new ValueReader(input, readTypedArrays(input, options?.share ?? false)).readAll();
}

/** Reads the structure of one value, given its typed arrays in order of use. */
export class ValueReader {
  /** The objects by their number. One that is still being read is undefined here, which rules out cycles. */
  private readonly objects: (object | undefined)[] = [];
  private viewsUsed = 0;

  constructor(
    private readonly input: ByteReader,
    private readonly views: TypedArray[],
  ) {}

  readAll(): unknown {
    const value = this.read(0);
    if (this.input.remaining > 0) this.input.fail("bytes follow its end");
    if (this.viewsUsed < this.views.length) this.input.fail("a typed array is left over");
    return value;
  }

  private read(depth: number, tag = this.input.byte()): unknown {
    const { input } = this;
    switch (tag) {
      case Tag.undefined:
        return undefined;
      case Tag.null:
        return null;
      case Tag.false:
        return false;
      case Tag.true:
        return true;
      case Tag.integer:
        return input.varint();
      case Tag.negativeInteger:
        return -input.varint();
      case Tag.float:
        return input.float();
      case Tag.bigint:
        return input.magnitude();
      case Tag.negativeBigint:
        return -input.magnitude();
      case Tag.string:
        return input.text();
      case Tag.reference:
        return this.objects[input.varint()] ?? this.input.fail("a reference names no earlier object");
      default: {
        if (depth === maxDepth) this.input.fail(`it is nested more than ${maxDepth} levels deep`);
        if (this.objects.length === maxObjects) this.input.fail(`it has more than ${maxObjects} objects`);
        const number = this.objects.length;
        this.objects.push(undefined);
        const object = this.readContents(tag, depth + 1);
        this.objects[number] = object;
        return object;
      }
    }
  }

  private readContents(tag: number, depth: number): object {
    switch (tag) {
      case Tag.object:
        return this.readProperties({}, depth);
      case Tag.bareObject:
        return this.readProperties(Object.create(null) as Record<string, unknown>, depth);
      case Tag.array:
        return this.readArray(depth);
      case Tag.typedArray:
        return this.views[this.viewsUsed++] ?? this.input.fail("a typed array has no data");
      case Tag.map:
        return this.readMap(depth);
      case Tag.set:
        return this.readSet(depth);
      case Tag.date:
        return new Date(this.input.float());
      case Tag.timestamp: {
        const kind = timestampKinds[this.input.byte()] ?? this.input.fail("a timestamp is of no known kind");
        return new Timestamp(kind, this.input.float(), this.input.varint());
      }
      case Tag.decimal:
        return new Decimal(this.input.text());
      default:
        return this.input.fail(`${tag} is not the tag of a value`);
    }
  }

  private readProperties(object: Record<string, unknown>, depth: number): object {
    for (let left = this.input.count(maxObjects); left > 0; left--) {
      const key = this.input.text();
      const value = this.read(depth);
      if (!(key in object)) object[key] = value;
      else if (Object.hasOwn(object, key)) this.input.fail("an object has a key twice");
      // Assigning to an inherited key, such as "__proto__", could run a setter.
      else Object.defineProperty(object, key, { value, writable: true, enumerable: true, configurable: true });
    }
    return object;
  }

  private readArray(depth: number): unknown[] {
    const length = this.input.count(maxArrayLength);
    const array: unknown[] = [];
    for (let index = 0; index < length; index++) {
      const tag = this.input.byte();
      if (tag !== Tag.hole) array[index] = this.read(depth, tag);
    }
    if (array.length < length) array.length = length;
    return array;
  }

  private readMap(depth: number): Map<unknown, unknown> {
    const size = this.input.count(maxObjects);
    const map = new Map<unknown, unknown>();
    for (let index = 0; index < size; index++) map.set(this.read(depth), this.read(depth));
    return map.size === size ? map : this.input.fail("a Map has a key twice");
  }

  private readSet(depth: number): Set<unknown> {
    const size = this.input.count(maxObjects);
    const set = new Set<unknown>();
    for (let index = 0; index < size; index++) set.add(this.read(depth));
    return set.size === size ? set : this.input.fail("a Set has a member twice");
  }
}

/**
 * From this size on, a value's typed arrays are views of one buffer that holds its encoding; below it, each has its
 * own. The choice depends on the encoded bytes alone, so a job cannot tell by which path a value came, not even from a
 * typed array's `buffer` and `byteOffset`.
 */
export const minSharedBytes = 64 * 1024;

/** Decodes a value for a job's function, from bytes that nothing else reads. The value may take over their memory. */
export function decodeOwned(bytes: Uint8Array): unknown {
  return bytes.length >= minSharedBytes && ownsBuffer(bytes) ? decodeValue(bytes, { share: true }) : decodeCopy(bytes);
}

/** Returns the same value as `decodeOwned`, but shares no memory with `bytes`. */
export function decodeCopy(bytes: Uint8Array): unknown {
  return bytes.length >= minSharedBytes ? decodeValue(joinPieces([bytes]), { share: true }) : decodeValue(bytes);
}
