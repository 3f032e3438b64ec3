// The types of an Arrow file's columns, and their values as `valueReader` takes them.
import { deserialize, serialize } from "node:v8";
import { Type, type DataType, type Field } from "@uwdata/flechette";
import type { ColumnType, TimeUnit } from "../../../types/column-type.js";
import { msPerDay } from "../../../types/timestamp.js";

/** By Arrow's number for each. */
const units: readonly TimeUnit[] = ["s", "ms", "us", "ns"];

export function typeOf({ type, metadata }: Pick<Field, "type" | "metadata">): ColumnType {
  switch (type.typeId) {
    case Type.Dictionary:
      return typeOf({ type: type.dictionary, metadata });
    case Type.RunEndEncoded:
      return typeOf(type.children[1]);
    case Type.Bool:
      return { kind: "boolean" };
    case Type.Int:
      return { kind: "integer", bits: type.bitWidth, isSigned: type.signed };
    case Type.Duration:
      return { kind: "integer", bits: 64, isSigned: true };
    case Type.Float:
      return { kind: "float", bits: type.precision === 2 ? 64 : 32 };
    case Type.Decimal:
      return { kind: "decimal", precision: type.precision, scale: type.scale };
    case Type.Date:
      return { kind: "date" };
    case Type.Time:
      return { kind: "time", unit: units[type.unit]! };
    case Type.Timestamp:
      return { kind: "timestamp", unit: units[type.unit]!, hasZone: Boolean(type.timezone) };
    case Type.Utf8:
    case Type.LargeUtf8:
    case Type.Utf8View:
      return { kind: "string" };
    case Type.FixedSizeBinary:
      return { kind: metadata?.get("ARROW:extension:name") === "arrow.uuid" ? "uuid" : "binary" };
    case Type.Binary:
    case Type.LargeBinary:
    case Type.BinaryView:
      return { kind: "binary" };
    case Type.List:
    case Type.LargeList:
    case Type.FixedSizeList:
    case Type.ListView:
    case Type.LargeListView:
      return { kind: "list", item: typeOf(type.children[0]) };
    case Type.Map: {
      const [key, value] = (type.children[0].type as DataType & { children: Field[] }).children.map(typeOf);
      return { kind: "map", key: key!, value: value! };
    }
    case Type.Struct:
      return { kind: "struct", fields: new Map(type.children.map((child) => [child.name, typeOf(child)])) };
    default:
      return { kind: "any" };
  }
}

/** The library gives dates as milliseconds and a UUID as its bytes, where `valueReader` takes days and text. */
export function asStored(type: ColumnType, value: unknown): unknown {
  if (value === null) return null;
  switch (type.kind) {
    case "date":
      return Math.floor((value as number) / msPerDay);
    case "uuid":
      return Buffer.from(value as Uint8Array)
        .toString("hex")
        .replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    case "list":
      return Array.from(value as ArrayLike<unknown>, (item) => asStored(type.item, item));
    case "map":
      return (value as [unknown, unknown][]).map(([key, item]) => [
        asStored(type.key, key),
        asStored(type.value, item),
      ]);
    case "struct":
      return Object.fromEntries(
        Array.from(type.fields, ([name, field]) => [name, asStored(field, (value as Record<string, unknown>)[name])]),
      );
    case "any":
      // A union or an interval may hold a view of a buffer that will be reused.
      return typeof value === "object" ? deserialize(serialize(value)) : value;
    default:
      return value;
  }
}
