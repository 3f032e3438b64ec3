// Decides which of a table's rows hold totals, from their labels and their sums.
import { ColumnSums, type Numbers } from "./column-sums.js";

/**
 * What sets a row apart: a word such as `Total`, a longer label with such a word, as `North Total`, a word such as
 * `Average`, or a blank where other rows have text, as SQL's ROLLUP leaves it.
 */
export type Mark = "totals" | "group" | "summary" | "blank";

export interface JudgedRow {
  /** Its text, by which it is found again. */
  readonly line: string;
  readonly numbers: Numbers;
  readonly mark: Mark | undefined;
}

/** "certain", or why a row may hold totals. */
export type Verdict = "certain" | "label" | "sums";

/** Subtotals can nest this deep, with the grand total. Each level adds up to the sum of the data. */
const levels = [1, 2, 3, 4];

const maxLoneLabels = 2;

/** Takes a table's rows that have numbers, from the top. */
export class TotalsJudge {
  /** The sums of the rows that are surely data. */
  readonly plain = new ColumnSums();
  /** The others: the first, the last, and those with a mark. */
  private readonly open: JudgedRow[] = [];
  /** Where the rows begin in `open` that no surely plain row follows. */
  private tailStart = 0;
  private sinceLabel = new ColumnSums();
  /** The rows with a label that add up those since the label before. */
  private readonly subtotals = new Set<JudgedRow>();

  add(row: JudgedRow): void {
    const { open } = this;
    if (row.mark === undefined) {
      // The latest row without a mark stays open, since only marked ones may follow it.
      if (this.tailStart > 0) this.plain.add(open.splice(this.tailStart, 1)[0]!.numbers);
      this.tailStart = open.length;
    }
    open.push(row);
    if (row.mark !== "totals" && row.mark !== "group") return this.sinceLabel.add(row.numbers);
    if (this.sinceLabel.rows > 1 && this.sinceLabel.addUpTo(row.numbers)) this.subtotals.add(row);
    this.sinceLabel = new ColumnSums();
  }

  /** By the text of a row. */
  verdicts(): Map<string, Verdict> {
    const { open } = this;
    const lastAt = open.findLastIndex(({ mark }) => mark !== "summary");
    const [first, last] = [open[0], open[lastAt]];
    if (first === undefined || last === undefined) return new Map();
    const summaries = open.slice(lastAt + 1);
    const found = new Map<JudgedRow, Verdict>(Array.from(this.subtotals, (row) => [row, "label"]));
    const sumsWithout = (rows: readonly JudgedRow[]): ColumnSums => {
      const excluded = new Set([...rows, ...summaries, ...found.keys()]);
      return this.plain.plus(open.filter((row) => !excluded.has(row)).map(({ numbers }) => numbers));
    };
    function areTotals(rows: readonly JudgedRow[], test: (data: ColumnSums, numbers: Numbers) => boolean): boolean {
      const data = sumsWithout(rows);
      const theirs = new ColumnSums().plus(rows.map(({ numbers }) => numbers));
      return data.rows > 1 && levels.slice(0, rows.length).some((level) => test(data, theirs.dividedBy(level)));
    }
    const addUp = (rows: readonly JudgedRow[]): boolean => areTotals(rows, (data, numbers) => data.addUpTo(numbers));
    const giveAway = (rows: readonly JudgedRow[]): boolean =>
      areTotals(rows, (data, numbers) => data.giveAway(numbers, rows[0]!.mark === "blank"));

    const labelled = open.filter(({ mark }) => mark === "totals" || mark === "group");
    const ends = [last, first].filter(({ mark }) => mark === "totals");
    if (addUp(labelled)) {
      const hasGrandTotal = ends.some(({ numbers }) => sumsWithout(labelled).addUpTo(numbers));
      for (const row of labelled) found.set(row, hasGrandTotal ? "certain" : "label");
    } else {
      // Such a word in many rows is a value like any other.
      const isCommon = open.filter((row) => row.mark === "totals" && !found.has(row)).length > maxLoneLabels;
      for (const row of ends) {
        const isNear = row === last ? sumsWithout([row]).rows > 1 : sumsWithout([row]).addUpTo(row.numbers, 0.01);
        if (addUp([row])) found.set(row, "certain");
        else if (isNear && !isCommon) found.set(row, "label");
      }
    }
    const blanks = open.filter(({ mark }) => mark === "blank");
    // A few rows with blanks may be the sums and the averages.
    const hasSums =
      blanks.length <= levels.length && blanks.some(({ numbers }) => sumsWithout(blanks).giveAway(numbers, true));
    const areUnlabelled = (rows: readonly JudgedRow[]): boolean =>
      !rows.some((row) => found.has(row)) && ((rows === blanks && hasSums) || giveAway(rows));
    const unlabelled = [blanks, [last], [first]].find(areUnlabelled);
    for (const row of unlabelled ?? []) found.set(row, "sums");
    for (const row of found.has(last) ? summaries : [])
      found.set(row, found.get(last) === "certain" ? "certain" : "label");
    return new Map(Array.from(found, ([{ line }, verdict]) => [line, verdict]));
  }
}
