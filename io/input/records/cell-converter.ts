// Gives a cell as the type that a caller wants, so that a row is the same whether its file holds text or typed values.
import { Decimal } from "../../types/decimal.js";
import { parseExactJson } from "../../types/exact-json.js";
import { numberLikeKind, numberLikeValue, scalarText } from "../../types/scalars.js";
import { msPerDay, Timestamp } from "../../types/timestamp.js";
import { nameMatcher } from "./column-names.js";
import { looksNumeric, parseNumber, pointDecimal } from "./decimal-mark.js";
import type { CellRules } from "./notation.js";
import { missingWordsOf } from "./options.js";

export const cellTypes = ["number", "boolean", "date", "bigint", "string", "json"] as const;
export type CellType = (typeof cellTypes)[number];

const isWholeText = (text: string): boolean => /^[+-]?\d+$/.test(text);

/** For a number with all its digits. A double would change the last ones of a long id. */
const unlessRounded = (number: number): number | undefined =>
  Math.abs(number) <= Number.MAX_SAFE_INTEGER ? number : undefined;

/** `days` is what the text reads as, to less than a microsecond. */
function timestampOf(text: string, days: number): Timestamp {
  const nanoseconds = Number((/:\d\d[.,]\d{3}(\d{1,6})/.exec(text)?.[1] ?? "").padEnd(6, "0"));
  const hasZone = /:.*(z|utc|gmt|[+-]\d\d(:?\d\d)?)$/i.test(text);
  const kind = hasZone ? "utc" : text.includes(":") ? "local" : "date";
  return new Timestamp(kind, Math.round(days * msPerDay - nanoseconds / 1e6), nanoseconds);
}

/** Converts the cells of one file, whose numbers and dates are read as `partition.columns` reads them. */
export class CellConverter {
  private readonly missingWords: ReadonlySet<string>;
  private readonly spellingsOf: (name: string) => readonly string[];

  constructor(
    readonly rules: CellRules,
    columns: readonly string[],
  ) {
    this.missingWords = missingWordsOf(rules.options);
    this.spellingsOf = nameMatcher(columns);
  }

  /** Where text is wanted, only an empty cell is missing: "NA" may be Namibia. */
  isMissing(value: unknown, wanted: CellType | undefined): boolean {
    if (typeof value !== "string") return value === null || value === undefined;
    return wanted === "string" ? value === "" : this.missingWords.has(value.trim().toLowerCase());
  }

  /** Undefined if the value is not of that type. It throws a `RecordError` if it is ambiguous, and may throw `Unsettled`. */
  convert(column: string, value: unknown, wanted: CellType): unknown {
    if (typeof value === "string") return wanted === "string" ? value : this.fromText(column, value.trim(), wanted);
    switch (wanted) {
      case "number":
        if (typeof value === "bigint" || value instanceof Decimal) return unlessRounded(Number(value));
        return typeof value === "number" ? value : undefined;
      case "bigint":
        return typeof value === "bigint" || Number.isSafeInteger(value) ? BigInt(value as number) : undefined;
      case "boolean":
        return [0, 1, 0n, 1n].includes(value as number) ? Boolean(value) : undefined;
      case "string":
        return scalarText(value);
      default:
        return undefined;
    }
  }

  private fromText(column: string, text: string, wanted: Exclude<CellType, "string">): unknown {
    switch (wanted) {
      case "number": {
        if (isWholeText(text)) return unlessRounded(Number(text));
        const number = looksNumeric(text) ? parseNumber(text, this.rules.decimal ?? pointDecimal, column) : undefined;
        return number === undefined || /e/i.test(text) ? number : unlessRounded(number);
      }
      case "bigint":
        return isWholeText(text) ? BigInt(text) : undefined;
      case "boolean":
        if (text === "0" || text === "1") return text === "1";
        return numberLikeKind(text) === "boolean" ? numberLikeValue(text) === 1 : undefined;
      case "date":
        return numberLikeKind(text) === "date" ? this.dateOf(column, text) : undefined;
      case "json":
        try {
          return /^[[{]/.test(text) ? parseExactJson(text) : undefined;
        } catch {
          return undefined;
        }
    }
  }

  private dateOf(column: string, text: string): Timestamp | undefined {
    const [own = column] = this.spellingsOf(column);
    const days = this.rules.kinds.dateOf(own, text);
    return days === undefined ? undefined : timestampOf(text, days);
  }
}
