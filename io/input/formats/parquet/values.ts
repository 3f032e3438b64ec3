// Decodes the values of a page, some at a time. Nulls are not among them.
import type { DecodedArray, Encoding } from "hyparquet";
import { convert } from "hyparquet/src/convert.js";
import { readDataPage } from "hyparquet/src/datapage.js";
import { deltaBinaryUnpack } from "hyparquet/src/delta.js";
import { readPlain } from "hyparquet/src/plain.js";
import { copyNumbers, int64At, wordsOf } from "../stored-arrays.js";
import { cutShortError, HybridDecoder, scratchWords, viewOf } from "./hybrid.js";

/** What hyparquet needs to know of a column to decode it. */
export type LeafColumn = Parameters<typeof convert>[1];

/** Each call goes on where the last one ended. */
export interface ValueDecoder {
  /** The next values as they are stored. They share no memory with the page. */
  values(count: number): DecodedArray;
  /** Fills `target` with the next values, for a column of plain numbers. */
  numbers(target: Float64Array): void;
}

const numberArrays = { INT32: Int32Array, INT64: BigInt64Array, FLOAT: Float32Array, DOUBLE: Float64Array };

export const isNumberType = (type: string): type is keyof typeof numberArrays => type in numberArrays;

/** Views aligned bytes as the numbers of a column. */
function numbersIn({ buffer, byteOffset }: ArrayBufferView, count: number, { type }: LeafColumn): DecodedArray {
  const kind = numberArrays[type as keyof typeof numberArrays];
  return new kind(buffer as ArrayBuffer, byteOffset, count);
}

function widthOf({ type, element }: LeafColumn): number {
  if (isNumberType(type)) return numberArrays[type].BYTES_PER_ELEMENT;
  return type === "INT96" ? 12 : element.type_length!;
}

const decoderOf = (values: ValueDecoder["values"]): ValueDecoder => ({
  values,
  numbers: (target) => copyNumbers(values(target.length), target),
});

function fixedWidthDecoder(bytes: Uint8Array, column: LeafColumn): ValueDecoder {
  const width = widthOf(column);
  let offset = 0;
  function take(count: number): Uint8Array {
    offset += count * width;
    if (offset > bytes.length) throw cutShortError();
    return bytes.subarray(offset - count * width, offset);
  }
  return {
    values(count) {
      const reader = { view: viewOf(take(count).slice()), offset: 0 };
      return convert(readPlain(reader, column.type, count, width), column);
    },
    numbers(target) {
      const stored = take(target.length);
      // Other numbers than doubles are converted by a typed array, which needs its bytes aligned.
      const aligned = column.type === "DOUBLE" ? target : scratchWords(stored.length / 4);
      new Uint8Array(aligned.buffer, aligned.byteOffset, stored.length).set(stored);
      if (aligned !== target) copyNumbers(numbersIn(aligned, target.length, column), target);
    },
  };
}

/** Each value follows its length, unless `lengths` has them all. */
function byteArrayDecoder(bytes: Uint8Array, column: LeafColumn, lengths?: Int32Array): ValueDecoder {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const isText = column.element.converted_type === "UTF8" && !column.element.logical_type?.type.startsWith("GEO");
  let offset = 0;
  let index = 0;
  return decoderOf((count) => {
    const values = new Array<string | Uint8Array>(count);
    for (let at = 0; at < count; at++) {
      const start = lengths ? offset : offset + 4;
      if (start > bytes.length) throw cutShortError();
      offset = start + (lengths ? lengths[index++]! >>> 0 : buffer.readUInt32LE(offset));
      if (offset > bytes.length) throw cutShortError();
      values[at] = isText ? buffer.toString("utf8", start, offset) : bytes.slice(start, offset);
    }
    return isText ? values : convert(values, column);
  });
}

function booleanDecoder(bits: HybridDecoder): ValueDecoder {
  return decoderOf((count) => {
    const stored = bits.read(scratchWords(count));
    const values = new Array<boolean>(count);
    for (let at = 0; at < count; at++) values[at] = stored[at] === 1;
    return values;
  });
}

function plainDecoder(bytes: Uint8Array, column: LeafColumn): ValueDecoder {
  if (column.type === "BOOLEAN") return booleanDecoder(HybridDecoder.ofBits(bytes));
  return column.type === "BYTE_ARRAY" ? byteArrayDecoder(bytes, column) : fixedWidthDecoder(bytes, column);
}

