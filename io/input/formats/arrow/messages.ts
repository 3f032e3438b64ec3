// The messages of an Arrow file or stream, and the header of a record batch. Headers are FlatBuffers, whose fields are
// numbered as in Arrow's Message.fbs. The library reads them too, but only along with a message's whole body.
import { readRange, type ByteSource, type PinnedFile } from "../../files/pinned-file.js";
import type { Batch } from "../columnar.js";

/** A message lies from `start` up to `end`. Only a record batch has rows. */
export interface Message extends Pick<Batch, "rowStart" | "rows"> {
  readonly isRecordBatch: boolean;
  readonly start: number;
  readonly bodyStart: number;
  readonly end: number;
}

/** Where a field of the table at `table` lies, unless it has its default. */
function fieldAt(bytes: Buffer, table: number, field: number): number | undefined {
  const layout = table - bytes.readInt32LE(table);
  const slot = 4 + 2 * field;
  const offset = slot < bytes.readUInt16LE(layout) ? bytes.readUInt16LE(layout + slot) : 0;
  return offset === 0 ? undefined : table + offset;
}

/** Where the table or the vector lies to which a field points. */
function targetOf(bytes: Buffer, table: number, field: number): number | undefined {
  const at = fieldAt(bytes, table, field);
  return at === undefined ? undefined : at + bytes.readUInt32LE(at);
}

const countAt = (bytes: Buffer, at: number | undefined): number =>
  at === undefined ? 0 : bytes.readUInt32LE(at) + 2 ** 32 * bytes.readUInt32LE(at + 4);

function setCount(bytes: Buffer, at: number | undefined, count: number): void {
  if (at === undefined) return;
  bytes.writeUInt32LE(count % 2 ** 32, at);
  bytes.writeUInt32LE(Math.floor(count / 2 ** 32), at + 4);
}

/** Where the items of a vector lie. */
function itemsOf(bytes: Buffer, vector: number | undefined, itemBytes: number): number[] {
  if (vector === undefined) return [];
  const length = bytes.readUInt32LE(vector);
  if (length * itemBytes > bytes.length) throw new Error("a header is damaged");
  return Array.from({ length }, (_, item) => vector + 4 + item * itemBytes);
}

const messageFields = { version: 0, kind: 1, header: 2, bodyBytes: 3 };
const recordBatchFields = { rows: 0, nodes: 1, buffers: 2, compression: 3, variadicCounts: 4 };
const recordBatchKind = 3;
/** From this version on, the place of a buffer has no page number before it. */
const version4 = 3;
const fileMagic = "ARROW1";

/** Before Arrow 0.15, no mark of -1 came before a header's size. */
const prefixBytesOf = (message: Buffer): number => (message.readInt32LE(0) === -1 ? 8 : 4);

/** Where the messages lie. A file wraps the stream in its magic, and has a footer after it. */
async function streamRange(source: ByteSource, sizeBytes: number): Promise<[start: number, end: number]> {
  if (!(await readRange(source, 0, 8)).includes(fileMagic)) return [0, sizeBytes];
  const tail = await readRange(source, Math.max(0, sizeBytes - 10), sizeBytes);
  if (tail.toString("latin1", 4) !== fileMagic) throw new Error("it is cut off");
  return [8, sizeBytes - 10 - tail.readInt32LE(0)];
}

