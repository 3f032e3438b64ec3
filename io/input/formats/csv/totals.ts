// Takes a spreadsheet's rows of totals out of a file as it is read. Rows that have a label and add up are left out. One
// that only may hold totals stops the job, since a row of data can look the same. Adding up a file costs a pass over
// it, which is made only where a label or the first or last row gives cause.
import { quote } from "../../../../base/wording.js";
import { wholeFile, type Warn } from "../../records/file-reader.js";
import { RecordError } from "../../records/record-error.js";
import { afterBreak, CR, isBlank, lastBreak, LF, nextBreak, QUOTE } from "../../text/grammar.js";
import { lookaheadBytes, readSlice, type TextLayout } from "../../text/read-slice.js";
import { ColumnSums, numbersIn, type Numbers } from "./column-sums.js";
import type { Dialect } from "./dialect.js";
import { TotalsJudge, type JudgedRow, type Mark, type Verdict } from "./judge-totals.js";
import { parseRecords, recordsIn } from "./sample.js";

/** What spreadsheets, pandas and their users call totals, in several European languages. Text is matched as Latin-1. */
const totalsWords = [
  "(?:sub-?|sous-|grand )?(?:totals?|totale|totaal|totalt|totaux)(?: (?:g..?n..?rale?|geral|result))?",
  "(?:zwischen|gesamt|end)?summe|(?:gesamt)?ergebnis|(?:ins)?gesamt|sum|somme|suma|summa|soma|razem|all",
].join("|");
const groupWords = "total|ergebnis|summe";
const summaryWords = "average|mean|median|count|min|max|mittelwert|durchschnitt|anzahl|moyenne|promedio";

/** For each mark that is a label, a pattern that finds it in a line or a block. */
function labelPatterns({ separators }: Dialect["syntax"]): Record<Exclude<Mark, "blank">, RegExp> {
  const marks = String.fromCharCode(...separators);
  const cellStart = `(?:^|[${marks}])[" ]{0,64}`;
  const cellEnd = ` ?:?[" ]{0,64}[${marks}]`;
  return {
    totals: new RegExp(`${cellStart}(?:${totalsWords})${cellEnd}`, "im"),
    group: new RegExp(
      `${cellStart}(?:${groupWords}) | (?:${groupWords})${cellEnd}|[${marks}]"?(?:${groupWords})"?$`,
      "im",
    ),
    summary: new RegExp(`${cellStart}(?:${summaryWords})${cellEnd}`, "im"),
  };
}

/**
 * Each thread that meets a label goes through the whole file. In a larger file, only the first and last rows are
 * judged.
 */
const maxScannedBytes = 4 * 2 ** 20;
/** Blanks are common, so only a file as small as a report is gone through for them. */
const maxReportBytes = 64 * 1024;

type Verdicts = ReadonlyMap<string, Verdict>;

export class TotalsFilter {
  private readonly labels: ReturnType<typeof labelPatterns>;
  /** The cells in which the first rows have text. */
  private readonly textCells: readonly number[];
  /** Those of the whole file, once it has been gone through. */
  private verdicts: Verdicts | undefined;
  private firstRowVerdicts: Verdicts | undefined;

  constructor(
    private readonly layout: TextLayout,
    private readonly dialect: Dialect,
  ) {
    this.labels = labelPatterns(dialect.syntax);
    const hasText = (cell: number): boolean =>
      dialect.sample.slice(0, 10).some((cells) => /^\P{N}*\p{L}/u.test(cells[cell] ?? ""));
    this.textCells = [...dialect.names.keys()].filter(hasText);
  }

  /** Overwrites the rows of totals in a block with spaces. `following` is what comes after the block. */
  async apply(block: Buffer, following: Buffer, warn: Warn): Promise<void> {
    const { file, options } = this.layout;
    const verdicts = await this.verdictsFor(block, following);
    for (let start = 0; verdicts.size > 0 && start < block.length;) {
      const end = nextBreak(block, start);
      const verdict = verdicts.get(block.toString("latin1", start, end));
      if (verdict !== undefined) {
        const row = quote(block.toString("utf8", start, end));
        if (verdict !== "certain" && options.totals === "auto") throw doubtError(row, verdict).atOffset(start);
        warn(`The row ${row} of ${file.path} holds totals, and was left out.`);
        block.fill(" ", start, end);
      }
      start = afterBreak(block, end);
    }
  }

