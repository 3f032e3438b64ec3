import { types } from "node:util";
import { bufferKind, maxArrayLength, Tag, typedArrayClasses } from "./format.js";
import { notAValue, ValueFault } from "./value-fault.js";

export type ObjectTag = (typeof Tag)["array" | "object" | "bareObject" | "map" | "set" | "date" | "typedArray"];

const typedArrayKinds = new Map<unknown, number>(
  typedArrayClasses.flatMap((type, kind) => (type ? [[type.prototype, kind] as const] : [])),
).set(Buffer.prototype, bufferKind);

/** Says which kind of value an object is, or throws a fault. A subclass is refused: its methods would be lost. */
export function classify(value: object): ObjectTag {
  const prototype: unknown = Object.getPrototypeOf(value);
  if (Array.isArray(value)) {
    if (prototype === Array.prototype) return checkArray(value);
  } else if (prototype === Object.prototype || prototype === null) {
    refuseSymbolKeys(value);
    return prototype === null ? Tag.bareObject : Tag.object;
  }
  if (ArrayBuffer.isView(value) && typedArrayKinds.has(prototype)) return Tag.typedArray;
  if (prototype === Map.prototype && types.isMap(value)) return Tag.map;
  if (prototype === Set.prototype && types.isSet(value)) return Tag.set;
  if (prototype === Date.prototype && types.isDate(value)) return Tag.date;
  throw notAValue(describeInstance(prototype));
}

/** The number in the encoding of something that `classify` called a typed array. */
export function typedArrayKind(view: ArrayBufferView): number {
  return typedArrayKinds.get(Object.getPrototypeOf(view))!;
}

function checkArray(array: unknown[]): typeof Tag.array {
  if (array.length <= maxArrayLength) return Tag.array;
  throw new ValueFault(
    `has ${array.length} items, and the limit is ${maxArrayLength}. Use a typed array.`,
    "too-large",
  );
}

function refuseSymbolKeys(value: object): void {
  for (const key of Object.getOwnPropertySymbols(value)) {
    if (Object.prototype.propertyIsEnumerable.call(value, key)) {
      throw new ValueFault(`has the key ${String(key)}. An object's keys must be strings.`);
    }
  }
}

function describeInstance(prototype: unknown): string {
  const type: unknown = prototype && Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
  return typeof type === "function" && type.name ? `an instance of ${type.name}` : "an object with its own prototype";
}
