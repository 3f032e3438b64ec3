import { ByteReader } from "./byte-reader.js";
import {
  formatVersion,
  maxArrayLength,
  maxDepth,
  maxEncodedBytes,
  maxObjects,
  Tag,
  type TypedArray,
} from "./format.js";
import { readTypedArrays } from "./typed-array-table.js";

/**
 * Decodes what `encodeValue` wrote, or throws a LockstepError "damaged". `bytes` may be at any alignment.
 * The result shares no memory with `bytes` unless `share` is set: then typed arrays are views of it where aligned.
 */
export function decodeValue(bytes: Uint8Array, options?: { share?: boolean }): unknown {
  const input = new ByteReader(bytes);
  if (bytes.length > maxEncodedBytes) throw input.damaged(`it is larger than the limit of ${maxEncodedBytes} bytes`);
  const version = input.byte();
  if (version !== formatVersion) {
    throw input.damaged(`it is in format ${version}, and this version of Lockstep reads format ${formatVersion}`);
  }
  return new ValueReader(input, readTypedArrays(input, options?.share ?? false)).readAll();
}

/** Reads the structure of one value, given its typed arrays in order of use. */
export class ValueReader {
  /** By number. An object that is still being read is undefined here, which rules out cycles. */
  private readonly objects: (object | undefined)[] = [];
  private viewsUsed = 0;

  constructor(
    private readonly input: ByteReader,
    private readonly views: TypedArray[],
  ) {}

  readAll(): unknown {
    const value = this.read(0);
    if (this.input.remaining > 0) throw this.input.damaged("bytes follow its end");
    if (this.viewsUsed < this.views.length) throw this.input.damaged("a typed array is left over");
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
        return this.objects[input.varint()] ?? this.fail("a reference names no earlier object");
      default: {
        if (depth === maxDepth) this.fail(`it is nested more than ${maxDepth} levels deep`);
        if (this.objects.length === maxObjects) this.fail(`it has more than ${maxObjects} objects`);
        const number = this.objects.push(undefined) - 1;
        return (this.objects[number] = this.readContents(tag, depth + 1));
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
        return this.views[this.viewsUsed++] ?? this.fail("a typed array has no data");
      case Tag.map:
        return this.readMap(depth);
      case Tag.set:
        return this.readSet(depth);
      case Tag.date:
        return new Date(this.input.float());
      default:
        return this.fail(`${tag} is not the tag of a value`);
    }
  }

  private readProperties(object: Record<string, unknown>, depth: number): object {
    for (let left = this.input.count(maxObjects); left > 0; left--) {
      const key = this.input.text();
      const value = this.read(depth);
      if (!(key in object)) object[key] = value;
      else if (Object.hasOwn(object, key)) this.fail("an object has a key twice");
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
    return map.size === size ? map : this.fail("a Map has a key twice");
  }

  private readSet(depth: number): Set<unknown> {
    const size = this.input.count(maxObjects);
    const set = new Set<unknown>();
    for (let index = 0; index < size; index++) set.add(this.read(depth));
    return set.size === size ? set : this.fail("a Set has a member twice");
  }

  private fail(problem: string): never {
    throw this.input.damaged(problem);
  }
}