  private async verdictsFor(block: Buffer, following: Buffer): Promise<Verdicts> {
    const isSmall = this.layout.file.sizeBytes <= maxScannedBytes;
    // What another partition has found on this thread must not change what this one reads.
    if (isSmall && this.givesCause(block, following)) {
      this.verdicts ??= await this.judge();
      return this.verdicts;
    }

    const [first = [], ...others] = this.dialect.sample;
    this.firstRowVerdicts ??= await this.judgeAlone(first, others);
    const last = this.lastValueIn(following) < 0 ? this.lastLinesOf(block) : [];
    const verdicts = new Map(this.firstRowVerdicts);
    if (!isSmall && this.endsWithLoneLabel(block, last[0]))
      for (const line of last) verdicts.set(line.toString("latin1"), "label");
    else if (last[0]) {
      const cells = parseRecords(last[0], this.dialect.syntax)?.[0] ?? [];
      // The sample may end with these very rows.
      for (const entry of await this.judgeAlone(cells, others.slice(0, -last.length))) verdicts.set(...entry);
    }
    return verdicts;
  }

  private givesCause(block: Buffer, following: Buffer): boolean {
    const { labels, textCells, dialect } = this;
    const isReport = this.layout.file.sizeBytes <= maxReportBytes;
    const text = block.toString("latin1");
    if (labels.totals.test(text) || labels.group.test(text)) return true;
    if (
      (following.length < lookaheadBytes || this.lastValueIn(following) < 0) &&
      labels.summary.test(text.slice(0, this.lastValueIn(block) + 2).slice(-lookaheadBytes))
    )
      return true;
    const { delimiter } = dialect.syntax;
    const hasBlanks = new RegExp(`(^|[${delimiter}])("")?[${delimiter}]|[${delimiter}]("")?$`, "m");
    return isReport && textCells.length > 0 && hasBlanks.test(text);
  }

  /** True if a block's `last` line has a label that the lines before it lack. */
  private endsWithLoneLabel(block: Buffer, last: Buffer | undefined): boolean {
    const label = last && this.labels.totals.exec(last.toString("latin1"))?.[0];
    return label !== undefined && !block.subarray(0, last!.byteOffset - block.byteOffset).includes(label, "latin1");
  }

  private lastValueIn(bytes: Buffer): number {
    const { separators } = this.dialect.syntax;
    return bytes.findLastIndex(
      (byte) => byte !== LF && byte !== CR && byte !== QUOTE && !isBlank(byte) && !separators.includes(byte),
    );
  }

  /** The last line with a value that is no summary, and those after it. */
  private lastLinesOf(block: Buffer): Buffer[] {
    const lines: Buffer[] = [];
    for (let at = this.lastValueIn(block); at >= 0;) {
      const start = lastBreak(block.subarray(0, at)) + 1;
      const line = block.subarray(start, nextBreak(block, at));
      lines.unshift(line);
      if (!this.labels.summary.test(line.toString("latin1")) || block.length - start > lookaheadBytes) break;
      at = this.lastValueIn(block.subarray(0, start));
    }
    return lines;
  }

  /** Judges the first or the last row. Nearly always, a few `others` show that it is not their sum. */
  private async judgeAlone(cells: readonly string[], others: Dialect["sample"]): Promise<Verdicts> {
    const { decimal } = this.dialect;
    const numbers = numbersIn(cells, decimal);
    const sums = new ColumnSums();
    const isPossible = others.every((other) => {
      sums.add(numbersIn(other, decimal));
      return sums.mayGiveAway(numbers);
    });
    return isPossible && numbers.some(Boolean) ? this.judge(numbers) : new Map();
  }

  /** Goes through the file. If only the row `suspect` is in question, it stops once that cannot be a sum. */
  private async judge(suspect?: Numbers): Promise<Verdicts> {
    const { layout, dialect } = this;
    const judge = new TotalsJudge();
    for await (const block of readSlice(layout, wholeFile(layout.file), (records) => records)) {
      for (const { cells, start } of recordsIn(block, dialect.syntax)) {
        const row = this.rowOf(block.toString("latin1", start, nextBreak(block, start)), cells);
        if (row.numbers.some(Boolean) && !dialect.repeats?.isSame(cells)) judge.add(row);
        if (suspect && !judge.plain.mayGiveAway(suspect)) return new Map();
      }
    }
    return judge.verdicts();
  }

  private rowOf(line: string, cells: readonly string[]): JudgedRow {
    const label = (["totals", "group", "summary"] as const).find((mark) => this.labels[mark].test(line));
    const isReport = this.layout.file.sizeBytes <= maxReportBytes;
    const hasBlank = isReport && this.textCells.some((cell) => cells[cell] === "");
    return { line, numbers: numbersIn(cells, this.dialect.decimal), mark: label ?? (hasBlank ? "blank" : undefined) };
  }
}

function doubtError(row: string, verdict: Verdict): RecordError {
  const reason = verdict === "sums" ? "it has the sums of other rows" : "of its label";
  const remedy = "Give --totals skip to leave out such rows, or --totals keep to read them as data.";
  return new RecordError(`the row ${row} may hold totals, because ${reason}. ${remedy}`);
}
