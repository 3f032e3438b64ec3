import { Fault } from "../fault.js";
import { brokenQuotes, State, walk, type Grammar } from "./grammar.js";
import { afterBreak, CR } from "./line-breaks.js";
import type { TextFile } from "./text-file.js";

/** Whole records. The bytes are good until the next block is asked for. */
export interface Block {
  readonly bytes: Buffer;
  readonly offset: number;
}

export const blockBytes = 256 * 1024;
/** How far past a slice's end to read, in the hope of finishing its last record. */
const overshootBytes = 4096;

/** No record that `readBlocks` accepts is longer than this, with its line ending. */
export const longestRecord = (text: TextFile): number => text.maxRecordBytes + 2;

function tooLong(text: TextFile, state: number): Fault {
  const cause = state === State.quoted ? "Look for a quote that is not closed, or raise" : "Raise";
  return new Fault(`the record is longer than ${text.maxRecordBytes} bytes. ${cause} --max-record-size.`);
}

/** How many of `bytes` are whole records that start before `limit`. A fault is thrown once it is in the first. */
function wholeRecords(text: TextFile, grammar: Grammar, bytes: Buffer, limit: number, isLast: boolean): number {
  // A final CR may be half of a CRLF.
  const settled = !isLast && bytes.at(-1) === CR ? bytes.subarray(0, -1) : bytes;
  const { state, lastEnd } = walk(grammar, State.cellStart, settled, Math.min(limit - 1, settled.length));
  if (lastEnd >= 0) return afterBreak(bytes, lastEnd);
  if (state === State.broken || (isLast && state === State.quoted)) throw brokenQuotes();
  if (isLast) return bytes.length;
  if (bytes.length === longestRecord(text)) throw tooLong(text, state);
  return 0;
}

/** The records from the one at `start` to the last that starts before `end`. A fault's position is its offset. */
export async function* readBlocks(text: TextFile, grammar: Grammar, start: number, end: number): AsyncGenerator<Block> {
  const cursor = text.cursor(start);
  let buffer = Buffer.allocUnsafe(Math.min(blockBytes, end - start + overshootBytes, longestRecord(text)));
  let offset = start;
  let filled = 0;
  try {
    while (offset < end) {
      filled += await cursor.read(buffer.subarray(filled));
      if (filled === 0) return;
      const size = wholeRecords(text, grammar, buffer.subarray(0, filled), end - offset, filled < buffer.length);
      if (size === 0) {
        buffer = Buffer.concat([buffer], Math.min(2 * buffer.length, longestRecord(text)));
        continue;
      }
      yield { bytes: buffer.subarray(0, size), offset };
      buffer.copyWithin(0, size, filled);
      filled -= size;
      offset += size;
    }
  } catch (error) {
    throw error instanceof Fault ? error.at(offset) : error;
  } finally {
    await cursor.close();
  }
}
