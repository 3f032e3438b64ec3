// The fast path from the pages of a flat Parquet column of numbers to doubles. Its loops run once for each value.
import type { ColumnMetaData, CompressionCodec, SchemaElement } from "hyparquet";
import { parquetHeader } from "hyparquet/src/column.js";
import { decompressPage } from "hyparquet/src/datapage.js";
import { readVarInt } from "hyparquet/src/thrift.js";
import { unsnappy } from "./snappy.js";

const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** Reads as many values as `target` holds from the start of `bytes`, which it may overwrite. */
type PlainDecoder = (bytes: Uint8Array, target: Float64Array) => void;

/** A typed array converts fastest, and needs its bytes aligned. What lies before them has been read. */
function typedDecoder(type: Float32ArrayConstructor | Int32ArrayConstructor): PlainDecoder {
  return (bytes, target) => {
    if (bytes.length < 4 * target.length) throw new Error("a page is cut short");
    const start = bytes.byteOffset - (bytes.byteOffset % 4);
    if (start !== bytes.byteOffset)
      new Uint8Array(bytes.buffer).copyWithin(start, bytes.byteOffset, bytes.byteOffset + bytes.length);
    target.set(new type(bytes.buffer as ArrayBuffer, start, target.length));
  };
}

const plainDecoders: Partial<Record<string, PlainDecoder>> = {
  FLOAT: typedDecoder(Float32Array),
  INT32: typedDecoder(Int32Array),
  DOUBLE(bytes, target) {
    if (bytes.length < target.byteLength) throw new Error("a page is cut short");
    new Uint8Array(target.buffer, target.byteOffset, target.byteLength).set(bytes.subarray(0, target.byteLength));
  },
  INT64(bytes, target) {
    const view = viewOf(bytes);
    for (let at = 0; at < target.length; at++) {
      target[at] = view.getInt32(8 * at + 4, true) * 2 ** 32 + view.getUint32(8 * at, true);
    }
  },
};

/** An index of up to this many bits lies within four bytes, wherever in a byte it starts. */
const maxIndexBits = 25;

/** Decodes Parquet's mix of runs and bit-packed indices from the byte `start` on, and looks each up in `values`. */
function decodeIndexed(
  page: Uint8Array,
  start: number,
  bits: number,
  values: Float64Array,
  target: Float64Array,
): void {
  const reader = { view: viewOf(page), offset: start };
  const mask = 2 ** bits - 1;
  /** Past the end of the page, this gives zeros. */
  const wordAt = (at: number): number =>
    page[at]! | (page[at + 1]! << 8) | (page[at + 2]! << 16) | (page[at + 3]! << 24);
  let greatest = 0;
  for (let done = 0; done < target.length;) {
    const header = readVarInt(reader);
    const { view, offset } = reader;
    const isPacked = header % 2 === 1;
    const end = Math.min(target.length, done + (isPacked ? 8 : 1) * (header >>> 1));
    if (isPacked) {
      const lastWord = page.length - 4;
      for (let bit = 0; done < end; bit += bits) {
        const at = offset + (bit >>> 3);
        const index = ((at <= lastWord ? view.getInt32(at, true) : wordAt(at)) >>> (bit & 7)) & mask;
        if (index > greatest) greatest = index;
        target[done++] = values[index]!;
      }
      reader.offset += (header >>> 1) * bits;
    } else {
      const index = wordAt(offset) & mask;
      greatest = Math.max(greatest, index);
      target.fill(values[index]!, done, end);
      done = end;
      reader.offset += (bits + 7) >>> 3;
    }
  }
  if (greatest >= values.length) throw new Error("an index lies outside its dictionary");
}

const levelValues = Float64Array.of(0, 1);

/** Which of a page's rows have a value. Undefined if its first run already says that all do. */
function presenceIn(levels: Uint8Array, rows: number): Float64Array | undefined {
  const reader = { view: viewOf(levels), offset: 0 };
  if (readVarInt(reader) === 2 * rows && levels[reader.offset] === 1) return undefined;
  const presence = new Float64Array(rows);
  decodeIndexed(levels, 0, 1, levelValues, presence);
  return presence;
}

