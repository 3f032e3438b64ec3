// How each column type is declared in a Parquet file, and how its values are stored there.
import type { ParquetWriter } from "hyparquet-writer";
import { toRecordJson } from "../../engine/values/json.js";
import {
  infiniteCount,
  infiniteDays,
  nanosPerUnit,
  type ColumnType,
  type Converter,
  type TimeUnit,
} from "../../io/types/column-type.js";
import { readTime } from "../../io/types/dates.js";
import { Decimal, digitsAt } from "../../io/types/decimal.js";
import { formatTime, kindOf, msPerDay, nanosecondsOf, nanosPerMs } from "../../io/types/timestamp.js";
import { isNull } from "./infer-type.js";
import { fieldOf, isFields } from "./table-writer.js";

/** Parquet has no unit of seconds. */
const storedUnit = (unit: TimeUnit): Exclude<TimeUnit, "s"> => (unit === "s" ? "ms" : unit);
const unitNames = { ms: "MILLIS", us: "MICROS", ns: "NANOS" } as const;

/** The writer has its own version of the type. */
type SchemaElement = ParquetWriter["schema"][number];
type Leaf = Omit<SchemaElement, "name">;

function decimalLeaf(precision: number, scale: number): Leaf {
  const annotation = {
    converted_type: "DECIMAL",
    precision,
    scale,
    logical_type: { type: "DECIMAL", precision, scale },
  } as const;
  if (precision <= 18) return { type: precision <= 9 ? "INT32" : "INT64", ...annotation };
  return { type: "FIXED_LEN_BYTE_ARRAY", type_length: precision <= 38 ? 16 : 32, ...annotation };
}

/** The schema of a column and of all that lies inside it. */
export function schemaOf(
  name: string,
  type: ColumnType,
  repetition: "OPTIONAL" | "REQUIRED" = "OPTIONAL",
): SchemaElement[] {
  const element = (leaf: Leaf): SchemaElement => ({ name, repetition_type: repetition, ...leaf });
  switch (type.kind) {
    case "boolean":
      return [element({ type: "BOOLEAN" })];
    case "string":
      return [element({ type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } })];
    case "any":
      return [element({ type: "BYTE_ARRAY", logical_type: { type: "JSON" } })];
    case "binary":
      return [element({ type: "BYTE_ARRAY" })];
    case "uuid":
      return [element({ type: "FIXED_LEN_BYTE_ARRAY", type_length: 16, logical_type: { type: "UUID" } })];
    case "integer": {
      const { bits, isSigned } = type;
      const converted_type = `${isSigned ? "" : "U"}INT_${bits}` as Leaf["converted_type"];
      // The library writes the logical type of an integer in a way that pyarrow refuses.
      return [element({ type: bits === 64 ? "INT64" : "INT32", converted_type })];
    }
    case "float":
      return [element({ type: type.bits === 32 ? "FLOAT" : "DOUBLE" })];
    case "decimal":
      return [element(decimalLeaf(type.precision, type.scale))];
    case "date":
      return [element({ type: "INT32", converted_type: "DATE", logical_type: { type: "DATE" } })];
    case "time": {
      const unit = unitNames[storedUnit(type.unit)];
      const logical_type = { type: "TIME", unit, isAdjustedToUTC: false } as const;
      return [element({ type: unit === "MILLIS" ? "INT32" : "INT64", logical_type })];
    }
    case "timestamp": {
      const unit = unitNames[storedUnit(type.unit)];
      return [element({ type: "INT64", logical_type: { type: "TIMESTAMP", unit, isAdjustedToUTC: type.hasZone } })];
    }
    case "list":
      return [
        element({ num_children: 1, converted_type: "LIST", logical_type: { type: "LIST" } }),
        { name: "list", repetition_type: "REPEATED", num_children: 1 },
        ...schemaOf("element", type.item),
      ];
    case "map":
      return [
        element({ num_children: 1, converted_type: "MAP", logical_type: { type: "MAP" } }),
        { name: "key_value", repetition_type: "REPEATED", num_children: 2 },
        ...schemaOf("key", type.key, "REQUIRED"),
        ...schemaOf("value", type.value),
      ];
    case "struct":
      return [
        element({ num_children: type.fields.size }),
        ...Array.from(type.fields).flatMap(([field, fieldType]) => schemaOf(field, fieldType)),
      ];
  }
}

/**
 * An element as the file's footer has it. DuckDB knows JSON by its converted type, and given that while it writes
 * values, the library would make the JSON itself and round large numbers.
 */
export const asDeclared = (element: SchemaElement): SchemaElement =>
  element.logical_type?.type === "JSON" ? { ...element, converted_type: "JSON" } : element;

const isNumeric = (value: unknown): value is number | bigint | Decimal =>
  Number.isFinite(value) || typeof value === "bigint" || value instanceof Decimal;

const isInfinite = (value: unknown): value is number => value === Infinity || value === -Infinity;

const within = (value: bigint | undefined, min: bigint, end: bigint): bigint | undefined =>
  value !== undefined && value >= min && value < end ? value : undefined;

