// Cuts a record batch of any size into windows of bounded size. A window is a record batch of its own, which the
// library decodes as usual. It has some of the rows, decompressed, and the columns that are not wanted are empty in it.
import { Type, type Field } from "@uwdata/flechette";
import type { BufferPool } from "../../files/buffer-pool.js";
import type { ByteSource } from "../../files/pinned-file.js";
import { mapAtOnce, type ReadLimits } from "../../files/read-limits.js";
import { valueBytes } from "../columnar.js";
import { arraysIn, canCut, layoutsOf, rowsPerByte, select, type ArrayLayout, type Selection } from "./arrays.js";
import { padded, RecordBatchBody, sizeFieldBytes, type BodyBuffer } from "./body.js";
import type { BatchHeader, Message, Region } from "./messages.js";

export interface Window extends Pick<Message, "rowStart" | "rows"> {
  /** The message, in a buffer that the caller releases to the pool. */
  readonly bytes: Uint8Array;
  /** About what its values take once they are decoded. */
  readonly decodedBytes: number;
}

export interface WindowSource extends ReadLimits {
  readonly source: ByteSource;
  readonly pool: BufferPool;
  readonly fields: readonly Field[];
  readonly wanted: ReadonlySet<string>;
}

const bytesIn = ({ parts }: Selection): number => [...parts.values()].reduce((sum, { length }) => sum + length, 0);

function decodedBytesOf(arrays: readonly ArrayLayout[], selection: Selection): number {
  const sizeOf = ({ type, node }: ArrayLayout): number =>
    (selection.lengths.get(node) ?? 0) *
    (type.typeId === Type.Int || type.typeId === Type.Float ? valueBytes.number : valueBytes.other);
  return Math.max(
    bytesIn(selection),
    arrays.reduce((sum, array) => sum + sizeOf(array), 0),
  );
}

async function messageOf(
  header: BatchHeader,
  rows: number,
  selection: Selection,
  from: WindowSource,
): Promise<Uint8Array> {
  const fieldBytes = header.codec === undefined ? 0 : sizeFieldBytes;
  // The library views buffers as wider numbers, so each is aligned within the message.
  let end = padded(header.sizeBytes);
  const regions = header.regions.map((_, buffer): Region => {
    const offset = end - header.sizeBytes;
    const partBytes = selection.parts.get(buffer)?.length ?? 0;
    const length = partBytes === 0 ? 0 : fieldBytes + padded(partBytes);
    end += length;
    return { offset, length };
  });
  const message = from.pool.take(end);
  const lengths = header.lengths.map((_, node) => selection.lengths.get(node) ?? 0);
  header.writeTo(message, { rows, lengths, regions });
  const filled = [...selection.parts].filter(([, { length }]) => length > 0);
  await mapAtOnce(filled, from.readsAtOnce, async ([buffer, part]) => {
    const start = header.sizeBytes + regions[buffer]!.offset + fieldBytes;
    // A size of -1 marks the buffer as plain.
    message.fill(0xff, start - fieldBytes, start);
    message.fill(0, start + part.length, start + padded(part.length));
    await part.read(message.subarray(start, start + part.length), 0);
  });
  return message;
}

export async function* windowsOf(message: Message, from: WindowSource): AsyncGenerator<Window> {
  const { fields, wanted, bufferBytes, readsAtOnce } = from;
  const body = await RecordBatchBody.open(message, from.source, from.pool);
  try {
    const { header } = body;
    const columns = layoutsOf(fields, header).filter((_, at) => wanted.has(fields[at]!.name));
    const arrays = columns.flatMap(arraysIn);
    const numbers = arrays.flatMap((array) => array.buffers);
    const buffers = new Map<number, BodyBuffer>(
      await mapAtOnce(numbers, readsAtOnce, async (number) => [number, await body.buffer(number)] as const),
    );
    const lengths = new Map(arrays.map(({ node }) => [node, header.lengths[node]!]));
    const whole: Selection = { lengths, parts: buffers, isScattered: false };
    const windows = arrays.every(canCut) ? Math.max(1, Math.ceil(bytesIn(whole) / bufferBytes)) : 1;

    async function selectRows(first: number, rows: number): Promise<Selection> {
      if (rows === header.rows) return whole;
      const selection: Selection = { lengths: new Map(), parts: new Map(), isScattered: false };
      await mapAtOnce(columns, readsAtOnce, (column) => select(column, first, first + rows, buffers, selection));
      return selection;
    }

    const inWholeBytes = (rows: number): number => rowsPerByte * Math.ceil(rows / rowsPerByte);
    for (let first = 0; first < header.rows;) {
      let rows = Math.min(inWholeBytes(header.rows / windows), header.rows - first);
      let selection = await selectRows(first, rows);
      // Some rows may be far larger than the average.
      while (windows > 1 && !selection.isScattered && rows > rowsPerByte && bytesIn(selection) > 2 * bufferBytes) {
        rows = inWholeBytes(rows / 2);
        selection = await selectRows(first, rows);
      }
      // Each further window would read much the same bytes again.
      if (selection.isScattered) {
        rows = header.rows - first;
        selection = await selectRows(first, rows);
      }
      const bytes = await messageOf(header, rows, selection, from);
      yield { rowStart: message.rowStart + first, rows, bytes, decodedBytes: decodedBytesOf(arrays, selection) };
      first += rows;
    }
  } finally {
    body.close();
  }
}
