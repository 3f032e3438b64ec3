// Writes the structure of a value: everything but the data of its typed arrays.
import type { Decimal } from "../../io/types/decimal.js";
import type { Timestamp } from "../../io/types/timestamp.js";
import { checkLimits, classify, namedPropertyOf, NotAValueError, pathStep, prependPath } from "./classify.js";
import { maxEncodedBytes, maxVarint, Tag, timestampKinds, type TypedArray } from "./format.js";

const maxVarintBytes = 5;
/** Up to this many UTF-16 units, a string's header is one byte whatever its characters. */
const shortTextLength = 21;

export function tooManyBytesError(): NotAValueError {
  return new NotAValueError(`makes the value larger than the limit of ${maxEncodedBytes} bytes.`, "too-large");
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
    if (neededBytes > maxEncodedBytes) throw tooManyBytesError();
    const larger = Buffer.allocUnsafeSlow(Math.min(maxEncodedBytes, Math.max(neededBytes, 2 * this.bytes.length)));
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
    this.view = new DataView(larger.buffer);
  }
}

function refuseNamedProperty(value: object): void {
  const name = namedPropertyOf(value);
  if (name === undefined) return;
  const advice = "Put both in a plain object, or pass a copy such as [...array].";
  const error = new NotAValueError(`is a named property, which only a plain object can keep. ${advice}`);
  throw prependPath(error, pathStep.property(name));
}

function refuseInexactProperties(object: object): void {
  for (const key of Object.getOwnPropertyNames(object)) {
    const descriptor = Object.getOwnPropertyDescriptor(object, key)!;
    if (descriptor.enumerable && "value" in descriptor) continue;
    const what = descriptor.enumerable ? "is a getter" : "is not enumerable";
    const error = new NotAValueError(`${what}, so a recovery could not bring it back. Make it an ordinary property.`);
    throw prependPath(error, pathStep.property(key));
  }
}

/** Typed arrays are only listed in `views`, so that their data is copied once, later. */
export class ValueWriter {
  readonly views: TypedArray[] = [];
  private numbers: Map<object, number> | undefined;
  private readonly finished: boolean[] = [];

  /** `isExact` refuses the properties that would otherwise become plain data or be left out. */
  constructor(
    private readonly out: ByteWriter,
    private readonly isExact = false,
  ) {}

  write(value: unknown, depth: number): void {
    const { out } = this;
    switch (typeof value) {
      case "number":
        return this.writeNumber(value);
      case "string":
        out.byte(Tag.string);
        return out.text(value);
      case "object":
        return value === null ? out.byte(Tag.null) : this.writeOnce(value, depth + 1);
      case "boolean":
        return out.byte(value ? Tag.true : Tag.false);
      case "undefined":
        return out.byte(Tag.undefined);
      case "bigint":
        out.byte(value < 0n ? Tag.negativeBigint : Tag.bigint);
        return out.magnitude(value < 0n ? -value : value);
      default:
        throw NotAValueError.of(`a ${typeof value}`);
    }
  }

  private writeNumber(value: number): void {
    if (Number.isInteger(value) && Math.abs(value) <= maxVarint && !Object.is(value, -0)) {
      this.out.byte(value < 0 ? Tag.negativeInteger : Tag.integer);
      this.out.varint(Math.abs(value));
    } else {
      this.out.byte(Tag.float);
      this.out.float(value);
    }
  }

  private writeOnce(value: object, depth: number): void {
    this.numbers ??= new Map();
    const { numbers } = this;
    const earlier = numbers.get(value);
    if (earlier !== undefined) {
      if (!this.finished[earlier]) throw NotAValueError.cycle();
      this.out.byte(Tag.reference);
      return this.out.varint(earlier);
    }
    const number = numbers.size;
    checkLimits(depth, number);
    numbers.set(value, number);
    this.finished.push(false);
    this.writeContents(value, depth);
    this.finished[number] = true;
  }

  private writeContents(value: object, depth: number): void {
    const tag = classify(value);
    if (tag !== Tag.object && tag !== Tag.bareObject) refuseNamedProperty(value);
    else if (this.isExact) refuseInexactProperties(value);
    this.out.byte(tag);
    switch (tag) {
      case Tag.object:
      case Tag.bareObject:
        return this.writeObject(value as Record<string, unknown>, depth);
      case Tag.array:
        return this.writeArray(value as unknown[], depth);
      case Tag.typedArray:
        this.views.push(value as TypedArray);
        return;
      case Tag.map:
        return this.writeMap(value as Map<unknown, unknown>, depth);
      case Tag.set:
        return this.writeSet(value as Set<unknown>, depth);
      case Tag.date:
        return this.out.float((value as Date).getTime());
      case Tag.timestamp:
        return this.writeTimestamp(value as Timestamp);
      case Tag.decimal:
        return this.out.text((value as Decimal).toString());
    }
  }

  private writeTimestamp(timestamp: Timestamp): void {
    this.out.byte(timestampKinds.indexOf(timestamp.kind));
    this.out.float(timestamp.getTime());
    this.out.varint(timestamp.nanoseconds);
  }

  private writeObject(object: Record<string, unknown>, depth: number): void {
    const keys = Object.keys(object);
    this.out.varint(keys.length);
    for (const key of keys) {
      try {
        this.out.text(key);
        this.write(object[key], depth);
      } catch (error) {
        throw prependPath(error, pathStep.property(key));
      }
    }
  }

  private writeArray(array: unknown[], depth: number): void {
    const { length } = array;
    this.out.varint(length);
    for (let index = 0; index < length; index++) {
      try {
        const item = array[index];
        if (item === undefined && !(index in array)) this.out.byte(Tag.hole);
        else this.write(item, depth);
      } catch (error) {
        throw prependPath(error, `[${index}]`);
      }
    }
  }

  private writeMap(map: Map<unknown, unknown>, depth: number): void {
    this.out.varint(map.size);
    let index = 0;
    for (const [key, item] of map) {
      let keyWritten = false;
      try {
        this.write(key, depth);
        keyWritten = true;
        this.write(item, depth);
      } catch (error) {
        throw prependPath(error, keyWritten ? pathStep.mapValue(key, index) : pathStep.mapKey(index));
      }
      index++;
    }
  }

  private writeSet(set: Set<unknown>, depth: number): void {
    this.out.varint(set.size);
    let index = 0;
    for (const member of set) {
      try {
        this.write(member, depth);
      } catch (error) {
        throw prependPath(error, pathStep.member(index));
      }
      index++;
    }
  }
}
