// A text file as a sequence of bytes that can be read from any offset, whatever its compression and encoding, and its
// head: the first lines, from which its format is detected.
import type { LockstepError } from "../../../base/errors.js";
import { chunksIn, readRange, type ByteSource, type PinnedFile } from "../files/pinned-file.js";
import type { CheckedOptions } from "../records/options.js";
import { RecordError } from "../records/record-error.js";
import { keepsAscii, notTextError, toUtf8, transcode } from "./decode.js";
import { decompressorFor } from "./decompress.js";
import { countBreaks, lastBreak } from "./grammar.js";
import { arrayToLines } from "./json-array.js";

/** A file, with the options that say how to read it. */
export interface InputFile {
  readonly file: PinnedFile;
  readonly options: CheckedOptions;
  /** True if the file is one JSON array. Its text then has each item on a line, and errors count those. */
  readonly isJsonArray?: boolean;
}

/** An open file as text whose line breaks, quotes and delimiters are ASCII bytes. Offsets count those bytes. */
export interface TextFile extends InputFile {
  /** The encoding of what cursors give. */
  readonly encoding: string;
  /** The size of the longest record that is accepted, with its line ending. */
  readonly longestRecordBytes: number;
  /** False where offsets are not the file's own, and so each cursor has to work through it from the start. */
  readonly isSeekable: boolean;
  /** Opens the text for one pass. Each read must start at or after the end of the one before. */
  cursor(): ByteSource;
}

/** How much text is read and parsed at a time. */
export const blockBytes = 256 * 1024;
const streamChunkBytes = 64 * 1024;

/** Gives an error the line of the text at which it arose. */
export const errorAt = (error: RecordError, { file, isJsonArray }: InputFile, line: number): LockstepError =>
  error.atLine(file, line, isJsonArray ? "record" : "line");

function streamCursor(input: InputFile, chunks: AsyncGenerator<Buffer>): ByteSource {
  let chunk: Buffer = Buffer.alloc(0);
  let chunkStart = 0;
  let line = 1;
  let lastByte = 0;
  return {
    async read(target, position) {
      let filled = 0;
      for (;;) {
        filled += chunk.subarray(position + filled - chunkStart).copy(target, filled);
        if (filled === target.length) return filled;
        const next = await chunks.next().catch((error: unknown) => {
          throw error instanceof RecordError ? errorAt(error, input, line) : error;
        });
        if (next.done === true) return filled;
        line += countBreaks(next.value, lastByte);
        lastByte = next.value.at(-1) ?? lastByte;
        chunkStart += chunk.length;
        chunk = next.value;
      }
    },
    async close() {
      await chunks.return(undefined);
    },
  };
}

export async function openText(source: ByteSource, { file, options, isJsonArray }: InputFile): Promise<TextFile> {
  const decompress = decompressorFor(await readRange(source, 0, 4));
  const isTranscoded = !keepsAscii(options.encoding);
  const isSeekable = !decompress && !isTranscoded && !isJsonArray;
  const input = { file, options, isJsonArray };
  return {
    ...input,
    encoding: isTranscoded ? "utf-8" : options.encoding,
    longestRecordBytes: Number(options.maxRecordSize) + 2,
    isSeekable,
    cursor() {
      if (isSeekable) return { ...source, close: () => Promise.resolve() };
      let chunks = chunksIn(source, file, streamChunkBytes);
      if (decompress) chunks = decompress(chunks);
      if (isTranscoded) chunks = transcode(chunks, options.encoding);
      return streamCursor(input, isJsonArray ? arrayToLines(chunks) : chunks);
    },
  };
}

/** Yields the bytes from `start` up to `end`. Each chunk is valid only until the next is asked for. */
export async function* readChunks(text: TextFile, start: number, end: number, bytes: number): AsyncGenerator<Buffer> {
  const cursor = text.cursor();
  const buffer = Buffer.allocUnsafe(Math.min(bytes, end - start));
  try {
    for (let at = start; at < end;) {
      const count = await cursor.read(buffer.subarray(0, end - at), at);
      if (count === 0) return;
      yield buffer.subarray(0, count);
      at += count;
    }
  } finally {
    await cursor.close();
  }
}

/** Reads up to `bytes` bytes from `start`. */
export async function peek(text: TextFile, start: number, bytes: number): Promise<Buffer> {
  for await (const chunk of readChunks(text, start, start + bytes, bytes)) return chunk;
  return Buffer.alloc(0);
}

/** The offset after any byte-order mark. */
export async function textStart(text: TextFile): Promise<number> {
  return (await peek(text, 0, 3)).toString("hex") === "efbbbf" ? 3 : 0;
}

/** The first lines of a file, from which its format and dialect are detected. */
export interface Head extends InputFile {
  /** Whole lines, as valid UTF-8. */
  readonly bytes: Buffer;
  /** The same lines as they are in the file, from offset `start` on. */
  readonly raw: Buffer;
  readonly start: number;
  /** True if the file ends with them. */
  readonly isWhole: boolean;
}

const headBytes = 64 * 1024;
const minHeadLines = 8;

/** Reads enough to hold a few lines that are not blank after the first `skippedLines`. */
export async function readHead(text: TextFile, skippedLines: number): Promise<Head> {
  const { file, options, isJsonArray, encoding } = text;
  const start = await textStart(text);
  let raw: Buffer;
  let isWhole: boolean;
  for (let size = headBytes; ; size *= 4) {
    raw = await peek(text, start, size);
    isWhole = raw.length < size;
    if (isWhole) break;
    // A final CR may be half of a CRLF.
    raw = raw.subarray(0, lastBreak(raw.subarray(0, -1)) + 1);
    const filled = Buffer.from(raw.toString("latin1").trim(), "latin1");
    if (countBreaks(filled) >= skippedLines + minHeadLines) break;
    if (size <= 2 * text.longestRecordBytes) continue;
    if (filled.length > 0) break;
    const problem = `no record ends within ${options.maxRecordSize} bytes. Raise --max-record-size.`;
    throw errorAt(new RecordError(problem), text, countBreaks(raw) + 1);
  }
  try {
    if (raw.subarray(0, 4).includes(0)) throw notTextError(encoding);
    return { file, options, isJsonArray, bytes: await toUtf8(raw, encoding), raw, start, isWhole };
  } catch (error) {
    if (!(error instanceof RecordError)) throw error;
    throw errorAt(error, text, countBreaks(raw.subarray(0, error.offset)) + 1);
  }
}
