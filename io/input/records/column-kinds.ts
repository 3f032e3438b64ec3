// Which of a file's columns hold booleans, dates or times, and whether its dates put the day or the month first. Both
// follow from the file as a whole, so that every partition reads a cell the same way, and so that a stray date in a
// column of prices is an error and not a price.
import { quote } from "../../../base/wording.js";
import { readDate, type DateOrder } from "../../types/dates.js";
import { numberLikeKind, numberLikeValue, scalarText, type NumberLike } from "../../types/scalars.js";
import { foldName } from "./column-names.js";
import { missingWordsOf, type CheckedOptions } from "./options.js";
import type { Row } from "./partition.js";
import { RecordError } from "./record-error.js";

export type RowBatches = AsyncIterable<readonly Row[]> | Iterable<readonly Row[]>;

/** Thrown by a parser that cannot go on until more of the file has been looked at. `settle` does that. */
export class Unsettled extends Error {
  constructor(readonly settle: () => Promise<void>) {
    super("The file has not been looked through yet.");
  }
}

/** The order that a value proves, as `31/01/2024` does. */
export function orderShownBy(value: unknown): DateOrder | undefined {
  const date = typeof value === "string" ? readDate(value.trim()) : undefined;
  if (date === undefined || date.implied !== undefined) return undefined;
  if (date["month-first"] === undefined) return date["day-first"] === undefined ? undefined : "day-first";
  return date["day-first"] === undefined ? "month-first" : undefined;
}

function dependsOnOrder(value: unknown): boolean {
  const date = typeof value === "string" ? readDate(value.trim()) : undefined;
  return date !== undefined && (date["day-first"] !== date["month-first"] || date["year-first"] !== undefined);
}

const sampleRows = 100;

/** True for dates of three short numbers, as `24/01/15`, whose first varies less than the last, as a year would. */
function startWithYears(values: readonly unknown[]): boolean {
  const parts = values
    .map((value) => /^(\d\d)[/.]\d\d[/.](\d\d)\b/.exec(scalarText(value) ?? ""))
    .filter((match) => match !== null);
  const distinct = (group: number): number => new Set(parts.map((match) => match[group])).size;
  return distinct(1) < distinct(2) && parts.every(([date]) => readDate(date)?.["year-first"] !== undefined);
}

/** What a file shows about the dates of one of its rows. */
export interface DateEvidence {
  readonly shownOrder: DateOrder | undefined;
  /** The columns whose dates may start with a year of two digits. */
  readonly yearsMayLead: readonly string[];
}

export class ColumnKinds {
  /** By column, the kind of its first value. It is "unknown" while only the sample, which has none, has been seen. */
  private readonly kinds = new Map<string, NumberLike | "other" | "unknown">();
  /** The order of the file's first date that has only one. It is null if there is no such date. */
  private shownOrder: DateOrder | null | undefined;
  /** By folded name. */
  private readonly mayStartWithYears = new Set<string>();
  private readonly givenOrder: DateOrder | undefined;
  private readonly usualOrder: DateOrder | null;
  private readonly missingWords: ReadonlySet<string>;

  /** `dateColumns` are the folded names of those that the caller may read as dates, whatever their first values are. */
  constructor(
    private readonly sample: readonly Row[],
    private readonly allRows: () => RowBatches,
    options: CheckedOptions,
    private readonly dateColumns: ReadonlySet<string> = new Set(),
  ) {
    this.givenOrder = options.dateOrder === "auto" ? undefined : (options.dateOrder as DateOrder);
    this.usualOrder = options.usualDateOrder ?? null;
    this.missingWords = missingWordsOf(options);
  }

  /** For a row whose file is not at hand. */
  static ofEvidence({ shownOrder, yearsMayLead }: DateEvidence, options: CheckedOptions): ColumnKinds {
    const kinds = new ColumnKinds([], () => [], options);
    kinds.shownOrder = shownOrder ?? null;
    for (const column of yearsMayLead) kinds.mayStartWithYears.add(foldName(column));
    return kinds;
  }

  /** It may throw `Unsettled`. */
  evidenceFor(row: Row): DateEvidence {
    const dated = Object.keys(row).filter((column) => dependsOnOrder(row[column]));
    if (dated.length === 0 || this.givenOrder !== undefined) return { shownOrder: undefined, yearsMayLead: [] };
    // The order comes first, or which columns show it would depend on which rows have been asked about.
    if (this.shownOrder === undefined) throw new Unsettled(() => this.findOrder());
    for (const column of dated) this.settleKind(column);
    const yearsMayLead = dated.filter((column) => this.mayStartWithYears.has(foldName(column)));
    return { shownOrder: this.shownOrder ?? undefined, yearsMayLead };
  }

