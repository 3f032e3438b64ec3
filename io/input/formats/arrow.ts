// Reads Arrow's file and stream formats, of which Feather is the first. A partition takes whole record batches.
import {
  CompressionType,
  setCompressionCodec,
  tableFromIPC,
  Type,
  type Codec,
  type DataType,
  type Field,
  type Table,
} from "@uwdata/flechette";
import { decompress as unzstd } from "fzstd";
import lz4 from "lz4js";
import type { ColumnType, TimeUnit } from "../../types/column-type.js";
import { msPerDay } from "../../types/timestamp.js";
import { openSource, readRange, type ByteSource, type PinnedFile } from "../files/pinned-file.js";
import type { Slice } from "../files/split.js";
import type { FileReader } from "../records/file-reader.js";
import { columnarReader, orUnreadable, type Batch } from "./columnar.js";

function decoder(decode: (bytes: Uint8Array, size: number) => Uint8Array): Codec {
  return {
    decode(bytes, size) {
      const decoded = decode(bytes, size);
      if (decoded.length !== size) throw new Error("a compressed buffer is damaged");
      // The library views these bytes as wider numbers.
      return decoded.byteOffset % 8 === 0 ? decoded : decoded.slice();
    },
    encode: (bytes) => bytes,
  };
}

setCompressionCodec(CompressionType.LZ4_FRAME, decoder(lz4.decompress));
setCompressionCodec(
  CompressionType.ZSTD,
  decoder((bytes) => unzstd(bytes)),
);

const decode = (messages: Uint8Array[]): Table =>
  tableFromIPC(messages, { useBigInt: true, useBigIntTimestamp: true, useDecimalInt: true });

/** By Arrow's number for each. */
const units: readonly TimeUnit[] = ["s", "ms", "us", "ns"];

function typeOf({ type, metadata }: Pick<Field, "type" | "metadata">): ColumnType {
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

/** A message lies from `start` up to `end`. Only a record batch has rows. */
interface Message extends Pick<Batch, "rowStart" | "rows"> {
  readonly isRecordBatch: boolean;
  readonly start: number;
  readonly end: number;
}

/** Where a field of the FlatBuffers table at `table` lies, unless it has its default. */
function fieldAt(bytes: Buffer, table: number, field: number): number | undefined {
  const layout = table - bytes.readInt32LE(table);
  const slot = 4 + 2 * field;
  const offset = slot < bytes.readUInt16LE(layout) ? bytes.readUInt16LE(layout + slot) : 0;
  return offset === 0 ? undefined : table + offset;
}

function countAt(bytes: Buffer, table: number, field: number): number {
  const at = fieldAt(bytes, table, field);
  return at === undefined ? 0 : Number(bytes.readBigUInt64LE(at));
}

/** The numbers of fields and kinds in Arrow's Message.fbs. */
const messageFields = { kind: 1, header: 2, bodyBytes: 3 };
const recordBatchKind = 3;
const recordBatchRowsField = 0;
const fileMagic = "ARROW1";

/** Where the messages lie. A file wraps the stream in its magic, and has a footer after it. */
async function streamRange(source: ByteSource, sizeBytes: number): Promise<[start: number, end: number]> {
  if (!(await readRange(source, 0, 8)).includes(fileMagic)) return [0, sizeBytes];
  const tail = await readRange(source, Math.max(0, sizeBytes - 10), sizeBytes);
  if (tail.toString("latin1", 4) !== fileMagic) throw new Error("it is cut off");
  return [8, sizeBytes - 10 - tail.readInt32LE(0)];
}

/** Lists the messages from their headers. The library would need all their bytes in memory. */
async function messagesIn(source: ByteSource, { sizeBytes }: PinnedFile): Promise<Message[]> {
  const [first, limit] = await streamRange(source, sizeBytes);
  const messages: Message[] = [];
  let rowStart = 0;
  for (let start = first; start < limit;) {
    const prefix = await readRange(source, start, start + 8);
    // Before Arrow 0.15, no mark of -1 came before a header's size.
    const prefixBytes = prefix.readInt32LE(0) === -1 ? 8 : 4;
    const headerEnd = start + prefixBytes + prefix.readUInt32LE(prefixBytes - 4);
    if (headerEnd === start + prefixBytes) {
      if (first === 0 && headerEnd < limit) throw new Error("more follows the end of its stream");
      break;
    }
    if (headerEnd > limit) throw new Error("it is cut off");
    const bytes = await readRange(source, start + prefixBytes, headerEnd);
    const table = bytes.readUInt32LE(0);
    const end = headerEnd + countAt(bytes, table, messageFields.bodyBytes);
    if (end > limit) throw new Error("it is cut off");
    const isRecordBatch = bytes[fieldAt(bytes, table, messageFields.kind)!] === recordBatchKind;
    const header = fieldAt(bytes, table, messageFields.header)!;
    const rows = isRecordBatch ? countAt(bytes, header + bytes.readUInt32LE(header), recordBatchRowsField) : 0;
    messages.push({ isRecordBatch, start, end, rowStart, rows });
    rowStart += rows;
    start = end;
  }
  return messages;
}

/** Small batches are decoded together up to this size, since each call decodes the dictionaries anew. */
const runBytes = 8 * 2 ** 20;

function* runsOf(batches: readonly Message[]): Generator<Message> {
  let run: Message | undefined;
  for (const batch of batches) {
    if (run?.end === batch.start && batch.end - run.start <= runBytes) {
      run = { ...run, end: batch.end, rows: run.rows + batch.rows };
      continue;
    }
    if (run) yield run;
    run = batch;
  }
  if (run) yield run;
}

/** The library gives dates as milliseconds and a UUID as its bytes, where `valueReader` takes days and text. */
function asStored(type: ColumnType, value: unknown): unknown {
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
    default:
      return value;
  }
}

