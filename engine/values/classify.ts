// Decides what counts as a value, for the binary encoding and for JSON alike, and words the errors for what does not.
import { inspect, types } from "node:util";
import { LockstepError } from "../../base/errors.js";
import { quote } from "../../base/wording.js";
import { Decimal } from "../../io/types/decimal.js";
import { Timestamp } from "../../io/types/timestamp.js";
import { bufferKind, maxArrayLength, maxDepth, maxObjects, Tag, typedArrayClasses } from "./format.js";

const whatValuesAre =
  "A value is undefined, null, a boolean, number, bigint or string, a typed array, an array, a plain object, a Map, " +
  "a Set or a Date.";
const shownSteps = 12;
const shownKeyLength = 60;

/** Thrown for what is not a value. Its path is gathered as the stack unwinds, which costs a valid value nothing. */
export class NotAValueError extends Error {
  readonly steps: string[] = [];

  constructor(
    problem: string,
    readonly code: "invalid" | "too-large" = "invalid",
  ) {
    super(problem);
  }

  /** `what` says what was found, such as "a function". */
  static of(what: string): NotAValueError {
    return new NotAValueError(`is ${what}, which is not a value. ${whatValuesAre}`);
  }

  static cycle(): NotAValueError {
    return new NotAValueError("refers to an object that contains it. A value cannot have cycles.");
  }
}

/** Checks the limits for one more object, which lies at `depth` and comes after `count` others. */
export function checkLimits(depth: number, count: number): void {
  if (depth > maxDepth) {
    throw new NotAValueError(
      `is nested more than ${maxDepth} levels deep. Use a flatter shape, such as an array of nodes.`,
    );
  }
  if (count === maxObjects) {
    throw new NotAValueError(`is past the limit of ${maxObjects} objects in one value. Use typed arrays.`, "too-large");
  }
}

/** Puts `step` at the front of a `NotAValueError`'s path. Any other error, such as a getter's, passes unchanged. */
export function prependPath(error: unknown, step: string): unknown {
  if (error instanceof NotAValueError) error.steps.unshift(step);
  return error;
}

/** How a path spells the step to each kind of member. */
export const pathStep = {
  property: (key: string): string =>
    key.length <= shownKeyLength && /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${quote(key)}]`,
  member: (index: number): string => `.values()[${index}]`,
  mapKey: (index: number): string => `.keys()[${index}]`,
  mapValue(key: unknown, index: number): string {
    if (typeof key === "string") return `.get(${quote(key)})`;
    return typeof key === "number" ? `.get(${key})` : pathStep.member(index);
  },
};

/** Turns a `NotAValueError` into the error that users see, with `name` at the start of its path. */
export function toUserError(error: unknown, name: string): unknown {
  if (!(error instanceof NotAValueError)) return error;
  const { steps } = error;
  const shown =
    steps.length > 2 * shownSteps ? [...steps.slice(0, shownSteps), "…", ...steps.slice(-shownSteps)] : steps;
  return new LockstepError(error.code, `${name}${shown.join("")} ${error.message}`);
}

type ObjectTag = (typeof Tag)[
  "array" | "object" | "bareObject" | "map" | "set" | "date" | "timestamp" | "decimal" | "typedArray"];

const typedArrayKinds = new Map<unknown, number>(
  typedArrayClasses.flatMap((type, kind) => (type ? [[type.prototype, kind] as const] : [])),
).set(Buffer.prototype, bufferKind);

/** Says which kind of value an object is, or throws. A subclass is refused, because its methods would be lost. */
export function classify(value: object): ObjectTag {
  const prototype: unknown = Object.getPrototypeOf(value);
  if (Array.isArray(value)) {
    if (prototype === Array.prototype) return checkArray(value);
  } else if (prototype === Object.prototype || prototype === null) {
    const symbol = symbolKeyOf(value);
    if (symbol) throw new NotAValueError(`has the key ${symbol}. An object's keys must be strings.`);
    return prototype === null ? Tag.bareObject : Tag.object;
  }
  if (ArrayBuffer.isView(value) && typedArrayKinds.has(prototype)) return Tag.typedArray;
  if (prototype === Map.prototype && types.isMap(value)) return Tag.map;
  if (prototype === Set.prototype && types.isSet(value)) return Tag.set;
  if (prototype === Date.prototype && types.isDate(value)) return Tag.date;
  if (prototype === Timestamp.prototype && types.isDate(value)) return Tag.timestamp;
  if (prototype === Decimal.prototype && types.isNumberObject(value)) return Tag.decimal;
  throw NotAValueError.of(describeInstance(prototype));
}

/** The number in the encoding of something that `classify` called a typed array. */
export function typedArrayKind(view: ArrayBufferView): number {
  return typedArrayKinds.get(Object.getPrototypeOf(view))!;
}

function checkArray(array: unknown[]): typeof Tag.array {
  if (array.length <= maxArrayLength) return Tag.array;
  throw new NotAValueError(
    `has ${array.length} items, and the limit is ${maxArrayLength}. Use a typed array.`,
    "too-large",
  );
}

/** The first symbol that is an enumerable key, as text. */
function symbolKeyOf(value: object): string | undefined {
  const symbols = Object.getOwnPropertySymbols(value);
  return symbols.find((key) => Object.prototype.propertyIsEnumerable.call(value, key))?.toString();
}

function describeInstance(prototype: unknown): string {
  const type: unknown = prototype && Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
  return typeof type === "function" && type.name ? `an instance of ${type.name}` : "an object with its own prototype";
}

/** Up to this length, listing every index costs less than `inspect`. */
const shortLength = 64;
const withoutItems = { maxArrayLength: 0, depth: 0, customInspect: false, showHidden: false, colors: false };

/** The name of an enumerable property that an array, typed array, Map, Set or Date has beside its contents, if any. */
export function namedPropertyOf(value: object): string | undefined {
  const isList = Array.isArray(value) || ArrayBuffer.isView(value);
  const length = isList ? (value as ArrayLike<unknown>).length : 0;
  // Only `inspect` can list names without first listing every index. It writes a colon after each name.
  if (length > shortLength && !inspect(value, withoutItems).includes(":")) return undefined;
  // Indices come before names.
  const last = Object.keys(value).at(-1);
  if (last !== undefined && !(String(Number(last) >>> 0) === last && Number(last) < length)) return last;
  return symbolKeyOf(value);
}
