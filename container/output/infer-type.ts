// Finds the plainest column type that holds all of some values exactly.
import type { ColumnType, TimeUnit } from "../../io/types/column-type.js";
import { Decimal } from "../../io/types/decimal.js";
import { kindOf, nanosecondsOf, type TimestampKind } from "../../io/types/timestamp.js";
import { isFields } from "./table-writer.js";

const any: ColumnType = { kind: "any" };
const int64: ColumnType = { kind: "integer", bits: 64, isSigned: true };
/** The most digits that DuckDB and Spark take in a decimal. */
const maxPrecision = 38;
/** Objects with more keys than this between them are dictionaries, and a column for each key would be absurd. */
const maxStructFields = 1000;
/** So are those with more keys than this, if each has less than a tenth of them. */
const maxSparseFields = 50;
const maxDepth = 16;
/** Nanoseconds in 64 bits reach this far from 1970. */
const maxNanosecondMs = 9.223e12;

class NumberRange {
  private min: number | bigint = 0;
  private max: number | bigint = 0;
  /** The most digits after the point. */
  private scale = 0;
  private hasDoubles = false;
  private hasNonFinite = false;
  private exceedsDoubles = false;
  /**
   * The sizes of the elements of the typed arrays of floats that values came from, and 0 if any came from elsewhere.
   */
  private readonly floatBits = new Set<number>();

  add(value: number | bigint | Decimal, floatBits: number): void {
    this.floatBits.add(floatBits);
    const plain = value instanceof Decimal ? Number(value) : value;
    if (plain < this.min) this.min = plain;
    if (plain > this.max) this.max = plain;
    if (typeof value === "bigint") this.exceedsDoubles ||= !Number.isSafeInteger(Number(value));
    else if (!Number.isSafeInteger(value)) {
      this.exceedsDoubles ||= value instanceof Decimal;
      this.hasDoubles = true;
      this.hasNonFinite ||= !Number.isFinite(plain);
      const [mantissa, exponent = 0] = String(value).split("e");
      this.scale = Math.max(this.scale, (mantissa!.split(".")[1]?.length ?? 0) - Number(exponent));
    }
  }

  type(): ColumnType {
    const { min, max, scale, floatBits } = this;
    if (floatBits.size === 1 && floatBits.has(32)) return { kind: "float", bits: 32 };
    if (!this.exceedsDoubles) return this.hasDoubles || !floatBits.has(0) ? { kind: "float", bits: 64 } : int64;
    if (!this.hasDoubles && min >= -(2n ** 63n) && max < 2n ** 63n) return int64;
    if (!this.hasDoubles && min >= 0 && max < 2n ** 64n) return { kind: "integer", bits: 64, isSigned: false };
    if (this.hasNonFinite || scale > maxPrecision) return any;
    const limit = 10n ** BigInt(maxPrecision - scale);
    return min > -limit && max < limit ? { kind: "decimal", precision: maxPrecision, scale } : any;
  }
}

class DateRange {
  private readonly kinds = new Set<TimestampKind>();
  private unit: TimeUnit = "ms";
  private farthestMs = 0;

  add(date: Date): void {
    this.kinds.add(kindOf(date));
    this.farthestMs = Math.max(this.farthestMs, Math.abs(date.getTime()));
    const nanoseconds = nanosecondsOf(date);
    if (nanoseconds % 1000 !== 0) this.unit = "ns";
    else if (nanoseconds !== 0 && this.unit === "ms") this.unit = "us";
  }

  type(): ColumnType {
    const { kinds, unit } = this;
    if (kinds.size > 1 || (unit === "ns" && this.farthestMs > maxNanosecondMs)) return any;
    return kinds.has("date") ? { kind: "date" } : { kind: "timestamp", unit, hasZone: kinds.has("utc") };
  }
}

export const isNull = (value: unknown): boolean =>
  value === null || value === undefined || (value instanceof Date && Number.isNaN(value.getTime()));

/** Takes the values of one column, or of one place inside its lists and objects. */
export class TypeInference {
  private readonly kinds = new Set<ColumnType["kind"]>();
  private readonly numbers = new NumberRange();
  private readonly dates = new DateRange();
  /** An object's fields, a map's "key" and "value", or a list's "item". */
  private readonly parts = new Map<string, TypeInference>();

  private structs = 0;
  private fields = 0;

  constructor(private readonly depth = 0) {}

  add(value: unknown, floatBits = 0): void {
    if (isNull(value) || this.kinds.has("any")) return;
    this.kinds.add(this.addByKind(value, floatBits));
    if (this.kinds.size === 1 && this.parts.size <= maxStructFields) return;
    this.kinds.add("any");
    this.parts.clear();
  }

  /** A column of nothing but nulls is text, and one of mixed values is "any". */
  type(): ColumnType {
    const [kind = "string"] = this.kinds;
    if (this.kinds.size > 1) return any;
    switch (kind) {
      case "boolean":
      case "string":
      case "binary":
        return { kind };
      case "float":
        return this.numbers.type();
      case "timestamp":
        return this.dates.type();
      case "list":
        return { kind, item: this.part("item").type() };
      case "map":
        return { kind, key: this.part("key").type(), value: this.part("value").type() };
      case "struct":
        return this.parts.size === 0 ||
          (this.parts.size > maxSparseFields && 10 * this.fields < this.structs * this.parts.size)
          ? any
          : { kind, fields: new Map(Array.from(this.parts, ([name, part]) => [name, part.type()])) };
      default:
        return any;
    }
  }

  private part(name: string): TypeInference {
    if (!this.parts.has(name)) this.parts.set(name, new TypeInference(this.depth + 1));
    return this.parts.get(name)!;
  }

  private addByKind(value: unknown, floatBits: number): ColumnType["kind"] {
    if (typeof value === "string") return "string";
    if (typeof value === "boolean") return "boolean";
    if (typeof value === "number" || typeof value === "bigint" || value instanceof Decimal) {
      this.numbers.add(value, floatBits);
      return "float";
    }
    if (value instanceof Uint8Array) return "binary";
    if (value instanceof Date) {
      this.dates.add(value);
      return "timestamp";
    }
    if (this.depth === maxDepth) return "any";
    if (isFields(value)) {
      const entries = Object.entries(value).filter(([, field]) => field !== undefined);
      for (const [name, field] of entries) this.part(name).add(field);
      this.structs++;
      this.fields += entries.length;
      return "struct";
    }
    if (value instanceof Map) {
      for (const [key, item] of value as Map<unknown, unknown>) {
        // Only such keys come back as the keys of an object.
        if (typeof key !== "string" && typeof key !== "number" && typeof key !== "bigint") return "any";
        this.part("key").add(key);
        this.part("value").add(item);
      }
      return "map";
    }
    const itemBits = value instanceof Float32Array ? 32 : value instanceof Float64Array ? 64 : 0;
    const items = this.part("item");
    for (const item of value as Iterable<unknown>) items.add(item, itemBits);
    return "list";
  }
}
