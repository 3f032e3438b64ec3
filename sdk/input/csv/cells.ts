import { parse } from "csv-parse/sync";
import { csvGrammar, type Grammar } from "../text/grammar.js";

/** How a record divides into cells. */
export interface Syntax {
  readonly delimiter: string;
  readonly separators: readonly number[];
  /** With spaces, any run of spaces and tabs is one delimiter, so there are no empty cells. */
  readonly dropsEmptyCells: boolean;
  readonly grammar: Grammar;
}

const syntaxes = new Map<string, Syntax>();

export function syntaxOf(delimiter: string): Syntax {
  let syntax = syntaxes.get(delimiter);
  if (syntax === undefined) {
    const dropsEmptyCells = delimiter === " ";
    const separators = [...Buffer.from(dropsEmptyCells ? " \t" : delimiter)];
    syntax = { delimiter, separators, dropsEmptyCells, grammar: csvGrammar(separators) };
    syntaxes.set(delimiter, syntax);
  }
  return syntax;
}

/** The cells of each record, blank ones included, or undefined where the library cannot read them. */
export function parseRecords(bytes: Buffer, { separators, dropsEmptyCells }: Syntax): string[][] | undefined {
  let records: string[][];
  try {
    records = parse(bytes, {
      delimiter: separators.map((separator) => String.fromCharCode(separator)),
      record_delimiter: ["\r\n", "\n", "\r"],
      relax_column_count: true,
      relax_quotes: true,
      skip_empty_lines: false,
      trim: true,
    });
  } catch {
    return undefined;
  }
  return dropsEmptyCells ? records.map((cells) => cells.filter((cell) => cell !== "")) : records;
}

export const isBlankRecord = (cells: readonly string[]): boolean => cells.every((cell) => cell === "");
