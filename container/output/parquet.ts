// Writes records as Parquet. A column has the type of the input's column of its name, if that holds all its values
// exactly, and otherwise the plainest type that does.
import { ByteWriter, ParquetWriter } from "hyparquet-writer";
import { valueColumn } from "../../io/output/listing.js";
import type { ColumnType, Converter } from "../../io/types/column-type.js";
import { TypeInference } from "./infer-type.js";
import { asDeclared, schemaOf, valueStorer } from "./parquet-columns.js";
import { fieldOf, type TableWriter } from "./table-writer.js";

/** A row group ends at this size of its records, or at this many cells. It is held in memory as JavaScript values. */
const groupBytes = 4 * 2 ** 20;
const groupCells = 2 ** 18;

interface Column {
  readonly inference: TypeInference;
  /** The input's type, for as long as every value has fitted it. */
  inherited: { readonly type: ColumnType; readonly store: Converter } | undefined;
}

/** True for a type that says nothing of its values, or that Parquet cannot declare. */
function isUnfit(type: ColumnType): boolean {
  if (type.kind === "list") return isUnfit(type.item);
  if (type.kind === "map") return isUnfit(type.key) || isUnfit(type.value);
  if (type.kind === "struct") return type.fields.size === 0 || [...type.fields.values()].some(isUnfit);
  return type.kind === "any" || (type.kind === "decimal" && (type.scale < 0 || type.scale > type.precision));
}

export function parquetWriter(inputTypes: ReadonlyMap<string, ColumnType>): TableWriter {
  const columns = new Map<string, Column>();

  function columnNamed(name: string): Column {
    if (!columns.has(name)) {
      const type = inputTypes.get(name);
      const inherited = type === undefined || isUnfit(type) ? undefined : { type, store: valueStorer(type) };
      columns.set(name, { inference: new TypeInference(), inherited });
    }
    return columns.get(name)!;
  }

  return {
    survey(fields) {
      for (const [name, value] of Object.entries(fields)) {
        if (value === undefined) continue;
        const column = columnNamed(name);
        column.inference.add(value);
        if (column.inherited?.store(value) === undefined) column.inherited = undefined;
      }
    },

    async *write(batches) {
      if (columns.size === 0) columnNamed(valueColumn);
      const typed = Array.from(columns, ([name, { inherited, inference }]) => ({
        name,
        type: inherited?.type ?? inference.type(),
      }));
      const group = typed.map(({ name, type }) => {
        const elements = schemaOf(name, type);
        // The library's dictionaries take 0 and -0 for one value.
        const encoding = elements.some(({ type }) => type === "DOUBLE" || type === "FLOAT")
          ? ("PLAIN" as const)
          : undefined;
        return { name, elements, encoding, store: valueStorer(type), data: [] as unknown[] };
      });
      const schema = [{ name: "root", num_children: group.length }, ...group.flatMap(({ elements }) => elements)];
      const bytes = new ByteWriter();
      const writer = new ParquetWriter({ writer: bytes, schema });
      let rows = 0;
      let gatheredBytes = 0;

      function takeBytes(): Buffer {
        const taken = Buffer.from(bytes.getBytes());
        bytes.index = 0;
        return taken;
      }

      async function writeGroup(): Promise<Buffer> {
        const columnData = group.map(({ name, data, encoding }) => ({ name, encoding, data: data.splice(0) }));
        await writer.write({ columnData, rowGroupSize: rows });
        rows = 0;
        gatheredBytes = 0;
        return takeBytes();
      }

      for await (const batch of batches) {
        for (const [fields, sizeBytes] of batch) {
          for (const { name, store, data } of group) {
            const stored = store(fieldOf(fields, name));
            if (stored === undefined) throw new Error(`A value does not fit the type that was chosen for "${name}".`);
            data.push(stored);
          }
          rows++;
          gatheredBytes += sizeBytes;
          if (gatheredBytes >= groupBytes || rows * schema.length >= groupCells) yield await writeGroup();
        }
      }
      if (rows > 0) yield await writeGroup();
      writer.schema = schema.map(asDeclared);
      await writer.finish();
      yield takeBytes();
    },
  };
}
