// What becomes of each candidate column, now that all rows have been seen: a number, a set of levels, or no feature.
import { quote } from "../../../base/wording.js";
import { areIds, firstWord, holdsNumbers, strayWordRemedy } from "./column-types.js";
import { refuse, type Candidate } from "./columns.js";
import type { Moments } from "./moments.js";
import { areTooLong, maxLevelCharacters, maxLevels, type ColumnSurvey } from "./survey.js";

/** One entry of a result's `columns`. */
export interface ColumnUse {
  readonly column: string;
  readonly use: "label" | "weight" | "group" | "time" | "numeric" | "categorical" | "left out";
  /** Why it was left out. */
  readonly reason?: string;
  readonly levels?: number;
  /** How many of its cells were blank, if any were, and what stood in for them, if anything did. */
  readonly blanks?: number;
  readonly fill?: number | string;
}

const tooManyLevels = `it has over ${maxLevels} different values`;
const tooLongLevels = `its different values have over ${maxLevelCharacters} characters`;

/** True if a column was left out for its size alone. */
export const isTooLarge = ({ reason }: ColumnUse): boolean => reason === tooManyLevels || reason === tooLongLevels;

export function blanksIn({ numbers, spellings }: ColumnSurvey, rows: number): number {
  if (numbers) return rows - numbers.counts[0]!;
  return spellings?.keys[0] === "" ? spellings.counts[0]! : 0;
}

/** Past 2^53, different ids become one double. Beyond the survey's limits, the least values stand for all. */
function namesRows({ keys, counts }: Moments, blankShare: number): boolean {
  let distinct = 0;
  let present = 0;
  for (const [at, key] of keys.entries()) {
    if (key === "") continue;
    distinct += typeof key === "number" && !Number.isSafeInteger(key) ? counts[at]! : 1;
    present += counts[at]!;
  }
  return areIds({ distinct, present, rows: present / (1 - blankShare) });
}

function reasonToLeaveOut(survey: ColumnSurvey, rows: number): string | undefined {
  const { numbers, spellings, ids } = survey;
  if (!numbers && !spellings) return "it holds lists or objects";
  const present = rows - blanksIn(survey, rows);
  if (present === 0) return "it is blank in every row";
  const values = numbers ? ids : spellings;
  if (values && namesRows(values, 1 - present / rows)) return "it only names the row, like an id";
  if (numbers) return undefined;
  if (spellings!.keys.length > maxLevels) return tooManyLevels;
  return areTooLong(spellings!.keys) ? tooLongLevels : undefined;
}

/** So few different numbers among words do no harm as levels. */
const maxNumberLevels = 20;

/** The start of the input made the column look like text. All of it may show that it holds numbers. */
function checkHoldsNames(column: string, { keys, counts }: Moments<string>): void {
  const countOf = new Map(keys.flatMap((text, at) => (text === "" ? [] : [[text.trim(), counts[at]!]])));
  if (countOf.size <= maxNumberLevels || !holdsNumbers(countOf)) return;
  const word = firstWord([...countOf.keys()]);
  const problem = word === undefined ? "whose spelling is ambiguous" : `and ${quote(word)}, which is not a number`;
  refuse(`Column ${quote(column)} holds many different numbers or dates, ${problem}. ${strayWordRemedy}`);
}

export function useOf({ name, type, isWanted }: Candidate, survey: ColumnSurvey, rows: number): ColumnUse {
  if (type === undefined && !survey.numbers && survey.spellings) checkHoldsNames(name, survey.spellings);
  const reason = isWanted ? undefined : reasonToLeaveOut(survey, rows);
  if (reason !== undefined) return { column: name, use: "left out", reason };
  return { column: name, use: survey.numbers ? "numeric" : "categorical" };
}
