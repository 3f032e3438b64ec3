// A set of row numbers, as ranges.

/** The rows from `start` up to `end`. */
export interface Range {
  readonly start: number;
  readonly end: number;
}

export const sizeOf = ({ start, end }: Range): number => end - start;

/** The index of the first of some ascending ranges that ends after `row`, or their count if there is none. */
export function indexAfter(ranges: readonly Range[], row: number): number {
  let low = 0;
  let high = ranges.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (ranges[middle]!.end > row) high = middle;
    else low = middle + 1;
  }
  return low;
}

export class RangeSet {
  /** Ascending, with a gap between any two. */
  readonly ranges: Range[] = [];
  size = 0;

  constructor(ranges: readonly Range[] = []) {
    for (const range of ranges) this.add(range);
  }

  /** None of its rows may be in the set. */
  add({ start, end }: Range): void {
    if (start === end) return;
    const at = indexAfter(this.ranges, start);
    const before = this.ranges[at - 1]?.end === start ? this.ranges[at - 1] : undefined;
    const after = this.ranges[at]?.start === end ? this.ranges[at] : undefined;
    const joined = { start: before?.start ?? start, end: after?.end ?? end };
    this.ranges.splice(before ? at - 1 : at, (before ? 1 : 0) + (after ? 1 : 0), joined);
    this.size += end - start;
  }

  /** Removes those of its rows that are in the set, and returns how many they are. */
  remove({ start, end }: Range): number {
    const sizeBefore = this.size;
    for (let at = indexAfter(this.ranges, start); (this.ranges[at]?.start ?? end) < end;) {
      const old = this.ranges[at]!;
      const rests = [
        { start: old.start, end: start },
        { start: end, end: old.end },
      ].filter((rest) => rest.start < rest.end);
      this.ranges.splice(at, 1, ...rests);
      this.size -= Math.min(end, old.end) - Math.max(start, old.start);
      at += rests.length;
    }
    return sizeBefore - this.size;
  }

  /** The range that holds a row, if one does. */
  holding(row: number): Range | undefined {
    const range = this.ranges[indexAfter(this.ranges, row)];
    return range && range.start <= row ? range : undefined;
  }
}
