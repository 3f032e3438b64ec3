import { readRange, type ByteSource, type PinnedFile } from "../byte-source.js";
import { Fault } from "../fault.js";
import type { CheckedOptions } from "../options.js";
import { keepsAscii, transcode } from "./decode.js";
import { gunzip } from "./gunzip.js";
import { countBreaks } from "./line-breaks.js";

/** Reads forwards. */
export interface Cursor {
  /** Fills `target`, short only at the end, and gives the number of bytes read. */
  read(target: Buffer): Promise<number>;
  close(): Promise<void>;
}

/** An open file as text whose line breaks, quotes and delimiters are ASCII bytes. Offsets count those bytes. */
export interface TextFile {
  readonly path: string;
  /** The encoding of what cursors give. */
  readonly encoding: string;
  readonly maxRecordBytes: number;
  /** False where offsets are not the file's own, and so each cursor has to work through it from the start. */
  readonly isSeekable: boolean;
  cursor(offset: number): Cursor;
}

const streamChunkBytes = 64 * 1024;

async function* chunksOf(source: ByteSource): AsyncGenerator<Buffer> {
  for (let start = 0; ; start += streamChunkBytes) {
    const chunk = await readRange(source, start, start + streamChunkBytes);
    if (chunk.length === 0) return;
    yield chunk;
  }
}

function seekingCursor(source: ByteSource, offset: number): Cursor {
  let position = offset;
  return {
    async read(target) {
      const count = await source.read(target, position);
      position += count;
      return count;
    },
    close: () => Promise.resolve(),
  };
}

function streamCursor(path: string, chunks: AsyncGenerator<Buffer>, offset: number): Cursor {
  let chunk: Buffer = Buffer.alloc(0);
  let toSkip = offset;
  let line = 1;
  let lastByte = 0;
  return {
    async read(target) {
      let filled = 0;
      for (;;) {
        const copied = chunk.copy(target, filled);
        chunk = chunk.subarray(copied);
        filled += copied;
        if (filled === target.length) return filled;
        const next = await chunks.next().catch((error: unknown) => {
          throw error instanceof Fault ? error.in(`${path} line ${line}`) : error;
        });
        if (next.done === true) return filled;
        line += countBreaks(next.value, lastByte);
        lastByte = next.value.at(-1) ?? lastByte;
        chunk = next.value.subarray(toSkip);
        toSkip -= next.value.length - chunk.length;
      }
    },
    async close() {
      await chunks.return(undefined);
    },
  };
}

export async function openText(source: ByteSource, { path }: PinnedFile, options: CheckedOptions): Promise<TextFile> {
  const isGzip = (await readRange(source, 0, 2)).toString("hex") === "1f8b";
  const isTranscoded = !keepsAscii(options.encoding);
  const isSeekable = !isGzip && !isTranscoded;
  return {
    path,
    encoding: isTranscoded ? "utf-8" : options.encoding,
    maxRecordBytes: Number(options.maxRecordSize),
    isSeekable,
    cursor(offset) {
      if (isSeekable) return seekingCursor(source, offset);
      const bytes = isGzip ? gunzip(chunksOf(source)) : chunksOf(source);
      return streamCursor(path, isTranscoded ? transcode(bytes, options.encoding) : bytes, offset);
    },
  };
}

/** The bytes from `start` up to `end`, in pieces that are each good until the next is asked for. */
export async function* piecesOf(text: TextFile, start: number, end: number, bytes: number): AsyncGenerator<Buffer> {
  const cursor = text.cursor(start);
  const buffer = Buffer.allocUnsafe(Math.min(bytes, end - start));
  try {
    for (let at = start; at < end;) {
      const count = await cursor.read(buffer.subarray(0, end - at));
      if (count === 0) return;
      yield buffer.subarray(0, count);
      at += count;
    }
  } finally {
    await cursor.close();
  }
}

/** Up to `bytes` from `start`. */
export async function peek(text: TextFile, start: number, bytes: number): Promise<Buffer> {
  for await (const piece of piecesOf(text, start, start + bytes, bytes)) return piece;
  return Buffer.alloc(0);
}

/** The offset after any byte-order mark. */
export async function textStart(text: TextFile): Promise<number> {
  return (await peek(text, 0, 3)).toString("hex") === "efbbbf" ? 3 : 0;
}
