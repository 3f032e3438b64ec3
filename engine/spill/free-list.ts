// Hands out ranges of a memory or a file, and takes them back.

/** It gives the lowest range that fits, so that what is in use stays at the start. */
export class FreeList {
  /** Ascending, and no two touch. */
  private readonly gaps: { start: number; end: number }[];

  constructor(start: number, end: number) {
    this.gaps = [{ start, end }];
  }

  /** The start of a range of this size, which must be above 0, at a multiple of `step`. Undefined if no gap has one. */
  take(size: number, step = 1): number | undefined {
    const alignedUp = (start: number): number => step * Math.ceil(start / step);
    const at = this.gaps.findIndex(({ start, end }) => alignedUp(start) + size <= end);
    const gap = this.gaps[at];
    if (gap === undefined) return undefined;
    const start = alignedUp(gap.start);
    const rest = [
      { start: gap.start, end: start },
      { start: start + size, end: gap.end },
    ];
    this.gaps.splice(at, 1, ...rest.filter(({ start: from, end }) => from < end));
    return start;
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
