// The types of columns in Parquet and Arrow, and the values that a job gets for what they store.
import { decimalValue } from "./decimal.js";
import { scalarText } from "./scalars.js";
import { formatTime, msPerDay, Timestamp, timestampAt } from "./timestamp.js";

export const nanosPerUnit = { s: 1_000_000_000n, ms: 1_000_000n, us: 1000n, ns: 1n } as const;
export type TimeUnit = keyof typeof nanosPerUnit;

export type ColumnType =
  // "any" is a column whose values are of several types, or of one that has no counterpart here.
  | { readonly kind: "boolean" | "string" | "binary" | "uuid" | "date" | "any" }
  | { readonly kind: "integer"; readonly bits: number; readonly isSigned: boolean }
  | { readonly kind: "float"; readonly bits: 32 | 64 }
  | { readonly kind: "decimal"; readonly precision: number; readonly scale: number }
  | { readonly kind: "time"; readonly unit: TimeUnit }
  | { readonly kind: "timestamp"; readonly unit: TimeUnit; readonly hasZone: boolean }
  | { readonly kind: "list"; readonly item: ColumnType }
  | { readonly kind: "map"; readonly key: ColumnType; readonly value: ColumnType }
  | { readonly kind: "struct"; readonly fields: ReadonlyMap<string, ColumnType> };

export type Converter = (stored: unknown) => unknown;

/** Makes a converter pass nulls by. */
const orNull =
  (convert: Converter): Converter =>
  (value) =>
    value === null || value === undefined ? null : convert(value);

/** A decimal's digits are stored as an integer, or as its big-endian bytes. */
function storedInteger(stored: unknown): bigint {
  if (!(stored instanceof Uint8Array)) return BigInt(stored as number | bigint);
  const hex = Buffer.from(stored.buffer, stored.byteOffset, stored.length).toString("hex");
  return BigInt.asIntN(8 * stored.length, BigInt(`0x0${hex}`));
}

/** DuckDB and PostgreSQL store an infinite date or timestamp as these, or as their negatives. */
export const infiniteDays = 2n ** 31n - 1n;
export const infiniteCount = 2n ** 63n - 1n;

function orInfinite(timestamp: Timestamp, stored: unknown, infinite: bigint): Timestamp | number {
  if (!Number.isNaN(timestamp.getTime())) return timestamp;
  const count = storedInteger(stored);
  if (count >= infinite || count <= -infinite) return Number(count) * Infinity;
  throw new RangeError("a date lies more than 270,000 years from 1970");
}

/** The text of a map's key. hyparquet has made it the text of what is stored. */
function keyReader(type: ColumnType): (key: unknown) => string {
  const read = valueReader(type);
  const isConverted = ["binary", "decimal", "date", "time", "timestamp"].includes(type.kind);
  const storedOf = (text: string): unknown =>
    type.kind === "binary" || text.includes(",") ? Uint8Array.from(text.match(/\d+/g) ?? [], Number) : BigInt(text);
  return (key) => scalarText(isConverted ? read(typeof key === "string" ? storedOf(key) : key) : key) ?? String(key);
}

/** A map is an object, or its list of entries. */
const entriesOf = (map: unknown): [unknown, unknown][] =>
  Array.isArray(map) ? (map as [unknown, unknown][]) : Object.entries(map as object);

/**
 * Returns the function from what a column stores to what a job gets. Dates are stored as days, and times and timestamps
 * as a count of their unit.
 */
export function valueReader(type: ColumnType): Converter {
  switch (type.kind) {
    case "binary":
      // A copy, since a view would keep its whole page in memory.
      return orNull((bytes) => new Uint8Array(bytes as Uint8Array));
    case "decimal":
      return orNull((digits) => decimalValue(storedInteger(digits), type.scale));
    case "date":
      return orNull((days) => orInfinite(new Timestamp("date", Number(days) * msPerDay), days, infiniteDays));
    case "time":
      return orNull((count) => formatTime(Number(storedInteger(count) * nanosPerUnit[type.unit])));
    case "timestamp":
      return orNull((count) =>
        orInfinite(
          timestampAt(type.hasZone ? "utc" : "local", (count as bigint) * nanosPerUnit[type.unit]),
          count,
          infiniteCount,
        ),
      );
    case "list": {
      const readItem = valueReader(type.item);
      return orNull((items) => Array.from(items as ArrayLike<unknown>, (item) => readItem(item)));
    }
    case "map": {
      const readKey = keyReader(type.key);
      const readValue = valueReader(type.value);
      return orNull((map) =>
        Object.fromEntries(entriesOf(map).map(([key, value]) => [readKey(key), readValue(value)])),
      );
    }
    case "struct": {
      const readers = Array.from(type.fields, ([name, field]) => [name, valueReader(field)] as const);
      return orNull((struct) =>
        Object.fromEntries(readers.map(([name, read]) => [name, read((struct as Record<string, unknown>)[name])])),
      );
    }
    default:
      return (stored) => stored ?? null;
  }
}