  /** Reads text as a date, whatever else its column holds. It may throw `Unsettled`. */
  dateOf(column: string, text: string): number | undefined {
    this.settleKind(column);
    return this.dateIn(column, text);
  }

  /** What a column is known to hold in place of numbers. */
  kindOf(column: string): NumberLike | undefined {
    if (!this.kinds.has(column) && !this.learnKind(column, this.sample)) this.kinds.set(column, "unknown");
    const kind = this.kinds.get(column);
    return kind === "other" || kind === "unknown" ? undefined : kind;
  }

  /**
   * Reads a boolean, a date or a time as a number. Undefined for anything else, in a column that holds none of those.
   */
  numberOf(column: string, value: unknown): number | undefined {
    const expected = this.kindOf(column);
    const number = expected === "date" && typeof value === "string" ? this.dateIn(column, value) : undefined;
    if (number !== undefined) return number;
    const kind = numberLikeKind(value);
    if (kind === expected) return numberLikeValue(value);
    if (this.kinds.get(column) === "unknown") throw new Unsettled(() => this.findKind(column));
    const problem = expected
      ? `is not a ${expected}, as the column's first value is.`
      : `is not a number. It reads as a ${kind}, and the column's first value does not.`;
    const shown = typeof value === "string" ? quote(value) : (scalarText(value) ?? "a list or an object");
    throw new RecordError(`${shown} ${problem}`, column);
  }

  private settleKind(column: string): void {
    this.kindOf(column);
    if (this.kinds.get(column) === "unknown") throw new Unsettled(() => this.findKind(column));
  }

  private dateIn(column: string, text: string): number | undefined {
    const date = readDate(text);
    if (date === undefined) return undefined;
    const invalid = (problem: string): RecordError => new RecordError(`${quote(text)} ${problem}`, column);
    if ((this.givenOrder ?? this.usualOrder) === "year-first" && date["year-first"] !== undefined)
      return date["year-first"];
    if (
      this.givenOrder === undefined &&
      this.mayStartWithYears.size > 0 &&
      this.mayStartWithYears.has(foldName(column))
    ) {
      throw invalid(
        "is ambiguous: its year may come first or last. Give --date-order year-first, day-first or month-first.",
      );
    }
    if (date.lacksCentury)
      throw invalid("may lie in either of two centuries. Save the file with years of four digits.");
    if (date["day-first"] === date["month-first"] && date["day-first"] !== undefined) return date["day-first"];
    const order = this.givenOrder ?? date.implied ?? (this.shownOrder === null ? this.usualOrder : this.shownOrder);
    if (order === undefined) throw new Unsettled(() => this.findOrder());
    if (order === null) {
      const remedy = "Give --date-order day-first or --date-order month-first.";
      throw invalid(`is ambiguous: no date in the file shows whether the day or the month comes first. ${remedy}`);
    }
    if (date[order] !== undefined) return date[order];
    const reason = (this.givenOrder ?? date.implied) ? "See --date-order." : "An earlier date in the file has it so.";
    throw invalid(`is not a date with the ${order.replace("-", " ")}. ${reason}`);
  }

  /** True if the rows have a value in the column. */
  private learnKind(column: string, rows: readonly Row[]): boolean {
    for (const row of rows) {
      const cell = Object.hasOwn(row, column) ? row[column] : undefined;
      const value = typeof cell === "string" ? cell.trim() : cell;
      if (value === undefined || value === null || Number.isNaN(value)) continue;
      if (typeof value === "string" && this.missingWords.has(value.toLowerCase())) continue;
      this.kinds.set(column, numberLikeKind(value) ?? "other");
      if (startWithYears(rows.slice(0, sampleRows).map((each) => each[column])))
        this.mayStartWithYears.add(foldName(column));
      return true;
    }
    return false;
  }

  private async findKind(column: string): Promise<void> {
    for await (const rows of this.allRows()) if (this.learnKind(column, rows)) return;
    this.kinds.set(column, "other");
  }

  private async findOrder(): Promise<void> {
    const isDeclared = new Map<string, boolean>();
    const hasDates = (column: string): boolean => {
      if (!isDeclared.has(column)) isDeclared.set(column, this.dateColumns.has(foldName(column)));
      return isDeclared.get(column)! || this.kindOf(column) === "date";
    };
    for await (const rows of this.allRows()) {
      for (const row of rows) {
        const order = Object.keys(row)
          .map((column) => (hasDates(column) ? orderShownBy(row[column]) : undefined))
          .find(Boolean);
        if (order === undefined) continue;
        this.shownOrder = order;
        return;
      }
    }
    this.shownOrder = null;
  }
}
