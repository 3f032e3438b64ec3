import type { ByteReader } from "./byte-reader.js";
import { aligned, classOfKind, maxObjects, viewOfKind, type TypedArray } from "./format.js";

interface StoredRegion {
  readonly byteLength: number;
  elementBytes: number;
  memory?: { buffer: ArrayBufferLike; start: number };
}

interface StoredView {
  readonly kind: number;
  readonly region: StoredRegion;
  readonly byteOffset: number;
  readonly length: number;
}

/** Reads the table and the data that come before the structure, and gives the typed arrays in order of use. */
export function readTypedArrays(input: ByteReader, share: boolean): TypedArray[] {
  const regionCount = input.count(maxObjects);
  if (regionCount === 0) return [];
  const regions: StoredRegion[] = [];
  while (regions.length < regionCount) regions.push({ byteLength: input.varint(), elementBytes: 1 });
  const views: StoredView[] = [];
  for (let left = input.count(maxObjects); left > 0; left--) views.push(readView(input, regions));
  for (const region of regions) region.memory = readData(input, region, share);
  return views.map(({ kind, region: { memory }, byteOffset, length }) => {
    return viewOfKind(kind, memory!.buffer, memory!.start + byteOffset, length);
  });
}

function readView(input: ByteReader, regions: StoredRegion[]): StoredView {
  const kind = input.byte();
  const type = classOfKind(kind);
  if (!type) throw input.damaged(`this version of Node has no typed array of kind ${kind}`);
  const region = regions[input.varint()];
  const byteOffset = input.varint();
  const length = input.varint();
  const elementBytes = type.BYTES_PER_ELEMENT;
  if (!region || byteOffset % elementBytes !== 0 || byteOffset + length * elementBytes > region.byteLength) {
    throw input.damaged("a typed array does not fit its data");
  }
  region.elementBytes = Math.max(region.elementBytes, elementBytes);
  return { kind, region, byteOffset, length };
}

function readData(input: ByteReader, region: StoredRegion, share: boolean): StoredRegion["memory"] {
  while (input.offset < aligned(input.offset)) if (input.byte() !== 0) throw input.damaged("padding is not zero");
  const { buffer, byteOffset } = input.bytes;
  const start = byteOffset + input.skip(region.byteLength);
  if (share && start % region.elementBytes === 0) return { buffer, start };
  return { buffer: new Uint8Array(new Uint8Array(buffer, start, region.byteLength)).buffer, start: 0 };
}
