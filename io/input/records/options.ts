// The options for reading input: their flags, their defaults and their checks.
import { LockstepError } from "../../../base/errors.js";
import { parseSize } from "../../../base/quantities.js";
import type { DateOrder } from "../../types/dates.js";

/** How to read a job's input. Each option takes what the flag of its name does. */
export interface InputOptions {
  /** csv, tsv, jsonl, libsvm, parquet or arrow. @default from each file */
  format?: string;
  /** comma, semicolon, tab, pipe or space, or that character. @default from each file */
  delimiter?: string;
  /** point or comma. The other then groups thousands. @default from each file */
  decimal?: string;
  /** day-first, month-first or year-first, for dates such as 01/02/2024. @default from each file */
  dateOrder?: string;
  /** The line that holds the header, from 1. Those above it are skipped. @default from each file */
  headerLine?: number | string;
  /** Names for a file without a header, with commas between them. */
  columnNames?: string;
  /** What to do with a row that may hold totals: skip or keep. @default left out if it is sure to, and else refused */
  totals?: string;
  /** In an edge list, whether a line that starts with # or % is a comment: all or none. @default from each file */
  comments?: string;
  /** @default "utf-8" */
  encoding?: string;
  /**
   * What a missing value does: error, skip (the row) or fill=NUMBER. @default an error, except in the built-in models
   */
  missing?: string;
  /** Words that mean a missing value, with commas between them. @default "NA,N/A,#N/A,NaN,NULL,?" */
  missingValues?: string;
  /** The longest record or line, in bytes or with a unit. @default "4Mi" */
  maxRecordSize?: number | string;
}

export type InputOptionName = keyof InputOptions;

/** Each option in its canonical form, with the defaults filled in. */
export interface CheckedOptions extends Readonly<Record<InputOptionName, string>> {
  /** It has no flag: a model gives the order of the dates that it was trained on, for a file that shows none. */
  readonly usualDateOrder?: DateOrder;
  /** Nor has this. It is for a caller of `rows` that reads the numbers itself, and needs them as they are written. */
  readonly keepsDecimalCommas?: boolean;
}

interface OptionRule {
  readonly flag: string;
  readonly fallback: string;
  /** Completes "It takes ...". */
  readonly takes: string;
  /** Gives the value's canonical form, or undefined if it is not allowed. */
  readonly normalize: (given: string) => string | undefined;
}

/** The formats that can be read. formats/open-file.ts picks the reader of each. */
const inputFormats = ["csv", "jsonl", "libsvm", "parquet", "arrow"] as const;
export type Format = (typeof inputFormats)[number];

/** `--input-format` also takes "tsv", which is CSV with tabs. */
const formatChoices = inputFormats.flatMap((format) => (format === "csv" ? [format, "tsv"] : format));

export const delimiters = { comma: ",", semicolon: ";", tab: "\t", pipe: "|", space: " " } as const;

const maxRecordSizeLimit = 256 * 2 ** 20;

function oneOf(names: readonly string[], aliases: Record<string, string> = {}): OptionRule["normalize"] {
  const spellings = new Map([...names.map((name) => [name, name] as const), ...Object.entries(aliases)]);
  return (given) => spellings.get(given.toLowerCase());
}

/** Node knows the standard's labels without a library to load, but for two encodings that have one label each. */
function normalizeEncoding(label: string): string | undefined {
  if (/^(iso-8859-16|x-user-defined)$/i.test(label)) return label.toLowerCase();
  try {
    return new TextDecoder(label).encoding;
  } catch {
    return undefined;
  }
}

function normalizeSize(given: string): string | undefined {
  const bytes = parseSize(given) ?? Infinity;
  return bytes <= maxRecordSizeLimit ? String(bytes) : undefined;
}

function normalizeNames(given: string): string | undefined {
  const names = listOf(given);
  return names.includes("") || new Set(names).size < names.length ? undefined : names.join(",");
}

export const listOf = (value: string): string[] => (value === "" ? [] : value.split(",").map((item) => item.trim()));

