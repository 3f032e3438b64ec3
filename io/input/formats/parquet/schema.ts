// The types of a Parquet file's columns. hyparquet would round decimals and timestamps, so it is given a schema without
// their annotations, and hands over what is stored.
import type { SchemaElement, SchemaTree } from "hyparquet";
import { isListLike, isMapLike } from "hyparquet/src/schema.js";
import type { ColumnType, TimeUnit } from "../../../types/column-type.js";

const units: Record<string, TimeUnit> = { MILLIS: "ms", MICROS: "us", NANOS: "ns" };

/** From the logical type, or in an older file the converted type. Undefined for a column that has neither. */
function annotatedType({
  logical_type: logical,
  converted_type: converted,
  ...element
}: SchemaElement): ColumnType | undefined {
  switch (logical?.type) {
    case "DECIMAL":
      return { kind: "decimal", precision: logical.precision, scale: logical.scale };
    case "TIME":
      return { kind: "time", unit: units[logical.unit]! };
    case "TIMESTAMP":
      return { kind: "timestamp", unit: units[logical.unit]!, hasZone: logical.isAdjustedToUTC };
    case "INTEGER":
      return { kind: "integer", bits: logical.bitWidth, isSigned: logical.isSigned };
    default:
      break;
  }
  const [name, detail = ""] = (logical?.type ?? converted)?.split("_") ?? [];
  switch (name) {
    case undefined:
      return undefined;
    case "DECIMAL":
      return { kind: "decimal", precision: element.precision!, scale: element.scale ?? 0 };
    case "TIME":
      return { kind: "time", unit: units[detail]! };
    case "TIMESTAMP":
      return { kind: "timestamp", unit: units[detail]!, hasZone: true };
    case "INT":
    case "UINT":
      return { kind: "integer", bits: Number(detail), isSigned: name === "INT" };
    case "STRING":
    case "UTF8":
    case "ENUM":
      return { kind: "string" };
    case "DATE":
      return { kind: "date" };
    case "UUID":
      return { kind: "uuid" };
    case "FLOAT16":
      return { kind: "float", bits: 32 };
    default:
      return { kind: "any" };
  }
}

const physicalTypes: Record<NonNullable<SchemaElement["type"]>, ColumnType> = {
  BOOLEAN: { kind: "boolean" },
  INT32: { kind: "integer", bits: 32, isSigned: true },
  INT64: { kind: "integer", bits: 64, isSigned: true },
  // Spark and Impala's older timestamps. pyarrow and DuckDB give them no zone either.
  INT96: { kind: "timestamp", unit: "ns", hasZone: false },
  FLOAT: { kind: "float", bits: 32 },
  DOUBLE: { kind: "float", bits: 64 },
  BYTE_ARRAY: { kind: "binary" },
  FIXED_LEN_BYTE_ARRAY: { kind: "binary" },
};

/** The type of one of a node's values, as hyparquet assembles them. */
function itemType(node: SchemaTree): ColumnType {
  const { element, children } = node;
  if (children.length === 0) return annotatedType(element) ?? physicalTypes[element.type!];
  if (element.logical_type?.type === "VARIANT") return { kind: "any" };
  const [repeated] = children as [SchemaTree];
  if (isListLike(node)) {
    return { kind: "list", item: repeated.children.length === 1 ? typeOf(repeated.children[0]!) : itemType(repeated) };
  }
  if (isMapLike(node)) return { kind: "map", key: typeOf(repeated.children[0]!), value: typeOf(repeated.children[1]!) };
  return { kind: "struct", fields: new Map(children.map((child) => [child.element.name, typeOf(child)])) };
}

export const typeOf = (node: SchemaTree): ColumnType =>
  node.element.repetition_type === "REPEATED" ? { kind: "list", item: itemType(node) } : itemType(node);

/** The schema below `node` in the order of the file, with no annotation by which hyparquet would lose digits. */
export function storedSchema(node: SchemaTree): SchemaElement[] {
  const { element, children } = node;
  // hyparquet puts a variant together from its typed parts.
  if (element.logical_type?.type === "VARIANT") return elementsOf(node);
  const kind = children.length === 0 ? annotatedType(element)?.kind : undefined;
  if (kind === "string") return [{ ...element, converted_type: "UTF8" }];
  const isConvertedHere = kind === "decimal" || kind === "date" || kind === "time" || kind === "timestamp";
  const own = isConvertedHere ? { ...element, converted_type: undefined, logical_type: undefined } : element;
  return [own, ...children.flatMap(storedSchema)];
}

const elementsOf = ({ element, children }: SchemaTree): SchemaElement[] => [element, ...children.flatMap(elementsOf)];
