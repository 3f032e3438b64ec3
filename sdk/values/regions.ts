import type { TypedArray } from "./format.js";

/** A run of memory that one typed array covers, or several that overlap. It is stored once. */
export interface Region {
  readonly buffer: ArrayBufferLike;
  readonly start: number;
  end: number;
  /** The widest element among its typed arrays. */
  elementBytes: number;
}

/** The zeros before a region's data, which keep its widest elements aligned when it starts with narrower ones. */
export function leadBytes(region: Region): number {
  return region.start % region.elementBytes;
}

/** Gives each view's region. Views that overlap, directly or through others, get the same one. */
export function regionsOf(views: readonly TypedArray[]): Region[] {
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
