// Hands out ranges of a memory or a file, and takes them back.

/** It gives the lowest range that fits, so that what is in use stays at the start. */
export class FreeList {
  /** Ascending, and no two touch. */
  private readonly gaps: { start: number; end: number }[];

  constructor(start: number, end: number) {
    this.gaps = [{ start, end }];
  }

  /** The start of a range of this size, which must be above 0. Undefined if no gap is that large. */
  take(size: number): number | undefined {
    const at = this.gaps.findIndex(({ start, end }) => end - start >= size);
    const gap = this.gaps[at];
    if (gap === undefined) return undefined;
    gap.start += size;
    if (gap.start === gap.end) this.gaps.splice(at, 1);
    return gap.start - size;
  }

  give(start: number, size: number): void {
    const { gaps } = this;
    const end = start + size;
    const at = gaps.findLastIndex((gap) => gap.start < start) + 1;
    const first = gaps[at - 1]?.end === start ? at - 1 : at;
    const joined = gaps.slice(first, gaps[at]?.start === end ? at + 1 : at);
    gaps.splice(first, joined.length, {
      start: Math.min(start, joined[0]?.start ?? start),
      end: Math.max(end, joined.at(-1)?.end ?? end),
    });
  }
}
