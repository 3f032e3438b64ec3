// Finds a spreadsheet's rows of totals, by their labels and by adding up the rows above them. A row that has a label and
// adds up is left out. One that only may hold totals stops the job, since a row of data can look the same.
import { quote } from "../../../../base/wording.js";
import { likelyNumber, type DecimalStyle } from "../../records/decimal-mark.js";
import { wholeFile, type Warn } from "../../records/file-reader.js";
import { RecordError } from "../../records/record-error.js";
import { CR, isBlank, lastBreak, LF, nextBreak, QUOTE } from "../../text/grammar.js";
import { readSlice, type TextLayout } from "../../text/read-slice.js";
import type { Dialect } from "./dialect.js";
import { isBlankRecord, parseRecords, recordsIn } from "./sample.js";

/** What spreadsheets, pandas and their users call totals, in several European languages. */
const totalsWords = [
  "(?:sub-?|sous-)?(?:totals?|totale|totaal|totalt|totaux)(?: (?:general|g..?n..?ral|geral|generale|result))?",
  "(?:zwischen|gesamt|end)?summe|(?:gesamt)?ergebnis|(?:ins)?gesamt|sum|somme|suma|summa|soma|razem",
].join("|");
/** These follow a row of totals. */
const summaryWords = "average|mean|median|count|min|max|mittelwert|durchschnitt|anzahl|moyenne|promedio";

/** Matches each line whose first word is a label, which may come after a row's number. */
function labelledLines({ separators }: Dialect["syntax"]): RegExp {
  const marks = String.fromCharCode(...separators);
  const gap = `[${marks}" ]*`;
  const ofGroup = `[^${marks}"\\r\\n]{1,60} (?:total|ergebnis|summe)`;
  const label = `${totalsWords}|(${summaryWords})|${ofGroup}`;
  return new RegExp(`^(?:${gap}\\d+"?[${marks}])?${gap}(?:${label}) ?:?[" ]*[${marks}].*`, "gim");
}

/** A row's number in each cell that has one, with how far rounding for display may have moved it. */
type Numbers = readonly ({ readonly value: number; readonly unit: number } | undefined)[];

function numbersIn(cells: readonly string[], decimal: DecimalStyle): Numbers {
  return cells.map((cell) => {
    const value = likelyNumber(cell.trim(), decimal);
    if (value === undefined) return undefined;
    return { value, unit: Number.isInteger(value) ? 0 : 10 ** -(/[.,](\d+)$/.exec(cell)?.[1]?.length ?? 15) };
  });
}

interface ColumnSum {
  sum: number;
  /** The greatest magnitude. */
  max: number;
  nonZeros: number;
  hasNegatives: boolean;
}

/** After this many values without a negative one, a column's sum is taken to only grow. */
const settledValues = 50;

/** The sums of the columns of some rows. */
class Sums {
  rows = 0;
  private readonly columns: (ColumnSum | undefined)[] = [];

