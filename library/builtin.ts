// What every built-in job provides beside the job itself, and the tables in which it shows its result on a terminal.
import type { Job } from "../engine/job.js";
import type { Input } from "../io/input/records/file-reader.js";

/** What a job is about to be submitted with. */
export interface Submission {
  readonly input: Input;
  /** The local paths of the side files, by name. */
  readonly files: ReadonlyMap<string, string>;
}

export interface Builtin {
  readonly job: Job;
  /** Throws an "invalid" `LockstepError` for what is sure to fail. `params` are as the job's schema returned them. */
  check(params: unknown, submission: Submission): Promise<void>;
  /** A short table for a person, without a final line break. `result` is parsed from the result's JSON. */
  summarize(result: unknown): string;
}

type Cell = string | number | boolean | undefined;

const shownRows = 40;
const shownColumns = 9;
const shownCharacters = 40;

function formatCell(cell: Cell): string {
  if (typeof cell === "number") return String(Number.isSafeInteger(cell) ? cell : Number(cell.toPrecision(6)));
  if (typeof cell === "boolean") return cell ? "yes" : "no";
  // Names come from users' files, and must not steer the terminal.
  const text = (cell ?? "").replace(/\p{Cc}/gu, " ");
  return text.length > shownCharacters ? `${text.slice(0, shownCharacters - 3)}...` : text;
}

/** Aligned columns, cut to a size that a person reads. Each of `remarks` follows its row as it is. */
export function textTable(rows: readonly (readonly Cell[])[], remarks: readonly string[] = []): string {
  const cells = rows.slice(0, shownRows).map((row) => row.slice(0, shownColumns).map(formatCell));
  const widths = cells[0]!.map((_, column) => Math.max(...cells.map((row) => row[column]!.length)));
  const lines = cells.map((row, at) => {
    const padded = row.map((cell, column) => (column === 0 ? cell.padEnd(widths[0]!) : cell.padStart(widths[column]!)));
    return [...padded, ...(remarks[at] ? [remarks[at]] : [])].join("  ");
  });
  const hidden = { rows: rows.length - shownRows, columns: rows[0]!.length - shownColumns };
  const notes = Object.entries(hidden).flatMap(([what, count]) => (count > 0 ? [`${count} more ${what}`] : []));
  return [...lines, ...(notes.length > 0 ? [`(${notes.join(" and ")}; --json prints all)`] : [])].join("\n");
}

/** A line for each figure that has a value. */
export function figureTable(figures: Record<string, Cell>): string {
  return textTable(Object.entries(figures).filter(([, value]) => value !== undefined));
}
