import type { ByteWriter } from "./byte-writer.js";
import { classify } from "./classify.js";
import { maxDepth, maxObjects, maxVarint, Tag, type TypedArray } from "./format.js";
import { namedPropertyOf } from "./named-properties.js";
import {
  cycle,
  mapKeyStep,
  mapValueStep,
  memberStep,
  notAValue,
  propertyStep,
  tooDeep,
  tooManyObjects,
  ValueFault,
  within,
} from "./value-fault.js";

function refuseNamedProperty(value: object): void {
  const name = namedPropertyOf(value);
  if (name === undefined) return;
  const advice = "Put both in a plain object, or pass a copy such as [...array].";
  throw within(
    new ValueFault(`is a named property, which only a plain object can keep. ${advice}`),
    propertyStep(name),
  );
}

function refuseInexactProperties(object: object): void {
  for (const key of Object.getOwnPropertyNames(object)) {
    const descriptor = Object.getOwnPropertyDescriptor(object, key)!;
    if (descriptor.enumerable && "value" in descriptor) continue;
    const what = descriptor.enumerable ? "is a getter" : "is not enumerable";
    const fault = new ValueFault(`${what}, so a recovery could not bring it back. Make it an ordinary property.`);
    throw within(fault, propertyStep(key));
  }
}

/** Writes the structure of one value. Typed arrays are only listed, so that their data is copied once, later. */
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
        throw notAValue(`a ${typeof value}`);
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
    const numbers = (this.numbers ??= new Map<object, number>());
    const earlier = numbers.get(value);
    if (earlier !== undefined) {
      if (!this.finished[earlier]) throw cycle();
      this.out.byte(Tag.reference);
      return this.out.varint(earlier);
    }
    if (depth > maxDepth) throw tooDeep();
    const number = numbers.size;
    if (number === maxObjects) throw tooManyObjects();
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
    }
  }

  private writeObject(object: Record<string, unknown>, depth: number): void {
    const keys = Object.keys(object);
    this.out.varint(keys.length);
    for (const key of keys) {
      try {
        this.out.text(key);
        this.write(object[key], depth);
      } catch (error) {
        throw within(error, propertyStep(key));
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
        throw within(error, `[${index}]`);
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
        throw within(error, keyWritten ? mapValueStep(key, index) : mapKeyStep(index));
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
        throw within(error, memberStep(index));
      }
      index++;
    }
  }
}
