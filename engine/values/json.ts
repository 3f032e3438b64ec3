// Writes values as JSON, for results and output records.
import { constants } from "node:buffer";
import type { Decimal } from "../../io/types/decimal.js";
import { decimalJson } from "../../io/types/exact-json.js";
import { checkLimits, classify, NotAValueError, pathStep, prependPath, toUserError } from "./classify.js";
import { Tag, type TypedArray } from "./format.js";

/** Writes a value as JSON, by the rules in docs/values.md. `name` starts the path in the error for a non-value. */
export const toJson = (value: unknown, name: string): string => writeJson(value, name, portableNumber);

/**
 * Writes an output record, in which a bigint or a `Decimal` is a JSON number with all its digits, as data tools expect.
 */
export const toRecordJson = (record: unknown): string => writeJson(record, "record", exactNumber);

type NumberFormat = (value: number | bigint | Decimal) => string;

const portableNumber: NumberFormat = (value) => (Number.isFinite(value) ? String(value) : `"${String(value)}"`);

function exactNumber(value: number | bigint | Decimal): string {
  if (typeof value !== "number") return typeof value === "bigint" ? String(value) : decimalJson(value);
  // Written out in full, a large double would be read back as an exact integer that it is not.
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? value.toExponential() : portableNumber(value);
}

function writeJson(value: unknown, name: string, numberText: NumberFormat): string {
  try {
    return new JsonWriter(numberText).write(value, 0);
  } catch (error) {
    throw toUserError(error, name);
  }
}

/** Room for the brackets and separators that are added without a check. */
const maxJsonLength = constants.MAX_STRING_LENGTH - 16;
const numbersPerBatch = 4096;

class JsonWriter {
  /**
   * JSON repeats a shared object, which can multiply its size at every level. Reusing its text finds a value that is
   * too large without first spelling it out. An object that is still being written has the empty text.
   */
  private readonly texts = new Map<object, string>();

  constructor(private readonly numberText: NumberFormat) {}

  write(value: unknown, depth: number): string {
    switch (typeof value) {
      case "number":
      case "bigint":
        return this.numberText(value);
      case "string":
      case "boolean":
        return JSON.stringify(value);
      case "undefined":
        return "null";
      case "object":
        return value === null ? "null" : this.writeOnce(value, depth + 1);
      default:
        throw NotAValueError.of(`a ${typeof value}`);
    }
  }

  private writeOnce(value: object, depth: number): string {
    const earlier = this.texts.get(value);
    if (earlier === "") throw NotAValueError.cycle();
    if (earlier) return earlier;
    checkLimits(depth, this.texts.size);
    this.texts.set(value, "");
    const text = this.writeContents(value, depth);
    this.texts.set(value, text);
    return text;
  }

  private writeContents(value: object, depth: number): string {
    switch (classify(value)) {
      case Tag.object:
      case Tag.bareObject:
        return this.writeObject(value, depth);
      case Tag.array:
        return list(value as unknown[], (item, index) => this.writeAt(item, depth, () => `[${index}]`));
      case Tag.set:
        return list(value as Set<unknown>, (item, index) => this.writeAt(item, depth, () => pathStep.member(index)));
      case Tag.map:
        return list(value as Map<unknown, unknown>, ([key, item], index) => {
          const keyText = this.writeAt(key, depth, () => pathStep.mapKey(index));
          const itemText = this.writeAt(item, depth, () => pathStep.mapValue(key, index));
          return `[${concat(keyText, ",", itemText)}]`;
        });
      case Tag.typedArray:
        return typedArrayText(value as TypedArray, this.numberText);
      case Tag.date:
      case Tag.timestamp:
        return JSON.stringify(value);
      case Tag.decimal:
        return this.numberText(value as Decimal);
    }
  }

  private writeObject(object: object, depth: number): string {
    let text = "";
    for (const [key, item] of Object.entries(object)) {
      if (item === undefined) continue;
      const itemText = this.writeAt(item, depth, () => pathStep.property(key));
      text = concat(text, ",", concat(JSON.stringify(key), ":", itemText));
    }
    return `{${text}}`;
  }

  private writeAt(value: unknown, depth: number, step: () => string): string {
    try {
      return this.write(value, depth);
    } catch (error) {
      throw prependPath(error, step());
    }
  }
}

function typedArrayText(view: TypedArray, numberText: NumberFormat): string {
  let text = "";
  for (let start = 0; start < view.length; start += numbersPerBatch) {
    const length = Math.min(numbersPerBatch, view.length - start);
    text = concat(text, ",", Array.from({ length }, (_, index) => numberText(view[start + index]!)).join(","));
  }
  return `[${text}]`;
}

function list<Item>(items: Iterable<Item>, write: (item: Item, index: number) => string): string {
  let text = "";
  let index = 0;
  for (const item of items) text = concat(text, ",", write(item, index++));
  return `[${text}]`;
}

function concat(left: string, separator: string, right: string): string {
  if (left.length + right.length > maxJsonLength) {
    throw new NotAValueError(
      `is longer than ${maxJsonLength} characters as JSON. Write it to the output.`,
      "too-large",
    );
  }
  return left === "" ? right : left + separator + right;
}
