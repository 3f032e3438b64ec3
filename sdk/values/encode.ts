import { ByteWriter, tooManyBytes } from "./byte-writer.js";
import { typedArrayKind } from "./classify.js";
import { aligned, formatVersion, maxEncodedBytes, type TypedArray } from "./format.js";
import type { Encoded } from "./pieces.js";
import { leadBytes, type Region, regionsOf } from "./regions.js";
import { named } from "./value-fault.js";
import { ValueWriter } from "./value-writer.js";

/** The version, and a count of no regions. */
const plainHeaderBytes = 2;
const maxKeptWriterBytes = 1 << 20;
/** From this size, clearing memory that is about to be overwritten costs more than asking for it uncleared. */
const minUnclearedBytes = 4096;
/** Typed arrays are worth leaving in place if they are this large on average. */
const minPieceBytes = 64 * 1024;

let idleWriter: ByteWriter | undefined;

/**
 * Encodes a value as docs/values.md describes. The result owns its whole ArrayBuffer, so it can be transferred.
 * `name` starts the path in the error for anything that is not a value.
 */
export function encodeValue(value: unknown, name: string): Uint8Array<ArrayBuffer> {
  return encode(value, name, false) as Uint8Array<ArrayBuffer>;
}

/**
 * As `encodeValue`, for a value that the job goes on using, and that only a recovery replaces by its decoded copy. It
 * also refuses getters and properties that are not enumerable, in which the two would differ.
 */
export const encodeExactly = (value: unknown, name: string): Uint8Array =>
  encode(value, name, false, true) as Uint8Array;

/** The same bytes as `encodeValue` gives, but large typed arrays are not copied. */
export const encodeInPlace = (value: unknown, name: string): Encoded => encode(value, name, true);

function encode(value: unknown, name: string, mayBorrow: boolean, isExact = false): Encoded {
  // Taken while in use, as a getter in `value` may itself encode something.
  const out = idleWriter ?? new ByteWriter();
  idleWriter = undefined;
  try {
    out.length = 0;
    out.byte(formatVersion);
    out.varint(0);
    const writer = new ValueWriter(out, isExact);
    writer.write(value, 0);
    if (writer.views.length > 0) return withTypedArrays(out, writer.views, mayBorrow);
    const encoded = allocate(out.length);
    copy(out, 0, out.length, encoded, 0);
    return encoded;
  } catch (error) {
    throw named(error, name);
  } finally {
    if (out.bytes.length <= maxKeptWriterBytes) idleWriter = out;
  }
}

/** `out` holds the structure. The table is written after it there, and comes before it in the result. */
function withTypedArrays(out: ByteWriter, views: TypedArray[], mayBorrow: boolean): Encoded {
  const structureEnd = out.length;
  const regions = writeTable(out, views);
  const tableBytes = out.length - structureEnd;
  const dataEnd = regions.reduce((offset, region) => aligned(offset) + storedBytes(region), tableBytes);

  const sizeBytes = dataEnd + structureEnd - plainHeaderBytes;
  if (sizeBytes > maxEncodedBytes) throw tooManyBytes();
  if (mayBorrow && dataEnd >= regions.length * minPieceBytes) return piecesOf(out, structureEnd, regions);

  const encoded = allocate(sizeBytes);
  copy(out, structureEnd, out.length, encoded, 0);
  let offset = tableBytes;
  for (const region of regions) {
    const dataStart = aligned(offset) + leadBytes(region);
    while (offset < dataStart) encoded[offset++] = 0;
    const byteLength = region.end - region.start;
    // An empty region's buffer may be detached, and then cannot be viewed.
    if (byteLength > 0) encoded.set(new Uint8Array(region.buffer, region.start, byteLength), offset);
    offset += byteLength;
  }
  copy(out, plainHeaderBytes, structureEnd, encoded, offset);
  return encoded;
}

function piecesOf(out: ByteWriter, structureEnd: number, regions: Region[]): Uint8Array[] {
  const pieces: Uint8Array[] = [new Uint8Array(out.bytes.subarray(structureEnd, out.length))];
  let offset = pieces[0]!.length;
  for (const region of regions) {
    const paddingBytes = aligned(offset) + leadBytes(region) - offset;
    const byteLength = region.end - region.start;
    if (paddingBytes > 0) pieces.push(new Uint8Array(paddingBytes));
    if (byteLength > 0) pieces.push(new Uint8Array(region.buffer, region.start, byteLength));
    offset += paddingBytes + byteLength;
  }
  return [...pieces, new Uint8Array(out.bytes.subarray(plainHeaderBytes, structureEnd))];
}

/** Returns the distinct regions, in order of first use. */
function writeTable(out: ByteWriter, views: TypedArray[]): Region[] {
  const regionOfView = regionsOf(views);
  const numbers = new Map<Region, number>();
  for (const region of regionOfView) if (!numbers.has(region)) numbers.set(region, numbers.size);
  const regions = [...numbers.keys()];

  out.byte(formatVersion);
  out.varint(regions.length);
  for (const region of regions) out.varint(storedBytes(region));
  out.varint(views.length);
  views.forEach((view, index) => {
    const region = regionOfView[index]!;
    out.byte(typedArrayKind(view));
    out.varint(numbers.get(region)!);
    out.varint(leadBytes(region) + view.byteOffset - region.start);
    out.varint(view.length);
  });
  return regions;
}

function storedBytes(region: Region): number {
  return leadBytes(region) + region.end - region.start;
}

/** The caller must write every byte. */
function allocate(byteLength: number): Uint8Array<ArrayBuffer> {
  if (byteLength < minUnclearedBytes) return new Uint8Array(byteLength);
  return new Uint8Array(Buffer.allocUnsafeSlow(byteLength).buffer);
}

function copy({ bytes }: ByteWriter, start: number, end: number, target: Uint8Array, offset: number): void {
  // For a few bytes, making a view to pass to `set` costs more than the loop.
  if (end - start > 64) target.set(new Uint8Array(bytes.buffer, start, end - start), offset);
  else while (start < end) target[offset++] = bytes[start++]!;
}
