// The buffers in the body of a record batch. A plain one is read from the file by range, and a compressed one is
// decompressed whole.
import { CompressionType, setCompressionCodec } from "@uwdata/flechette";
import lz4 from "lz4js";
import type { BufferPool } from "../../files/buffer-pool.js";
import type { ByteSource } from "../../files/pinned-file.js";
import { unzstd } from "../unzstd.js";
import { batchHeaderIn, type BatchHeader, type Message } from "./messages.js";

export interface BodyBuffer {
  readonly length: number;
  /** Fills `target` from the buffer's byte `start` on. */
  read(target: Uint8Array, start: number): Promise<void> | void;
}

export const damagedError = (): Error => new Error("a record batch is damaged");

/** In a compressed body, each buffer starts with its original size in this many bytes, or with -1 if it was left plain. */
export const sizeFieldBytes = 8;

/** Buffers start at multiples of eight bytes. */
export const padded = (bytes: number): number => 8 * Math.ceil(bytes / 8);

function decompress(codec: number, input: Uint8Array, output: Uint8Array): Uint8Array {
  if (codec === CompressionType.ZSTD) unzstd(input, output);
  else if (codec !== CompressionType.LZ4_FRAME) throw new Error("its compression is unknown");
  else if (lz4.decompressFrame(input, output) !== output.length) throw new Error("a compressed buffer is damaged");
  return output;
}

// The library decompresses dictionaries itself.
for (const codec of [CompressionType.LZ4_FRAME, CompressionType.ZSTD]) {
  setCompressionCodec(codec, {
    decode: (bytes, size) => decompress(codec, bytes, new Uint8Array(size)),
    encode: (bytes) => bytes,
  });
}

export const inMemory = (bytes: Uint8Array): BodyBuffer => ({
  length: bytes.length,
  read: (target, start) => target.set(bytes.subarray(start, start + target.length)),
});

export function partOf(buffer: BodyBuffer, start: number, end: number): BodyBuffer {
  if (!(start >= 0 && start <= end && end <= buffer.length)) throw damagedError();
  return { length: end - start, read: (target, at) => buffer.read(target, start + at) };
}

/** The most by which the ranges of successive rows overlap: one offset. */
const overlapBytes = 8;

/** It keeps the end of each read, so that the next need not go back, and all make one checksummed range of the file. */
function inFile(source: ByteSource, fileStart: number, length: number): BodyBuffer {
  let tail = new Uint8Array(0);
  let tailStart = 0;
  return {
    length,
    async read(target, start) {
      const known = tail.subarray(start >= tailStart ? start - tailStart : tail.length).subarray(0, target.length);
      target.set(known);
      await source.read(target.subarray(known.length), fileStart + start + known.length);
      tail = target.slice(-overlapBytes);
      tailStart = start + target.length - tail.length;
    },
  };
}

/** A message of up to this size is fetched in one read. */
const smallMessageBytes = 2 ** 20;

export class RecordBatchBody {
  private readonly held: Uint8Array[] = [];

  private constructor(
    readonly header: BatchHeader,
    private readonly message: Message,
    private readonly source: ByteSource,
    private readonly pool: BufferPool,
    /** The message's first bytes, which are all of a small one. */
    private readonly fetched: Uint8Array,
  ) {
    this.held.push(fetched);
  }

  static async open(message: Message, source: ByteSource, pool: BufferPool): Promise<RecordBatchBody> {
    const { start, bodyStart, end } = message;
    const fetched = pool.take((end - start <= smallMessageBytes ? end : bodyStart) - start);
    await source.read(fetched, start);
    const header = batchHeaderIn(Buffer.from(fetched.buffer, 0, bodyStart - start));
    return new RecordBatchBody(header, message, source, pool, fetched);
  }

  /** The content of one of the header's regions. */
  async buffer(index: number): Promise<BodyBuffer> {
    const { header, message, pool } = this;
    const { offset, length } = header.regions[index]!;
    if (message.bodyStart + offset + length > message.end) throw damagedError();
    // With their padding, the buffers make one checksummed range of the file.
    const storedBytes = Math.min(padded(length), message.end - message.bodyStart - offset);
    const fetched = this.fetched.subarray(header.sizeBytes + offset, header.sizeBytes + offset + storedBytes);
    const isFetched = fetched.length === storedBytes;
    const stored = isFetched ? inMemory(fetched) : inFile(this.source, message.bodyStart + offset, storedBytes);
    if (header.codec === undefined || length === 0) return stored;

    const content = partOf(stored, sizeFieldBytes, storedBytes);
    const sizeField = new BigInt64Array(1);
    await stored.read(new Uint8Array(sizeField.buffer), 0);
    const sizeBytes = Number(sizeField[0]);
    if (sizeBytes === -1) return content;
    if (sizeBytes < 0) throw damagedError();
    const input = pool.take(content.length);
    const output = pool.take(sizeBytes);
    this.held.push(output);
    await content.read(input, 0);
    decompress(header.codec, input.subarray(0, length - sizeFieldBytes), output);
    pool.release(input);
    return inMemory(output);
  }

  close(): void {
    for (const bytes of this.held.splice(0)) this.pool.release(bytes);
  }
}