/** The values of a dictionary page. Plain numbers are a view of `bytes`, which must be aligned. */
export function dictionaryIn(bytes: Uint8Array, count: number, column: LeafColumn): DecodedArray {
  if (!(count >= 0 && count <= 8 * bytes.length)) throw cutShortError();
  if (!isNumberType(column.type)) return plainDecoder(bytes, column).values(count);
  if (count * widthOf(column) > bytes.length) throw cutShortError();
  return convert(numbersIn(bytes, count, column), column);
}

const outsideError = (): Error => new Error("an index lies outside its dictionary");

function lookUpNumbers(dictionary: Float64Array, indices: Uint32Array, target: Float64Array): void {
  const { length } = dictionary;
  for (let at = 0; at < indices.length; at++) {
    const index = indices[at]!;
    if (index >= length) throw outsideError();
    target[at] = dictionary[index]!;
  }
}

function lookUpInt64s(dictionary: BigInt64Array, indices: Uint32Array, target: Float64Array): void {
  const words = wordsOf(dictionary);
  for (let at = 0; at < indices.length; at++) {
    if (indices[at]! >= dictionary.length) throw outsideError();
    target[at] = int64At(words, indices[at]!);
  }
}

function dictionaryDecoder(bytes: Uint8Array, dictionary: DecodedArray): ValueDecoder {
  const indices = new HybridDecoder(bytes.subarray(1), bytes[0]!);
  return {
    values(count) {
      const stored = indices.read(scratchWords(count));
      const values = new (dictionary.constructor as ArrayConstructor)<unknown>(count);
      for (let at = 0; at < count; at++) {
        if (stored[at]! >= dictionary.length) throw outsideError();
        values[at] = dictionary[stored[at]!];
      }
      return values;
    },
    numbers(target) {
      const stored = indices.read(scratchWords(target.length));
      if (dictionary instanceof BigInt64Array) lookUpInt64s(dictionary, stored, target);
      else lookUpNumbers(dictionary as Float64Array, stored, target);
    },
  };
}

/** For the encodings that the library decodes, which it does for a whole page at once. */
function wholePageDecoder(bytes: Uint8Array, encoding: Encoding, count: number, column: LeafColumn): ValueDecoder {
  const header = {
    num_values: count,
    encoding,
    definition_level_encoding: encoding,
    repetition_level_encoding: encoding,
  };
  // With an empty path it looks for no levels. Its byte arrays are views of what it is given.
  const own = isNumberType(column.type) ? bytes : bytes.slice();
  const { dataPage } = readDataPage(own, header, { ...column, schemaPath: [] });
  let done = 0;
  return decoderOf((more) => {
    done += more;
    const isTyped = ArrayBuffer.isView(dataPage);
    return convert(isTyped ? dataPage.subarray(done - more, done) : dataPage.slice(done - more, done), column);
  });
}

export const usesDictionary = (encoding: Encoding): boolean => encoding.endsWith("_DICTIONARY");

/** What a page has after its levels. */
export interface EncodedValues {
  readonly bytes: Uint8Array;
  readonly encoding: Encoding;
  /** Counts them, which takes a pass over the levels. */
  count(): number;
}

export function valueDecoder(encoded: EncodedValues, column: LeafColumn, dictionary?: DecodedArray): ValueDecoder {
  const { bytes, encoding } = encoded;
  if (encoding === "PLAIN") return plainDecoder(bytes, column);
  if (usesDictionary(encoding)) return dictionaryDecoder(bytes, dictionary ?? []);
  // The runs follow their size in four bytes.
  if (encoding === "RLE" && column.type === "BOOLEAN") return booleanDecoder(new HybridDecoder(bytes.subarray(4), 1));
  if (encoding !== "DELTA_LENGTH_BYTE_ARRAY") return wholePageDecoder(bytes, encoding, encoded.count(), column);
  const reader = { view: viewOf(bytes), offset: 0 };
  const lengths = new Int32Array(encoded.count());
  deltaBinaryUnpack(reader, lengths.length, lengths);
  return byteArrayDecoder(bytes.subarray(reader.offset), column, lengths);
}
