// The sums of a table's columns, and whether a row holds them.
import { likelyNumber, type DecimalStyle } from "../../records/decimal-mark.js";

/** A row's number in each cell that has one, with the unit to which it may have been rounded for display. */
export type Numbers = readonly ({ readonly value: number; readonly unit: number } | undefined)[];

export function numbersIn(cells: readonly string[], decimal: DecimalStyle): Numbers {
  return cells.map((cell) => {
    const value = likelyNumber(cell.trim(), decimal);
    if (value === undefined) return undefined;
    return { value, unit: Number.isInteger(value) ? 0 : 10 ** -(/[.,](\d+)$/.exec(cell)?.[1]?.length ?? 15) };
  });
}

interface ColumnSum {
  sum: number;
  /** The greatest magnitude, and the coarsest unit. */
  max: number;
  unit: number;
  nonZeros: number;
  hasNegatives: boolean;
}

/** After this many values without a negative one, a column's sum is taken to only grow. */
const settledValues = 50;
/** After this many of either sign, their sum is taken to be several times the greatest. */
const manyValues = 1000;
/** The share by which sums that were taken in another order may differ. */
const sameSum = 1e-9;

export class ColumnSums {
  rows = 0;
  private columns: (ColumnSum | undefined)[] = [];

  add(numbers: Numbers): void {
    this.rows++;
    numbers.forEach((number, column) => {
      if (number === undefined) return;
      this.columns[column] ??= { sum: 0, max: 0, unit: 0, nonZeros: 0, hasNegatives: false };
      const total = this.columns[column];
      total.sum += number.value;
      total.max = Math.max(total.max, Math.abs(number.value));
      total.unit = Math.max(total.unit, number.unit);
      total.nonZeros += Number(number.value !== 0);
      total.hasNegatives ||= number.value < 0;
    });
  }

  /** A copy with more rows. */
  plus(rows: readonly Numbers[]): ColumnSums {
    const copy = new ColumnSums();
    copy.rows = this.rows;
    copy.columns = structuredClone(this.columns);
    for (const numbers of rows) copy.add(numbers);
    return copy;
  }

  /** The sums as a row, each divided by a number. */
  dividedBy(divisor: number): Numbers {
    return Array.from(this.columns, (total) => total && { value: total.sum / divisor, unit: total.unit });
  }

  /** For a row with a label: true if most of its numbers are sums, or one is the sum of many. */
  addUpTo(numbers: Numbers, share = sameSum): boolean {
    const matching = this.matching(numbers, share);
    const mostAddends = Math.max(0, ...matching.map(({ nonZeros }) => nonZeros));
    return mostAddends >= 5 || (mostAddends > 0 && this.isMostOf(numbers, matching));
  }

  /**
   * For a row without one, more is asked: 1, 2 and 3 are data. A sum must also exceed each of its terms. `hasBlanks`
   * says that the row lacks text that the others have.
   */
  giveAway(numbers: Numbers, hasBlanks: boolean): boolean {
    const matching = this.matching(numbers, sameSum);
    const telling = matching.filter(({ sum, max }) => Math.abs(sum) > max);
    const mostAddends = Math.max(0, ...telling.map(({ nonZeros }) => nonZeros));
    return mostAddends >= 10 || (mostAddends >= 3 && (hasBlanks || this.isMostOf(numbers, matching)));
  }

  /** False once no further rows can make `giveAway` true. That is so after a few rows of nearly any file. */
  mayGiveAway(numbers: Numbers): boolean {
    return numbers.some((number, column) => {
      if (number === undefined) return false;
      const { sum = 0, max = 0, nonZeros = 0, hasNegatives = false } = this.columns[column] ?? {};
      if (hasNegatives) return (nonZeros < manyValues ? 1 : 3) * max < Math.abs(number.value);
      return max < Math.abs(number.value) && (nonZeros < settledValues || sum <= 1.001 * number.value);
    });
  }

  /** The columns whose sum a row holds, but for rounding or for a `share` of the sum. */
  private matching(numbers: Numbers, share: number): ColumnSum[] {
    return numbers.flatMap((number, column) => {
      const total = this.columns[column];
      if (number === undefined || total === undefined) return [];
      const magnitude = Math.abs(number.value);
      const rounding = Math.min(number.unit * (0.5 + Math.sqrt(total.nonZeros)), 1e-3 * magnitude);
      return Math.abs(total.sum - number.value) <= Math.max(rounding, share * magnitude) ? [total] : [];
    });
  }

  private isMostOf(numbers: Numbers, matching: readonly ColumnSum[]): boolean {
    return 2 * matching.length > numbers.filter((number, column) => number && this.columns[column]).length;
  }
}
