// Reads the pages of a column chunk one after another, through a buffer of bounded size, and decompresses them.
import type { ColumnMetaData, CompressionCodec } from "hyparquet";
import { parquetHeader } from "hyparquet/src/column.js";
import { decompressPage } from "hyparquet/src/datapage.js";
import type { BufferPool } from "../../files/buffer-pool.js";
import type { ByteSource } from "../../files/pinned-file.js";
import { cutShortError, viewOf } from "./hybrid.js";
import { unsnappy } from "./snappy.js";

export type PageHeader = ReturnType<typeof parquetHeader>;

export interface Page {
  readonly header: PageHeader;
  /** Decompressed, in a buffer that the caller releases to the pool. */
  readonly bytes: Uint8Array;
}

export interface ByteRange {
  readonly start: number;
  readonly end: number;
}

export function rangeOf(chunk: ColumnMetaData): ByteRange {
  const start = Number(chunk.dictionary_page_offset || chunk.data_page_offset);
  return { start, end: start + Number(chunk.total_compressed_size) };
}

/** Where the bytes of a row group's chunks come from. */
export interface ChunkSource {
  readonly source: ByteSource;
  readonly pool: BufferPool;
  /** About how much of a chunk is read at once, unless a page is larger. */
  readonly readBytes: number;
  /** The chunks that have been read whole, by their start. */
  readonly preloaded: ReadonlyMap<number, Uint8Array>;
}

/** A header has no stated size. Most fit in the first of these, and only long statistics make one larger. */
const headerBytes = { usual: 1024, max: 16 * 2 ** 20 };

/** Fills `output`. The usual codecs write straight into it, and so leave no dead buffer for each page. */
async function decompress(stored: Uint8Array, codec: CompressionCodec, output: Uint8Array): Promise<void> {
  if (codec === "SNAPPY") return unsnappy(stored, output);
  if (codec === "ZSTD") return (await import("../unzstd.js")).unzstd(stored, output);
  const library = codec === "UNCOMPRESSED" ? undefined : await import("hyparquet-compressors");
  if (codec === "GZIP") library!.gunzip(stored, output.fill(0));
  else output.set(decompressPage(stored, output.length, codec, library?.compressors));
}

export class PageReader {
  /** Where in the file `unread` starts. */
  private position: number;
  private readonly end: number;
  private unread: Uint8Array;
  /** The pool's buffer behind `unread`, unless the chunk was preloaded. */
  private buffer: Uint8Array | undefined;

  constructor(
    private readonly chunk: ColumnMetaData,
    private readonly from: ChunkSource,
  ) {
    const { start, end } = rangeOf(chunk);
    this.position = start;
    this.end = end;
    this.unread = from.preloaded.get(start) ?? new Uint8Array(0);
  }

  /** Undefined at the end of the chunk. */
  async next(): Promise<Page | undefined> {
    if (this.end - this.position <= 1) return undefined;
    const header = await this.readHeader();
    const { compressed_page_size: storedBytes, uncompressed_page_size: sizeBytes } = header;
    if (!(storedBytes >= 0 && sizeBytes >= 0)) throw new Error("a page's header is damaged");
    if (storedBytes > this.end - this.position) throw cutShortError();
    if (this.unread.length < storedBytes) {
      // The next pages are likely of this size too. A read that ends with one leaves little to move to the next buffer.
      const pages = Math.max(1, Math.round(this.from.readBytes / storedBytes));
      await this.refill(pages * storedBytes + headerBytes.usual);
    }
    const stored = this.advance(storedBytes);

    // A page of the second version keeps its levels outside the compression.
    const second = header.data_page_header_v2;
    const levelBytes = second ? second.repetition_levels_byte_length + second.definition_levels_byte_length : 0;
    if (levelBytes > Math.min(storedBytes, sizeBytes)) throw cutShortError();
    const bytes = this.from.pool.take(sizeBytes);
    bytes.set(stored.subarray(0, levelBytes));
    const codec = second?.is_compressed === false ? "UNCOMPRESSED" : this.chunk.codec;
    if (sizeBytes > levelBytes) await decompress(stored.subarray(levelBytes), codec, bytes.subarray(levelBytes));
    // What is left after a large page, or after the last, does not need the whole buffer.
    if (this.buffer && this.unread.length <= headerBytes.usual) this.moveUnread(this.unread.length);
    return { header, bytes };
  }

  close(): void {
    if (this.buffer) this.from.pool.release(this.buffer);
    this.buffer = undefined;
  }

  private async readHeader(): Promise<PageHeader> {
    if (this.unread.length === 0) await this.refill(this.from.readBytes);
    for (;;) {
      const reader = { view: viewOf(this.unread), offset: 0 };
      try {
        const header = parquetHeader(reader);
        this.advance(reader.offset);
        return header;
      } catch (error) {
        if (this.unread.length >= Math.min(headerBytes.max, this.end - this.position)) throw error;
      }
      await this.refill(Math.max(4 * this.unread.length, this.from.readBytes));
    }
  }

  private advance(count: number): Uint8Array {
    const passed = this.unread.subarray(0, count);
    this.unread = this.unread.subarray(count);
    this.position += count;
    return passed;
  }

  /** Moves the unread bytes to the start of a new buffer of this size. */
  private moveUnread(sizeBytes: number): void {
    const buffer = this.from.pool.take(sizeBytes);
    buffer.set(this.unread);
    this.close();
    this.buffer = buffer;
    this.unread = buffer;
  }

  /** Reads on until `count` bytes are unread, or all that the chunk has. */
  private async refill(count: number): Promise<void> {
    const kept = this.unread.length;
    this.moveUnread(Math.min(count, this.end - this.position));
    const fresh = this.unread.subarray(kept);
    if ((await this.from.source.read(fresh, this.position + kept)) < fresh.length) throw cutShortError();
  }
}
