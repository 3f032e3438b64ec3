// A text file as a sequence of bytes that can be read from any offset, whatever its compression and encoding, and its
// head: the first lines, from which its format is detected.
import { isAscii } from "node:buffer";
import { once } from "node:events";
import { createGunzip } from "node:zlib";
import { chunksIn, readRange, type ByteSource, type PinnedFile } from "../files/pinned-file.js";
import type { CheckedOptions } from "../records/options.js";
import { RecordError } from "../records/record-error.js";
import { afterBreak, countBreaks, lastBreak, nextBreak } from "./grammar.js";

/** In these encodings a byte below 128 is always that ASCII character, so records can be found before decoding. */
const keepsAscii = (encoding: string): boolean => /^(utf-8|windows-|iso-8859-|koi8-|macintosh)/.test(encoding);

const notTextError = (encoding: string): RecordError =>
  new RecordError(
    `this is not ${encoding} text. Name the file's encoding with --encoding, such as windows-1252 or utf-16le.`,
  );

/** Gives a function from successive chunks to their text, or to undefined at invalid bytes. No chunk means the end. */
function decoderFor(encoding: string): (chunk?: Buffer) => string | undefined {
  const decoder = new TextDecoder(encoding, { fatal: true, ignoreBOM: true });
  return (chunk) => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      return undefined;
    }
  };
}

function decodeWhole(bytes: Buffer, encoding: string): string | undefined {
  const decode = decoderFor(encoding);
  const text = decode(bytes);
  return decode() === undefined ? undefined : text;
}

/** Converts whole lines, in an encoding that keeps ASCII, to valid UTF-8. */
export function toUtf8(lines: Buffer, encoding: string): Buffer {
  if (isAscii(lines)) return lines;
  const text = decodeWhole(lines, encoding);
  if (text !== undefined) return encoding === "utf-8" ? lines : Buffer.from(text);
  for (let start = 0; ;) {
    const end = afterBreak(lines, nextBreak(lines, start));
    if (decodeWhole(lines.subarray(start, end), encoding) === undefined) throw notTextError(encoding).atOffset(start);
    start = end;
  }
}

/** Converts a stream in any encoding to UTF-8. */
async function* transcode(chunks: AsyncIterable<Buffer>, encoding: string): AsyncGenerator<Buffer> {
  const decode = decoderFor(encoding);
  // A decoder that has failed has lost its state, so a second one stays a chunk behind to find the valid part.
  const trailing = decoderFor(encoding);
  for await (const chunk of chunks) {
    const text = decode(chunk);
    if (text === undefined) {
      yield Buffer.from(validStart(chunk, trailing));
      throw notTextError(encoding);
    }
    trailing(chunk);
    yield Buffer.from(text);
  }
  if (decode() === undefined) throw notTextError(encoding);
}

function validStart(chunk: Buffer, decode: (chunk: Buffer) => string | undefined): string {
  let text = "";
  for (let at = 0; at < chunk.length; at++) {
    const more = decode(chunk.subarray(at, at + 1));
    if (more === undefined) break;
    text += more;
  }
  return text;
}

/** Unlike a piped stream, this yields all that came before an error, so that the error names the right line. */
async function* gunzip(compressed: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const stream = createGunzip({ chunkSize: 256 * 1024 });
  const output: Buffer[] = [];
  stream.on("data", (chunk: Buffer) => output.push(chunk));
  // A write that fails never calls back, so each one also waits for this.
  const closed = once(stream, "close").catch(() => undefined);

  try {
    for await (const chunk of compressed) {
      await Promise.race([closed, new Promise((resolve) => stream.write(chunk, resolve))]);
      yield* output.splice(0);
      if (stream.errored) break;
    }
    stream.end();
    await closed;
    yield* output.splice(0);
    if (stream.errored) throw new RecordError(`the gzip stream is cut off or damaged (${stream.errored.message}).`);
  } finally {
    stream.destroy();
  }
}

/** A file, with the options that say how to read it. */
export interface InputFile {
  readonly file: PinnedFile;
  readonly options: CheckedOptions;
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

function streamCursor(file: PinnedFile, chunks: AsyncGenerator<Buffer>): ByteSource {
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
          throw error instanceof RecordError ? error.atLine(file, line) : error;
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

export async function openText(source: ByteSource, { file, options }: InputFile): Promise<TextFile> {
  const isGzip = (await readRange(source, 0, 2)).toString("hex") === "1f8b";
  const isTranscoded = !keepsAscii(options.encoding);
  const isSeekable = !isGzip && !isTranscoded;
  return {
    file,
    options,
    encoding: isTranscoded ? "utf-8" : options.encoding,
    longestRecordBytes: Number(options.maxRecordSize) + 2,
    isSeekable,
    cursor() {
      if (isSeekable) return { ...source, close: () => Promise.resolve() };
      const stored = chunksIn(source, file, streamChunkBytes);
      const bytes = isGzip ? gunzip(stored) : stored;
      return streamCursor(file, isTranscoded ? transcode(bytes, options.encoding) : bytes);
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
}

const headBytes = 64 * 1024;
const minHeadLines = 8;

/** Reads enough to hold a few lines that are not blank after the first `skippedLines`. */
export async function readHead(text: TextFile, skippedLines: number): Promise<Head> {
  const { file, options, encoding } = text;
  const start = await textStart(text);
  let raw: Buffer;
  for (let size = headBytes; ; size *= 4) {
    raw = await peek(text, start, size);
    if (raw.length < size) break;
    // A final CR may be half of a CRLF.
    raw = raw.subarray(0, lastBreak(raw.subarray(0, -1)) + 1);
    const filled = Buffer.from(raw.toString("latin1").trim(), "latin1");
    if (countBreaks(filled) >= skippedLines + minHeadLines) break;
    if (size <= 2 * text.longestRecordBytes) continue;
    if (filled.length > 0) break;
    const problem = `no record ends within ${options.maxRecordSize} bytes. Raise --max-record-size.`;
    throw new RecordError(problem).atLine(file, countBreaks(raw) + 1);
  }
  try {
    if (raw.subarray(0, 4).includes(0)) throw notTextError(encoding);
    return { file, options, bytes: toUtf8(raw, encoding), raw, start };
  } catch (error) {
    if (!(error instanceof RecordError)) throw error;
    throw error.atLine(file, countBreaks(raw.subarray(0, error.offset)) + 1);
  }
}
