// Encodes a value as docs/values.md describes: a table of its typed arrays, then their data, then its structure.
import type { Encoded } from "./buffers.js";
import { toUserError, typedArrayKind } from "./classify.js";
import { ByteReader, ValueReader } from "./decode.js";
import { aligned, formatVersion, maxEncodedBytes, viewOfKind, type TypedArray } from "./format.js";
import { ByteWriter, tooManyBytesError, ValueWriter } from "./writer.js";

/** A run of memory that one typed array covers, or several that overlap. It is stored once. */
interface Region {
  readonly buffer: ArrayBufferLike;
  readonly start: number;
  end: number;
  /** The widest element among its typed arrays. */
  elementBytes: number;
}

/** The zeros before a region's data, which keep its widest elements aligned when it starts with narrower ones. */
function leadBytes(region: Region): number {
  return region.start % region.elementBytes;
}

/** Gives each view's region. Views that overlap, directly or through others, get the same one. */
function regionsOf(views: readonly TypedArray[]): Region[] {
  const regions = views.map((view) => ({
    buffer: view.buffer,
    start: view.byteOffset,
    end: view.byteOffset + view.byteLength,
    elementBytes: view.BYTES_PER_ELEMENT,
  }));
  if (regions.length === 1) return regions;

  const latest = new Map<ArrayBufferLike, Region>();
  const byStart = regions.map((_, index) => index).sort((a, b) => regions[a]!.start - regions[b]!.start);
  for (const index of byStart) {
    const region = regions[index]!;
    if (region.start === region.end) continue;
    const earlier = latest.get(region.buffer);
    if (earlier && region.start < earlier.end) {
      earlier.end = Math.max(earlier.end, region.end);
      earlier.elementBytes = Math.max(earlier.elementBytes, region.elementBytes);
      regions[index] = earlier;
    } else {
      latest.set(region.buffer, region);
    }
  }
  return regions;
}

/** The header of a value without typed arrays: the version, and a region count of 0. */
const plainHeaderBytes = 2;
const maxKeptWriterBytes = 1 << 20;
/** From this size, clearing memory that is about to be overwritten costs more than asking for it uncleared. */
const minUnclearedBytes = 4096;
/** Typed arrays are worth leaving in place if they are this large on average. */
const minPieceBytes = 64 * 1024;

let idleWriter: ByteWriter | undefined;

/**
 * Encodes a value. The result owns its whole ArrayBuffer, so it can be transferred. `name` starts the path in the error
 * for anything that is not a value.
 */
export function encodeValue(value: unknown, name: string): Uint8Array<ArrayBuffer> {
  return encode(value, name, false) as Uint8Array<ArrayBuffer>;
}

/**
 * Like `encodeValue`, for a value that the job goes on using and that only a recovery replaces by its decoded copy. It
 * also refuses getters and properties that are not enumerable, since the copy would differ in those.
 */
export const encodeExactly = (value: unknown, name: string): Uint8Array =>
  encode(value, name, false, true) as Uint8Array;

/** The same bytes as `encodeValue` gives, but large typed arrays are not copied. */
export const encodeInPlace = (value: unknown, name: string): Encoded => encode(value, name, true);

function encode(value: unknown, name: string, mayBorrow: boolean, isExact = false): Encoded {
  // The shared writer is taken away while in use, because a getter in `value` may itself encode something.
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
    throw toUserError(error, name);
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
  if (sizeBytes > maxEncodedBytes) throw tooManyBytesError();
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

function bufferOf(region: Region): ArrayBuffer {
  const { buffer, start, end } = region;
  if (start === end) return new ArrayBuffer(0);
  if (buffer instanceof ArrayBuffer && start === 0 && end === buffer.byteLength) return buffer;
  const bytes = new Uint8Array(leadBytes(region) + end - start);
  bytes.set(new Uint8Array(buffer, start, end - start), leadBytes(region));
  return bytes.buffer;
}

function rebuildViews(views: readonly TypedArray[]): TypedArray[] {
  const regions = regionsOf(views);
  const buffers = new Map([...new Set(regions)].map((region) => [region, bufferOf(region)]));
  return views.map((view, index) => {
    const region = regions[index]!;
    const byteOffset = leadBytes(region) + view.byteOffset - region.start;
    return viewOfKind(typedArrayKind(view), buffers.get(region)!, byteOffset, view.length);
  });
}

/**
 * What `decodeValue(encodeValue(value))` gives, except that a typed array that fills its buffer keeps that buffer. The
 * cost therefore follows `structureBytes`, the encoded size of all but the typed arrays.
 */
export function rebuildValue(value: unknown, name: string): { value: unknown; structureBytes: number } {
  const out = new ByteWriter();
  const writer = new ValueWriter(out);
  try {
    writer.write(value, 0);
  } catch (error) {
    throw toUserError(error, name);
  }
  const reader = new ValueReader(new ByteReader(out.bytes.subarray(0, out.length)), rebuildViews(writer.views));
  return { value: reader.readAll(), structureBytes: out.length };
}