/** Lists the messages from their headers. */
export async function messagesIn(source: ByteSource, { sizeBytes }: PinnedFile): Promise<Message[]> {
  const [first, limit] = await streamRange(source, sizeBytes);
  const messages: Message[] = [];
  let rowStart = 0;
  for (let start = first; start < limit;) {
    const prefix = await readRange(source, start, start + 8);
    const prefixBytes = prefixBytesOf(prefix);
    const bodyStart = start + prefixBytes + prefix.readUInt32LE(prefixBytes - 4);
    if (bodyStart === start + prefixBytes) {
      if (first === 0 && bodyStart < limit) throw new Error("more follows the end of its stream");
      break;
    }
    if (bodyStart > limit) throw new Error("it is cut off");
    const bytes = await readRange(source, start + prefixBytes, bodyStart);
    const table = bytes.readUInt32LE(0);
    const end = bodyStart + countAt(bytes, fieldAt(bytes, table, messageFields.bodyBytes));
    if (end > limit) throw new Error("it is cut off");
    const isRecordBatch = bytes[fieldAt(bytes, table, messageFields.kind)!] === recordBatchKind;
    const header = targetOf(bytes, table, messageFields.header)!;
    const rows = isRecordBatch ? countAt(bytes, fieldAt(bytes, header, recordBatchFields.rows)) : 0;
    messages.push({ isRecordBatch, start, bodyStart, end, rowStart, rows });
    rowStart += rows;
    start = end;
  }
  return messages;
}

/** Where a buffer lies in a message's body. */
export interface Region {
  readonly offset: number;
  readonly length: number;
}

/** What a record batch's header says of the size of things. */
export interface BatchShape {
  readonly rows: number;
  /** The length of each array: the columns in order, each followed by the arrays that it nests. */
  readonly lengths: readonly number[];
  readonly regions: readonly Region[];
}

export interface BatchHeader extends BatchShape {
  readonly sizeBytes: number;
  readonly version: number;
  /** Arrow's number for the compression of the buffers, if they have one. */
  readonly codec: number | undefined;
  /** How many buffers of data each array of views has. */
  readonly variadicCounts: readonly number[];
  /** Writes the header, with another shape, at the start of a message. */
  writeTo(message: Uint8Array, shape: BatchShape): void;
}

/** `stored` is a record batch's message up to its body. */
export function batchHeaderIn(stored: Buffer): BatchHeader {
  const prefixBytes = prefixBytesOf(stored);
  const bytes = stored.subarray(prefixBytes);
  const table = bytes.readUInt32LE(0);
  const batch = targetOf(bytes, table, messageFields.header)!;
  const byteIn = (owner: number, field: number): number => bytes[fieldAt(bytes, owner, field) ?? -1] ?? 0;
  const items = (field: number, itemBytes: number): number[] =>
    itemsOf(bytes, targetOf(bytes, batch, field), itemBytes);
  const version = byteIn(table, messageFields.version);
  const pageBytes = version < version4 ? 8 : 0;
  const rowsAt = fieldAt(bytes, batch, recordBatchFields.rows);
  const lengthsAt = items(recordBatchFields.nodes, 16);
  const regionsAt = items(recordBatchFields.buffers, pageBytes + 16).map((at) => at + pageBytes);
  const compression = targetOf(bytes, batch, recordBatchFields.compression);
  return {
    sizeBytes: stored.length,
    version,
    codec: compression === undefined ? undefined : byteIn(compression, 0),
    variadicCounts: items(recordBatchFields.variadicCounts, 8).map((at) => countAt(bytes, at)),
    rows: countAt(bytes, rowsAt),
    lengths: lengthsAt.map((at) => countAt(bytes, at)),
    regions: regionsAt.map((at) => ({ offset: countAt(bytes, at), length: countAt(bytes, at + 8) })),
    writeTo(message, { rows, lengths, regions }) {
      message.set(stored);
      const copy = Buffer.from(message.buffer, message.byteOffset + prefixBytes, bytes.length);
      setCount(copy, fieldAt(bytes, table, messageFields.bodyBytes), message.length - stored.length);
      setCount(copy, rowsAt, rows);
      // The counts of nulls stay, since the library only asks whether they are zero.
      for (const [node, at] of lengthsAt.entries()) setCount(copy, at, lengths[node]!);
      for (const [buffer, at] of regionsAt.entries()) {
        setCount(copy, at, regions[buffer]!.offset);
        setCount(copy, at + 8, regions[buffer]!.length);
      }
    },
  };
}