  add(numbers: Numbers): void {
    this.rows++;
    numbers.forEach((number, column) => {
      if (number === undefined) return;
      this.columns[column] ??= { sum: 0, max: 0, nonZeros: 0, hasNegatives: false };
      const total = this.columns[column];
      total.sum += number.value;
      total.max = Math.max(total.max, Math.abs(number.value));
      total.nonZeros += Number(number.value !== 0);
      total.hasNegatives ||= number.value < 0;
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

  /** For a row with a label: true if most of its numbers are sums, or one is the sum of many. */
  addUpTo(numbers: Numbers, share = 1e-9): boolean {
    const matching = this.matching(numbers, share);
    const mostAddends = Math.max(0, ...matching.map(({ nonZeros }) => nonZeros));
    return mostAddends >= 5 || (mostAddends > 0 && this.isMostOf(numbers, matching));
  }

  /** For a row without one, more is asked: 1, 2 and 3 are data. A sum must also exceed each of its terms. */
  giveAway(numbers: Numbers): boolean {
    const matching = this.matching(numbers, 1e-9);
    const telling = matching.filter(({ sum, max }) => Math.abs(sum) > max);
    const mostAddends = Math.max(0, ...telling.map(({ nonZeros }) => nonZeros));
    return mostAddends >= 10 || (mostAddends >= 3 && this.isMostOf(numbers, matching));
  }

  /** False once no further rows can make `giveAway` true. That is so after a few rows of nearly any file. */
  mayGiveAway(numbers: Numbers): boolean {
    return numbers.some((number, column) => {
      if (number === undefined) return false;
      const { sum = 0, max = 0, nonZeros = 0, hasNegatives = false } = this.columns[column] ?? {};
      const hasPassed = !hasNegatives && nonZeros >= settledValues && sum > 1.001 * number.value;
      return max < Math.abs(number.value) && !hasPassed;
    });
  }
}

/** Why a row may hold totals, or "certain". */
type Verdict = "certain" | "label" | "sums";
/** By the text of a row's line. */
type Verdicts = ReadonlyMap<string, Verdict>;

interface ScannedRow {
  readonly line: string;
  readonly numbers: Numbers;
  readonly label: "totals" | "summary" | undefined;
}

/** With more labels than this that do not add up, a label is a value like any other, as `Total` is in statistics. */
const maxFalseLabels = 3;

/** Goes through a file's rows that have numbers, from the top. `last` is a last row that alone is in question. */
async function judge(rows: AsyncIterable<ScannedRow>, last?: Numbers): Promise<Verdicts> {
  const verdicts = new Map<string, Verdict>();
  const all = new Sums();
  let group = new Sums();
  const falseLabels: string[] = [];
  let top: ScannedRow | undefined;
  /** The latest row without a label. It is added once it is known not to be the last. */
  let held: ScannedRow | undefined;
  /** The rows with labels since then that do not add up, and whether any did. */
  let unproven: ScannedRow[] = [];
  let isBelowTotals = false;

  for await (const row of rows) {
    if (held) for (const sums of [all, group]) sums.add(held.numbers);
    held = undefined;
    if (last && !all.mayGiveAway(last)) return new Map();
    if (row.label === undefined) {
      for (const { line, numbers, label } of unproven) {
        all.add(numbers);
        if (label === "totals") falseLabels.push(line);
      }
      if (falseLabels.length > maxFalseLabels && !last) return new Map();
      held = row;
      unproven = [];
      isBelowTotals = false;
    } else if (all.rows === 0 && row.label === "totals") top = row;
    else if (isBelowTotals || [all, group].some((sums) => sums.addUpTo(row.numbers))) {
      verdicts.set(row.line, "label");
      group = new Sums();
      isBelowTotals = true;
    } else unproven.push(row);
  }

  // Totals in mid-file are certain only if the file also ends with some.
  const endsWithTotals = isBelowTotals && all.rows > 1;
  for (const line of endsWithTotals ? verdicts.keys() : [])
    if (!falseLabels.includes(line)) verdicts.set(line, "certain");
  for (const { line, label } of all.rows > 1 ? unproven : []) {
    if (label === "totals" || endsWithTotals) verdicts.set(line, "label");
  }
  if (held && all.giveAway(held.numbers)) verdicts.set(held.line, "sums");
  else if (held) all.add(held.numbers);
  if (top && all.rows > 1 && all.addUpTo(top.numbers, 0.01)) {
    verdicts.set(top.line, all.addUpTo(top.numbers) ? "certain" : "label");
  }
  return verdicts;
}

/** Each thread that meets a label goes through the whole file. In a larger file, only the last row is looked at. */
const maxScannedBytes = 16 * 2 ** 20;

/** Takes the rows of totals out of one file's blocks. */
export class TotalsFilter {
  private readonly labelled: RegExp;
  private verdicts: Verdicts | undefined;

  constructor(
    private readonly layout: TextLayout,
    private readonly dialect: Dialect,
  ) {
    this.labelled = labelledLines(dialect.syntax);
  }

  /** Overwrites the rows of totals in a block with spaces. `following` is what comes after the block. */
  async apply(block: Buffer, following: Buffer, warn: Warn): Promise<void> {
    const { file, options } = this.layout;
    const isSmall = file.sizeBytes <= maxScannedBytes;
    const starts = new Set<number>();
    if (isSmall && this.verdicts?.size !== 0) {
      for (const { index } of block.toString("latin1").matchAll(this.labelled)) starts.add(index);
      if (starts.size > 0) this.verdicts ??= await judge(this.scan());
    }
    const lastValue = this.lastValueIn(following) < 0 ? this.lastValueIn(block) : -1;
    const lastStart = lastValue < 0 ? undefined : lastBreak(block.subarray(0, lastValue)) + 1;
    if (lastStart !== undefined) starts.add(lastStart);

    for (const start of starts) {
      const bytes = block.subarray(start, nextBreak(block, start));
      const line = bytes.toString("latin1");
      let verdict = this.verdicts?.get(line);
      if (verdict === undefined && start === lastStart) verdict = await this.judgeLast(bytes, isSmall);
      if (verdict === undefined) continue;
      if (verdict !== "certain" && options.totals === "auto") throw doubtError(bytes, verdict).atOffset(start);
      warn(`${file.path} has rows of totals, which were left out.`);
      bytes.fill(" ");
    }
  }

  private lastValueIn(bytes: Buffer): number {
    const { separators } = this.dialect.syntax;
    return bytes.findLastIndex(
      (byte) => byte !== LF && byte !== CR && byte !== QUOTE && !isBlank(byte) && !separators.includes(byte),
    );
  }

  private rowOf(bytes: Buffer, cells: readonly string[]): ScannedRow | undefined {
    const numbers = numbersIn(cells, this.dialect.decimal);
    const line = bytes.toString("latin1", 0, nextBreak(bytes, 0));
    const [match] = line.matchAll(this.labelled);
    const label = match && (match[1] === undefined ? "totals" : "summary");
    return numbers.some(Boolean) ? { line, numbers, label } : undefined;
  }

  private async judgeLast(bytes: Buffer, isSmall: boolean): Promise<Verdict | undefined> {
    const row = this.rowOf(bytes, parseRecords(bytes, this.dialect.syntax)?.[0] ?? []);
    if (row === undefined || (row.label && isSmall)) return undefined;
    if (row.label) return row.label === "totals" ? "label" : undefined;
    // The sample may end with this very row.
    const sums = new Sums();
    for (const cells of this.dialect.sample.slice(0, -1)) sums.add(numbersIn(cells, this.dialect.decimal));
    return sums.mayGiveAway(row.numbers) ? (await judge(this.scan(), row.numbers)).get(row.line) : undefined;
  }

  private async *scan(): AsyncGenerator<ScannedRow> {
    const { layout, dialect } = this;
    for await (const block of readSlice(layout, wholeFile(layout.file), (records) => records)) {
      for (const { cells, start, end } of recordsIn(block, dialect.syntax)) {
        const row = isBlankRecord(cells) ? undefined : this.rowOf(block.subarray(start, end), cells);
        if (row) yield row;
      }
    }
  }
}

function doubtError(line: Buffer, verdict: Verdict): RecordError {
  const reason = verdict === "sums" ? "it is the last, and has the sums of the rows above" : "of its label";
  const remedy = "Give --totals skip to leave it out, or --totals keep to read it as data.";
  return new RecordError(`the row ${quote(line.toString())} may hold totals, because ${reason}. ${remedy}`);
}
