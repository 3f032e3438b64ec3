// Reads the records of a slice of a text file in blocks, and gives each error its file and line.
import { openSource } from "../files/pinned-file.js";
import type { Slice } from "../files/split.js";
import type { Progress } from "../records/file-reader.js";
import { RecordError, withOffset } from "../records/record-error.js";
import { toUtf8 } from "./decode.js";
import { afterBreak, brokenQuotesError, countBreaks, CR, lineGrammar, State, walk, type Grammar } from "./grammar.js";
import { RecordFinder } from "./record-finder.js";
import { blockBytes, errorAt, openText, readChunks, type InputFile, type TextFile } from "./text-file.js";

/** A run of whole records. The bytes are valid only until the next block is asked for. */
interface Block {
  readonly bytes: Buffer;
  readonly offset: number;
  /** At least `lookaheadBytes` of what comes after them, unless the file ends before that. */
  readonly following: Buffer;
}

export const lookaheadBytes = 4096;

/** How far past a slice's end to read, in the hope of finishing its last record. */
const overshootBytes = 4096;

/** How many of `bytes` are whole records that start before `limit`. It throws only for an error in the first. */
function wholeRecords(text: TextFile, grammar: Grammar, bytes: Buffer, limit: number, isLast: boolean): number {
  // A final CR may be half of a CRLF.
  const complete = !isLast && bytes.at(-1) === CR ? bytes.subarray(0, -1) : bytes;
  const { state, lastEnd } = walk(grammar, State.cellStart, complete, Math.min(limit - 1, complete.length));
  if (lastEnd >= 0) return afterBreak(bytes, lastEnd);
  if (state === State.broken || (isLast && state === State.quoted)) throw brokenQuotesError();
  if (isLast) return bytes.length;
  if (bytes.length !== text.longestRecordBytes) return 0;
  const cause = state === State.quoted ? "Look for a quote that is not closed, or raise" : "Raise";
  throw new RecordError(`the record is longer than ${text.options.maxRecordSize} bytes. ${cause} --max-record-size.`);
}

/** Yields the records from the one at `start` to the last that starts before `end`. Errors carry file offsets. */
async function* readBlocks(
  text: TextFile,
  grammar: Grammar,
  start: number,
  end: number,
  wantedBytes = blockBytes,
): AsyncGenerator<Block> {
  const cursor = text.cursor();
  let windowBytes = Math.min(wantedBytes, end - start + overshootBytes, text.longestRecordBytes);
  // A small block is cut from a larger read.
  const readBytes = Math.min(blockBytes, end - start + overshootBytes, text.longestRecordBytes);
  let buffer = Buffer.allocUnsafe(Math.max(windowBytes, readBytes) + lookaheadBytes);
  let unused = buffer.subarray(0, 0);
  let offset = start;
  try {
    while (offset < end) {
      if (unused.length < windowBytes + lookaheadBytes) {
        const kept = unused.copy(buffer);
        unused = buffer.subarray(0, kept + (await cursor.read(buffer.subarray(kept), offset + kept)));
      }
      if (unused.length === 0) return;
      const size = wholeRecords(
        text,
        grammar,
        unused.subarray(0, windowBytes),
        end - offset,
        unused.length < windowBytes,
      );
      if (size === 0) {
        windowBytes = Math.min(2 * windowBytes, text.longestRecordBytes);
        if (buffer.length < windowBytes + lookaheadBytes) buffer = Buffer.allocUnsafe(windowBytes + lookaheadBytes);
        continue;
      }
      yield { bytes: unused.subarray(0, size), offset, following: unused.subarray(size) };
      unused = unused.subarray(size);
      offset += size;
    }
  } catch (error) {
    throw withOffset(error, offset);
  } finally {
    await cursor.close();
  }
}

/** All that is needed to read any slice of a text file. */
export interface TextLayout extends InputFile {
  readonly finder: RecordFinder;
  /** How much is parsed at a time. @default `blockBytes` */
  readonly blockBytes?: number;
}

/** The layout of a file whose first record is at `dataStart`. */
export function layoutOf(
  { file, options, isJsonArray }: InputFile,
  dataStart: number,
  grammar = lineGrammar,
): TextLayout {
  return { file, options, isJsonArray, finder: new RecordFinder(grammar, dataStart) };
}

/** Reads to the end, for a parser that keeps its own results. */
export async function drain(blocks: AsyncIterator<unknown>): Promise<void> {
  while ((await blocks.next()).done !== true);
}

async function lineAt(text: TextFile, offset: number): Promise<number> {
  let line = 1;
  let previous = 0;
  for await (const chunk of readChunks(text, 0, offset, blockBytes)) {
    line += countBreaks(chunk, previous);
    previous = chunk.at(-1)!;
  }
  return line;
}

/** Looks for broken quotes before the offset `at`. They garble all that follows, so they are the error to report. */
async function earlierQuoteError(text: TextFile, finder: RecordFinder, at: number): Promise<RecordError | undefined> {
  try {
    if (finder.grammar.hasQuotes && text.isSeekable)
      await drain(readBlocks(text, finder.grammar, finder.dataStart, at + 1));
    return undefined;
  } catch (error) {
    if (error instanceof RecordError) return error;
    throw error;
  }
}

/**
 * Parses the records that start in a slice, and gives any `RecordError` its file and line. `parse` takes each block of
 * whole records as UTF-8, and the bytes that follow it. A file that cannot be entered in the middle belongs whole to
 * the slice with its first byte.
 */
export async function* readSlice<T>(
  layout: TextLayout,
  { start, end, copied }: Slice,
  parse: (records: Buffer, following: Buffer) => T | Promise<T>,
  progress?: Progress,
): AsyncGenerator<T> {
  if (copied) {
    for await (const block of copied.blocks()) yield await parse(block as Buffer, Buffer.alloc(0));
    return;
  }
  const { file, finder } = layout;
  const source = await openSource(file);
  let text: TextFile | undefined;
  let linesIntoBlock = 0;
  try {
    text = await openText(source, layout);
    if (!text.isSeekable && start > 0) return;
    const limit = text.isSeekable ? end : Infinity;
    const first = await finder.firstIn(text, start, limit);
    if (first === undefined) return;
    for await (const { bytes, offset, following } of readBlocks(
      text,
      finder.grammar,
      first,
      limit,
      layout.blockBytes,
    )) {
      let records = bytes;
      try {
        records = await toUtf8(bytes, text.encoding);
        yield await parse(records, following);
      } catch (error) {
        if (!(error instanceof RecordError)) throw error;
        linesIntoBlock = countBreaks(records.subarray(0, error.offset));
        throw error.atOffset(offset);
      }
      if (text.isSeekable) progress?.(offset + bytes.length - start);
    }
  } catch (error) {
    if (!(error instanceof RecordError && text)) throw error;
    const earlier = await earlierQuoteError(text, finder, error.offset);
    const reported = earlier ?? error;
    throw errorAt(reported, text, (await lineAt(text, reported.offset)) + (earlier ? 0 : linesIntoBlock));
  } finally {
    await source.close();
  }
}