export async function openArrow(file: PinnedFile, source: ByteSource): Promise<FileReader> {
  const { path } = file;
  const messages = await orUnreadable(path, "Arrow", () => messagesIn(source, file));
  const readMessage = async (from: ByteSource, { start, end }: Message): Promise<Uint8Array> =>
    new Uint8Array((await readRange(from, start, end)).buffer);
  const { schema } = await orUnreadable(path, "Arrow", async () => decode([await readMessage(source, messages[0]!)]));
  const fields = schema.fields.map((field) => [field.name, typeOf(field)] as const);
  const types = new Map(fields);
  const batchesIn = ({ start, end }: Slice): Message[] =>
    messages.filter((message) => message.rows > 0 && message.start >= start && message.start < end);

  function batchOf({ rowStart, rows }: Message, table: Table): Batch {
    const place = `${path}, in rows ${rowStart + 1} to ${rowStart + rows},`;
    return {
      rowStart,
      rows,
      stored: (column) =>
        orUnreadable(place, "Arrow", () =>
          Array.from(table.getChild(column), (value) => asStored(types.get(column)!, value)),
        ),
      readNumbers(column, target) {
        const values = table.getChild(column).toArray();
        const isPlain = ArrayBuffer.isView(values) && typeof values[0] === "number";
        if (isPlain) target.set(values as ArrayLike<number>);
        return Promise.resolve(isPlain);
      },
    };
  }

  async function* batches(slice: Slice): AsyncGenerator<Batch> {
    const source = await openSource(file);
    try {
      // The schema and the dictionaries that have come so far.
      const context: Uint8Array[] = [];
      const others = messages.filter(({ isRecordBatch }) => !isRecordBatch);
      for (const run of runsOf(batchesIn(slice))) {
        while ((others[context.length]?.start ?? Infinity) < run.start) {
          context.push(await readMessage(source, others[context.length]!));
        }
        const bytes = await readMessage(source, run);
        yield batchOf(run, await orUnreadable(path, "Arrow", () => decode([...context, bytes])));
      }
    } finally {
      await source.close();
    }
  }

  return columnarReader({
    file,
    format: "arrow",
    fields,
    pandasMetadata: schema.metadata?.get("pandas"),
    rowsIn: (slice) => batchesIn(slice).reduce((sum, { rows }) => sum + rows, 0),
    batches,
  });
}
