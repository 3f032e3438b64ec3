// Reads Arrow's file and stream formats, of which Feather is the first. A partition takes whole record batches.
import { tableFromIPC, Type, type Batch as DecodedArray, type Column, type Table } from "@uwdata/flechette";
import { sharedPool } from "../../files/buffer-pool.js";
import { openSource, readRange, type ByteSource, type PinnedFile } from "../../files/pinned-file.js";
import { readLimitsOf } from "../../files/read-limits.js";
import type { Slice } from "../../files/split.js";
import type { FileReader } from "../../records/file-reader.js";
import { columnarReader, orUnreadable, rowsPerBatch, storesNumbers, type Batch } from "../columnar.js";
import { arePlainNumbers, copyNumbers, joined } from "../stored-arrays.js";
import { damagedError } from "./body.js";
import { messagesIn, type Message } from "./messages.js";
import { asStored, typeOf } from "./schema.js";
import { windowsOf, type Window, type WindowSource } from "./windows.js";

const decode = (messages: Uint8Array[]): Table =>
  tableFromIPC(messages, { useBigInt: true, useBigIntTimestamp: true, useDecimalInt: true });

const readMessage = async (source: ByteSource, { start, end }: Message): Promise<Uint8Array> =>
  new Uint8Array((await readRange(source, start, end)).buffer);

/** The library trusts the offsets of texts and lists, and a damaged one could ask for a list of any length. */
function checkOffsets({ type, length, offsets, sizes, values, children }: DecodedArray<unknown>): void {
  children?.forEach(checkOffsets);
  if (!offsets || sizes || type.typeId === Type.Union || length === 0) return;
  if (!(offsets[0]! >= 0 && offsets[length]! <= (children?.[0] ?? values).length)) throw damagedError();
  for (let at = 0; at < length; at++) if (offsets[at]! > offsets[at + 1]!) throw damagedError();
}

/** A column's values from the row `first` up to `end`. Plain numbers without nulls come as a typed array. */
function valuesIn(column: Column<unknown>, first: number, end: number): ArrayLike<unknown> {
  const parts: ArrayLike<unknown>[] = [];
  let start = 0;
  for (const batch of column.data) {
    const [from, to] = [Math.max(0, first - start), Math.min(batch.length, end - start)];
    if (from < to) parts.push(batch.slice(from, to));
    start += batch.length;
  }
  return joined(parts);
}

export async function openArrow(file: PinnedFile, source: ByteSource): Promise<FileReader> {
  const { path } = file;
  const messages = await orUnreadable(path, "Arrow", () => messagesIn(source, file));
  const { schema } = await orUnreadable(path, "Arrow", async () => decode([await readMessage(source, messages[0]!)]));
  const fields = schema.fields.map((field) => [field.name, typeOf(field)] as const);
  const types = new Map(fields);
  const recordBatchesIn = ({ start, end }: Slice): Message[] =>
    messages.filter((message) => message.rows > 0 && message.start >= start && message.start < end);

  /** Some rows of a table, from its row `first` on. */
  function batchOf(table: Table, first: number, rowStart: number, rows: number): Batch {
    const place = `${path}, in rows ${rowStart + 1} to ${rowStart + rows},`;
    const valuesOf = (column: string): ArrayLike<unknown> => valuesIn(table.getChild(column), first, first + rows);
    return {
      rowStart,
      rows,
      stored: (column) =>
        orUnreadable(place, "Arrow", () => {
          const type = types.get(column)!;
          const values = valuesOf(column);
          if (values.length !== rows) throw new Error("a column is cut short");
          return storesNumbers(type) ? values : Array.from(values, (value) => asStored(type, value));
        }),
      readNumbers(column, target) {
        const values = table.getChild(column).nullCount === 0 ? valuesOf(column) : [];
        const isPlain = arePlainNumbers(values) && values.length === rows;
        if (isPlain) copyNumbers(values, target);
        return Promise.resolve(isPlain);
      },
    };
  }

  /** Decodes consecutive windows, and releases them. `context` is the schema and the dictionaries before them. */
  async function* batchesOf(windows: Window[], context: Uint8Array[], { pool }: WindowSource): AsyncGenerator<Batch> {
    if (windows.length === 0) return;
    const table = await orUnreadable(path, "Arrow", () => {
      const decoded = decode([...context, ...windows.map(({ bytes }) => bytes)]);
      for (const { data } of decoded.children) data.forEach(checkOffsets);
      return decoded;
    });
    const rows = windows.reduce((sum, window) => sum + window.rows, 0);
    const maxRows = rowsPerBatch(
      rows,
      windows.reduce((sum, { decodedBytes }) => sum + decodedBytes, 0),
    );
    for (let first = 0; first < rows; first += maxRows) {
      yield batchOf(table, first, windows[0]!.rowStart + first, Math.min(maxRows, rows - first));
    }
    for (const { bytes } of windows) pool.release(bytes);
  }

  async function* batches(slice: Slice, columns: readonly string[]): AsyncGenerator<Batch> {
    const source = await openSource(file);
    const from = { ...readLimitsOf(file), source, pool: sharedPool(), fields: schema.fields, wanted: new Set(columns) };
    const others = messages.filter(({ isRecordBatch }) => !isRecordBatch);
    const context: Uint8Array[] = [];
    // Small windows are decoded together, since each call of the library decodes the dictionaries anew.
    const waiting: Window[] = [];
    let waitingBytes = 0;
    function decodeWaiting(): AsyncGenerator<Batch> {
      waitingBytes = 0;
      return batchesOf(waiting.splice(0), context, from);
    }
    try {
      for (const message of recordBatchesIn(slice)) {
        while ((others[context.length]?.start ?? Infinity) < message.start) {
          yield* decodeWaiting();
          context.push(await readMessage(source, others[context.length]!));
        }
        const place = `${path}, in rows ${message.rowStart + 1} to ${message.rowStart + message.rows},`;
        const windows = windowsOf(message, from);
        for (;;) {
          const next = await orUnreadable(place, "Arrow", () => windows.next());
          if (next.done === true) break;
          waiting.push(next.value);
          waitingBytes += next.value.bytes.buffer.byteLength;
          if (waitingBytes >= from.bufferBytes / 2) yield* decodeWaiting();
        }
      }
      yield* decodeWaiting();
    } finally {
      await source.close();
    }
  }

  return columnarReader({
    file,
    format: "arrow",
    fields,
    pandasMetadata: schema.metadata?.get("pandas"),
    rowsIn: (slice) => recordBatchesIn(slice).reduce((sum, { rows }) => sum + rows, 0),
    batches,
  });
}
