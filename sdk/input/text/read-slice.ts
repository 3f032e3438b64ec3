import { openSource, type PinnedFile } from "../byte-source.js";
import { Fault } from "../fault.js";
import type { CheckedOptions } from "../options.js";
import type { Slice } from "../split.js";
import { blockBytes, readBlocks } from "./blocks.js";
import { toUtf8 } from "./decode.js";
import { countBreaks } from "./line-breaks.js";
import type { RecordFinder } from "./record-finder.js";
import { openText, piecesOf, type TextFile } from "./text-file.js";

export interface TextLayout {
  readonly file: PinnedFile;
  readonly options: CheckedOptions;
  readonly finder: RecordFinder;
}

/** Takes whole records as UTF-8. `bytesDone` is how far into the slice they end, where that is known. */
export type BlockParser<T> = (records: Buffer, bytesDone: number | undefined) => T;

async function lineAt(text: TextFile, offset: number): Promise<number> {
  let line = 1;
  let previous = 0;
  for await (const piece of piecesOf(text, 0, offset, blockBytes)) {
    line += countBreaks(piece, previous);
    previous = piece.at(-1)!;
  }
  return line;
}

/** Broken quotes make nonsense of all that follows, so an earlier fault of theirs is the one to report. */
async function earlierFault(text: TextFile, finder: RecordFinder, offset: number): Promise<Fault | undefined> {
  if (!finder.grammar.hasQuotes || !text.isSeekable) return undefined;
  try {
    const blocks = readBlocks(text, finder.grammar, finder.dataStart, offset + 1);
    while ((await blocks.next()).done !== true);
    return undefined;
  } catch (error) {
    if (error instanceof Fault) return error;
    throw error;
  }
}

async function* parseBlocks<T>(
  text: TextFile,
  finder: RecordFinder,
  { start, end }: Slice,
  parse: BlockParser<T>,
): AsyncGenerator<T> {
  let linesIntoBlock = 0;
  try {
    if (!text.isSeekable && start > 0) return;
    const limit = text.isSeekable ? end : Infinity;
    const first = await finder.firstIn(text, start, limit);
    if (first === undefined) return;
    for await (const { bytes, offset } of readBlocks(text, finder.grammar, first, limit)) {
      let records = bytes;
      try {
        records = toUtf8(bytes, text.encoding);
        yield parse(records, text.isSeekable ? offset + bytes.length - start : undefined);
      } catch (error) {
        if (!(error instanceof Fault)) throw error;
        linesIntoBlock = countBreaks(records.subarray(0, error.position));
        throw error.at(offset);
      }
    }
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    const earlier = await earlierFault(text, finder, error.position);
    const line = (await lineAt(text, (earlier ?? error).position)) + (earlier === undefined ? linesIntoBlock : 0);
    throw (earlier ?? error).in(`${text.path} line ${line}`);
  }
}

/**
 * Parses the records that start in a slice, block by block, and gives any `Fault` its file and line. A file that
 * cannot be entered in the middle belongs whole to the slice with its first byte.
 */
export async function* readSlice<T>(layout: TextLayout, slice: Slice, parse: BlockParser<T>): AsyncGenerator<T> {
  const source = await openSource(layout.file);
  try {
    yield* parseBlocks(await openText(source, layout.file, layout.options), layout.finder, slice, parse);
  } finally {
    await source.close();
  }
}

/** For a parser that keeps its own results. */
export async function scanSlice(layout: TextLayout, slice: Slice, parse: BlockParser<void>): Promise<void> {
  const blocks = readSlice(layout, slice, parse);
  while ((await blocks.next()).done !== true);
}
