// The usual names of an edge list's columns.
import { foldName } from "../records/column-names.js";

/** The words of a name in lower case, with one space between them: `FromNodeId` is `from node id`. */
const wordsOf = (name: string): string =>
  foldName(name.replace(/([a-z])([A-Z])/g, "$1 $2"))
    .replace(/[\s_.-]+/g, " ")
    .trim();

const named =
  (pattern: RegExp) =>
  (name: string): boolean =>
    pattern.test(wordsOf(name));

export const isTypeName = named(/^type$/);
export const isWeightName = named(/^(edge ?)?weights?$/);
export const isMeasureName = named(
  /^((edge ?)?weights?|w|cost|dist(ance)?|length|km|miles|minutes|value|count|score|rating|amount)$/,
);
/** A column of such a name is no weight, whatever it holds. Gephi writes most of them for every edge. */
export const isLabelName = named(/(^| )(id|no)$|^(edgeid|rowid|index|key|type|label|timeset|kind)$/);
/** A time may say when, or how long. */
export const isTimeName = named(/(year|date|time|timestamp|unixts)$|(^| )(month|day|ts|at|created|updated|since)$/);
/** For the column of a list of vertices, the best first. */
export const vertexNames = [named(/^((node|vertex) ?)?id$|^(node|vertex)$/), named(/ id$|^name$/)];

const sourceWords = "from|source|src|origin";
const targetWords = "to|target|tgt|dst|dest|destination";
const plainly = (words: string): ((name: string) => boolean) =>
  named(new RegExp(`^(${words}) ?(node|vertex)? ?(id)?$`));

/** As in `from_account`. `from_date` is no end. */
function partly(words: string): (name: string) => boolean {
  const hasWord = named(new RegExp(`^(${words}) | (${words})$`));
  return (name) => hasWord(name) && !isTimeName(name);
}

/** Ways to name the source and the target, the plainest first. */
export const endNames = [
  [plainly(sourceWords), plainly(targetWords)],
  [named(/^(u|(node|vertex|id) ?(1|a))$/), named(/^(v|(node|vertex|id) ?(2|b))$/)],
  [partly(sourceWords), partly(targetWords)],
] as const;

/** True if the cells name a source and a target. With `ways` 1, only the plainest names count. */
export const namesBothEnds = (cells: readonly string[], ways: number = endNames.length): boolean =>
  endNames.slice(0, ways).some((ends) => ends.every((isEnd) => cells.some(isEnd)));

/** True for names that differ only in their last character, as `a` and `b` or `user1` and `user2` do. */
export const isPair = (first: string, second: string): boolean =>
  foldName(first).slice(0, -1) === foldName(second).slice(0, -1);