/** Moves the `count` values at the start of `target` to their rows, and gives the other rows NaN. */
function spread(target: Float64Array, count: number, presence: Float64Array): void {
  let next = count;
  for (let row = target.length - 1; row >= next; row--) target[row] = presence[row] === 1 ? target[--next]! : NaN;
}

/** Decompresses a page. The result is valid until the next call. */
type Unpack = (bytes: Uint8Array, sizeBytes: number, codec: CompressionCodec) => Promise<Uint8Array>;

/** Snappy that has saved less than this is mostly literals. The library is faster for the rest. */
const minLiteralShare = 0.9;

export function pageUnpacker(): Unpack {
  let output = new Uint8Array(0);
  return async (bytes, sizeBytes, codec) => {
    if (codec === "UNCOMPRESSED") return bytes;
    if (codec !== "SNAPPY" || bytes.length < minLiteralShare * sizeBytes)
      return decompressPage(bytes, sizeBytes, codec, (await import("hyparquet-compressors")).compressors);
    if (output.length < sizeBytes) output = new Uint8Array(sizeBytes);
    unsnappy(bytes, output.subarray(0, sizeBytes));
    return output.subarray(0, sizeBytes);
  };
}

const knownEncodings: readonly string[] = ["PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"];

export const hasFastPath = ({ type, encodings }: ColumnMetaData): boolean =>
  type in plainDecoders && encodings.every((encoding) => knownEncodings.includes(encoding));

/** Decodes a column chunk into `target`, with NaN for a null. False if it meets a page that it does not know. */
export async function decodeNumbers(
  chunk: Uint8Array,
  { type, codec }: ColumnMetaData,
  element: SchemaElement,
  unpack: Unpack,
  target: Float64Array,
): Promise<boolean> {
  const decodePlain = plainDecoders[type]!;
  const isOptional = element.repetition_type !== "REQUIRED";
  const reader = { view: viewOf(chunk), offset: 0 };
  let dictionary = new Float64Array(0);
  for (let done = 0; done < target.length;) {
    const header = parquetHeader(reader);
    const { dictionary_page_header: ofDictionary, data_page_header: first, data_page_header_v2: second } = header;
    const stored = chunk.subarray(reader.offset, reader.offset + header.compressed_page_size);
    reader.offset += header.compressed_page_size;
    // A page of the second version keeps its levels outside the compression.
    const levelBytes = second?.definition_levels_byte_length ?? 0;
    const pageBytes = header.uncompressed_page_size - levelBytes;
    const isCompressed = second?.is_compressed !== false && pageBytes > 0;
    const body = stored.subarray(levelBytes);
    const page = isCompressed ? await unpack(body, pageBytes, codec) : body;
    if (ofDictionary) {
      dictionary = new Float64Array(ofDictionary.num_values);
      decodePlain(page, dictionary);
      continue;
    }

    const data = first ?? second;
    if (data === undefined || (isOptional && first && first.definition_level_encoding !== "RLE")) return false;
    if (data.num_values > target.length - done) throw new Error("a page has more values than its row group has rows");
    if (data.num_values === 0) continue;
    const start = first && isOptional ? 4 + viewOf(page).getUint32(0, true) : 0;
    const levels = first ? page.subarray(4, start) : stored.subarray(0, levelBytes);
    const presence = isOptional ? presenceIn(levels, data.num_values) : undefined;
    const rows = target.subarray(done, done + data.num_values);
    const values = presence
      ? rows.subarray(
          0,
          presence.reduce((sum, level) => sum + level),
        )
      : rows;
    if (data.encoding === "PLAIN" || values.length === 0) decodePlain(page.subarray(start), values);
    else if (!data.encoding.endsWith("_DICTIONARY") || page[start]! > maxIndexBits) return false;
    else decodeIndexed(page, start + 1, page[start]!, dictionary, values);
    if (presence) spread(rows, values.length, presence);
    done += rows.length;
  }
  return true;
}
