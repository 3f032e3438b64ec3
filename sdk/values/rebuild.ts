import { ByteReader } from "./byte-reader.js";
import { ByteWriter } from "./byte-writer.js";
import { typedArrayKind } from "./classify.js";
import { ValueReader } from "./decode.js";
import { viewOfKind, type TypedArray } from "./format.js";
import { leadBytes, regionsOf, type Region } from "./regions.js";
import { named } from "./value-fault.js";
import { ValueWriter } from "./value-writer.js";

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
    throw named(error, name);
  }
  const reader = new ValueReader(new ByteReader(out.bytes.subarray(0, out.length)), rebuildViews(writer.views));
  return { value: reader.readAll(), structureBytes: out.length };
}