function integerStorer(bits: number, isSigned: boolean): Converter {
  const end = 2n ** BigInt(isSigned ? bits - 1 : bits);
  return (value) => {
    const isWhole = Number.isSafeInteger(value) || typeof value === "bigint";
    const whole = within(isWhole ? BigInt(value as number) : undefined, isSigned ? -end : 0n, end);
    return bits === 64 || whole === undefined ? whole : Number(whole);
  };
}

function floatOf(value: unknown, bits: number): number | undefined {
  const number = typeof value === "bigint" && Number.isSafeInteger(Number(value)) ? Number(value) : value;
  return typeof number === "number" && (bits === 64 || Object.is(Math.fround(number), number)) ? number : undefined;
}

function countOf(nanoseconds: bigint, unit: TimeUnit): bigint | undefined {
  const size = nanosPerUnit[storedUnit(unit)];
  return nanoseconds % size === 0n ? within(nanoseconds / size, -(2n ** 63n), 2n ** 63n) : undefined;
}

function timeOf(value: unknown, unit: TimeUnit): number | bigint | undefined {
  const nanoseconds = typeof value === "string" ? readTime(value) : undefined;
  const count =
    nanoseconds !== undefined && formatTime(nanoseconds) === value ? countOf(BigInt(nanoseconds), unit) : undefined;
  return count !== undefined && storedUnit(unit) === "ms" ? Number(count) : count;
}

const allOf = <T>(stored: T[]): T[] | undefined => (stored.includes(undefined as T) ? undefined : stored);

function mapStorer(type: ColumnType & { kind: "map" }): Converter {
  const storeKey = valueStorer(type.key);
  const storeValue = valueStorer(type.value);
  // The keys of a map that was read as an object have become text.
  const keyOf = (key: string): unknown =>
    type.key.kind === "integer" && /^(0|-?[1-9]\d*)$/.test(key) ? BigInt(key) : key;
  return (map) => {
    const entries = isFields(map) ? Object.entries(map).map(([key, value]) => [keyOf(key), value]) : map;
    if (!isFields(map) && !(map instanceof Map)) return undefined;
    const stored = Array.from(entries as Iterable<[unknown, unknown]>, ([key, value]) => ({
      key: storeKey(key),
      value: storeValue(value),
    }));
    return stored.some(({ key, value }) => isNull(key) || value === undefined) ? undefined : stored;
  };
}

function presentStorer(type: ColumnType): Converter {
  switch (type.kind) {
    case "boolean":
    case "string":
      return (value) => (typeof value === type.kind ? value : undefined);
    case "any":
      return (value) => Buffer.from(toRecordJson(value));
    case "binary":
      return (value) => (value instanceof Uint8Array ? value : undefined);
    case "uuid":
      return (value) =>
        typeof value === "string" && /^[\da-f]{8}(-[\da-f]{4}){4}[\da-f]{8}$/.test(value) ? value : undefined;
    case "integer":
      return integerStorer(type.bits, type.isSigned);
    case "float":
      return (value) => floatOf(value, type.bits);
    case "decimal": {
      const end = 10n ** BigInt(type.precision);
      return (value) => within(isNumeric(value) ? digitsAt(value, type.scale) : undefined, 1n - end, end);
    }
    case "date":
      return (value) => {
        if (isInfinite(value)) return Math.sign(value) * Number(infiniteDays);
        return value instanceof Date && kindOf(value) === "date" ? value.getTime() / msPerDay : undefined;
      };
    case "time":
      return (value) => timeOf(value, type.unit);
    case "timestamp":
      return (value) => {
        if (isInfinite(value) && type.unit !== "ns") return value > 0 ? infiniteCount : -infiniteCount;
        if (!(value instanceof Date) || kindOf(value) !== (type.hasZone ? "utc" : "local")) return undefined;
        return countOf(BigInt(value.getTime()) * nanosPerMs + BigInt(nanosecondsOf(value)), type.unit);
      };
    case "list": {
      const storeItem = valueStorer(type.item);
      const isList = (value: unknown): boolean =>
        Array.isArray(value) || value instanceof Set || (ArrayBuffer.isView(value) && !(value instanceof Uint8Array));
      return (value) =>
        isList(value) ? allOf(Array.from(value as Iterable<unknown>, (item) => storeItem(item))) : undefined;
    }
    case "map":
      return mapStorer(type);
    case "struct": {
      const storers = Array.from(type.fields, ([name, field]) => [name, valueStorer(field)] as const);
      return (value) => {
        if (!isFields(value) || Object.keys(value).some((name) => value[name] !== undefined && !type.fields.has(name)))
          return undefined;
        const stored = allOf(storers.map(([name, store]) => store(fieldOf(value, name))));
        return stored && Object.fromEntries(storers.map(([name], at) => [name, stored[at]]));
      };
    }
  }
}

/**
 * Returns the function from a job's value to what the library takes for a column of a type. That is null for a null,
 * and undefined for a value that the type cannot hold exactly.
 */
export function valueStorer(type: ColumnType): Converter {
  const store = presentStorer(type);
  return (value) => (isNull(value) ? null : store(value));
}