export const inputOptionRules: Record<InputOptionName, OptionRule> = {
  format: {
    flag: "--input-format",
    fallback: "auto",
    takes: `${formatChoices.slice(0, -1).join(", ")} or ${formatChoices.at(-1)}`,
    normalize: oneOf(["auto", ...formatChoices], { json: "jsonl", feather: "arrow" }),
  },
  delimiter: {
    flag: "--delimiter",
    fallback: "auto",
    takes: "comma, semicolon, tab, pipe or space",
    normalize: oneOf(["auto", ...Object.keys(delimiters)], {
      ...Object.fromEntries(Object.entries(delimiters).map(([name, character]) => [character, name])),
      "\\t": "tab",
    }),
  },
  decimal: {
    flag: "--decimal",
    fallback: "auto",
    takes: "point or comma",
    normalize: oneOf(["auto", "point", "comma"], { ".": "point", ",": "comma" }),
  },
  dateOrder: {
    flag: "--date-order",
    fallback: "auto",
    takes: "day-first, month-first or year-first",
    normalize: oneOf(["auto", "day-first", "month-first", "year-first"]),
  },
  headerLine: {
    flag: "--header-line",
    fallback: "auto",
    takes: "a line number, from 1",
    normalize: (given) => (/^(auto|[1-9]\d{0,5})$/.test(given) ? given : undefined),
  },
  columnNames: {
    flag: "--column-names",
    fallback: "",
    takes: "distinct names with commas between them",
    normalize: normalizeNames,
  },
  totals: {
    flag: "--totals",
    fallback: "auto",
    takes: "skip or keep",
    normalize: oneOf(["auto", "skip", "keep"]),
  },
  comments: {
    flag: "--comments",
    fallback: "auto",
    takes: "all or none",
    normalize: oneOf(["auto", "all", "none"]),
  },
  encoding: {
    flag: "--encoding",
    fallback: "utf-8",
    takes: "the name of an encoding, such as utf-8, windows-1252, utf-16le or shift_jis",
    normalize: normalizeEncoding,
  },
  missing: {
    flag: "--missing",
    fallback: "auto",
    takes: "error, skip or fill=NUMBER",
    normalize: (given) =>
      /^(auto|error|skip|fill=(NaN|-?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?))$/.test(given) ? given : undefined,
  },
  missingValues: {
    flag: "--missing-values",
    fallback: "NA,N/A,#N/A,NaN,NULL,?",
    takes: "words with commas between them, and no numbers",
    // Numbers are read before this list is consulted.
    normalize: (given) => (listOf(given).some((word) => /^[+-]?\.?\d/.test(word)) ? undefined : given),
  },
  maxRecordSize: {
    flag: "--max-record-size",
    fallback: "4Mi",
    takes: "a size up to 256Mi",
    normalize: normalizeSize,
  },
};

export const inputOptionNames = Object.keys(inputOptionRules) as readonly InputOptionName[];

/** Checks what was given and fills in the defaults. Checking the result again changes nothing. */
export function checkInputOptions(given: InputOptions): CheckedOptions {
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(inputOptionRules, name));
  if (unknown !== undefined) {
    const known = inputOptionNames.join(", ");
    throw new LockstepError("invalid", `There is no input option "${unknown}". The options are: ${known}.`);
  }
  const entries = inputOptionNames.map((name) => {
    const { flag, fallback, takes, normalize } = inputOptionRules[name];
    const value = normalize(String(given[name] ?? fallback));
    if (value !== undefined) return [name, value];
    throw new LockstepError("invalid", `${flag} cannot be ${JSON.stringify(given[name])}. It takes ${takes}.`);
  });
  return Object.fromEntries(entries) as Record<InputOptionName, string>;
}

export const linesAboveHeader = ({ headerLine }: CheckedOptions): number =>
  headerLine === "auto" ? 0 : Number(headerLine) - 1;

/** True unless `--missing` says how to read on past a missing value. */
export const failsOnMissing = ({ missing }: CheckedOptions): boolean => missing === "auto" || missing === "error";

/** The number of `--missing fill=NUMBER`, as it was typed. */
export const fillOf = ({ missing }: CheckedOptions): string | undefined => /^fill=(.*)/.exec(missing)?.[1];

/** The texts that mean a missing value, in lower case. */
export const missingWordsOf = ({ missingValues }: CheckedOptions): Set<string> =>
  new Set(["", ...listOf(missingValues.toLowerCase())]);
