// What becomes of each candidate column, now that all rows have been seen: a number, a set of levels, or no feature.
import { quote } from "../../../base/wording.js";
import { firstWord, holdsNumbers, strayWordRemedy } from "./column-types.js";
import { refuse, type Candidate } from "./columns.js";
import type { Moments } from "./moments.js";
import { maxLevels, type ColumnSurvey } from "./survey.js";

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

export const tooManyLevels = `it has over ${maxLevels} different values`;

export function blanksIn({ numbers, spellings }: ColumnSurvey, rows: number): number {
  if (numbers) return rows - numbers.counts[0]!;
  return spellings?.keys[0] === "" ? spellings.counts[0]! : 0;
}

/** Past 2^53, different ids become one double. Beyond `maxLevels` values, the least of them stand for all. */
const areDistinct = ({ keys, counts }: Moments): boolean =>
  keys.every((key, at) => counts[at] === 1 || key === "" || (typeof key === "number" && !Number.isSafeInteger(key)));

function reasonToLeaveOut(survey: ColumnSurvey, rows: number): string | undefined {
  const { numbers, spellings, ids } = survey;
  if (!numbers && !spellings) return "it holds lists or objects";
  const present = rows - blanksIn(survey, rows);
  if (present === 0) return "it is blank in every row";
  const values = numbers ? ids : spellings;
  // A few remarks in a column of blanks all differ too, and whether there is one may matter.
  if (values && 2 * present > rows && areDistinct(values)) return "it is different in every row, like an id";
  return !numbers && spellings!.keys.length > maxLevels ? tooManyLevels : undefined;
}

/** So few different numbers among words do no harm as levels. */
const maxNumberLevels = 20;

/** The start of the input made the column look like text. All of it may show that it holds numbers. */
function checkHoldsNames(column: string, { keys }: Moments<string>): void {
  const texts = keys.map((text) => text.trim()).filter((text) => text !== "");
  if (texts.length <= maxNumberLevels || !holdsNumbers(texts)) return;
  const word = firstWord(texts);
  const problem = word === undefined ? "whose spelling is ambiguous" : `and ${quote(word)}, which is not a number`;
  refuse(`Column ${quote(column)} holds many different numbers or dates, ${problem}. ${strayWordRemedy}`);
}

export function useOf({ name, type, isWanted }: Candidate, survey: ColumnSurvey, rows: number): ColumnUse {
  if (type === undefined && !survey.numbers && survey.spellings) checkHoldsNames(name, survey.spellings);
  const reason = isWanted ? undefined : reasonToLeaveOut(survey, rows);
  if (reason !== undefined) return { column: name, use: "left out", reason };
  return { column: name, use: survey.numbers ? "numeric" : "categorical" };
}
