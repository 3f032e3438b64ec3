// What superstep 0 of a training job gathers about the input, in a form that can be merged over partitions.
import { lowerBound } from "../../../base/lower-bound.js";
import type { SparseTable, TextColumn } from "../../../sdk/index.js";
import { addExactly, mergeSums, type ExactSum } from "../metric/exact-sum.js";
import { distinctOf } from "../optimizer/vectors.js";
import type { Numbers } from "./blanks.js";
import { isNamedLikeId } from "./column-types.js";
import type { Candidate, Columns } from "./columns.js";
import { mergeLabels, surveyLabel, type LabelSurvey } from "./labels.js";
import {
  addMoments,
  addValue,
  columnMoments,
  emptyMoments,
  firstMoments,
  mergeMoments,
  type Key,
  type Moments,
} from "./moments.js";
import type { RawRows, Reading } from "./raw-rows.js";

/** A column that was not asked for by name is no feature if it has more levels, or they have more characters in all. */
export const maxLevels = 50_000;
export const maxLevelCharacters = 5_000_000;

const lengthOf = (key: Key): number => (typeof key === "string" ? key.length : 0);

export const areTooLong = (keys: readonly string[]): boolean =>
  keys.reduce((sum, { length }) => sum + length, 0) > maxLevelCharacters;

/**
 * The survey of a column that may be left out stops at the first key that passes a limit, so that ids and free text cost
 * little. It keeps the least keys, which are the same however the rows were divided.
 */
function keptKeys(ascending: ArrayLike<Key>, { isWanted }: Candidate): number {
  if (isWanted) return ascending.length;
  let count = 0;
  let characters = 0;
  while (count < ascending.length && count <= maxLevels && characters <= maxLevelCharacters)
    characters += lengthOf(ascending[count++]!);
  return count;
}

function mergeKept<Own extends Key>(a: Moments<Own>, b: Moments<Own>, candidate: Candidate): Moments<Own> {
  const merged = mergeMoments(a, b);
  return firstMoments(merged, keptKeys(merged.keys, candidate));
}

export interface ColumnSurvey {
  /** Present if every value is a number. */
  readonly numbers?: Moments;
  /** If it was read as text: the count and weight of each spelling. The empty one is a blank. */
  readonly spellings?: Moments<string>;
  /** If it is named like an id and holds whole numbers: the count of each. */
  readonly ids?: Moments<number>;
}

export interface Survey {
  readonly columns: Columns;
  readonly reading: Reading;
  /** Of each partition, in order. */
  readonly rowCounts: readonly number[];
  readonly rowsWithoutLabel: number;
  readonly weight: ExactSum;
  /** How many rows weigh more than 0. */
  readonly weightedRows: number;
  /** One for each of the candidates. */
  readonly features: readonly ColumnSurvey[];
  /** The stored values of each LIBSVM feature. */
  readonly sparse?: Moments<number>;
  readonly label?: LabelSurvey;
}

function spellingsIn(
  { values, codes }: TextColumn,
  weights: Float64Array | undefined,
  candidate: Candidate,
): Moments<string> {
  const sorted = values.toSorted();
  const moments = emptyMoments(sorted.slice(0, keptKeys(sorted, candidate)));
  const rankOf = new Map(moments.keys.map((text, rank) => [text, rank]));
  const ranks = values.map((text) => rankOf.get(text) ?? -1);
  for (let row = 0; row < codes.length; row++) {
    const rank = ranks[codes[row]!]!;
    if (rank < 0) continue;
    moments.counts[rank]!++;
    moments.weights[rank]! += weights?.[row] ?? 1;
  }
  return moments;
}

function idsIn(column: Numbers, candidate: Candidate): Moments<number> | undefined {
  const sorted = column.filter((value) => !Number.isNaN(value)).sort();
  if (!sorted.every(Number.isInteger)) return undefined;
  const distinct = sorted.filter((value, at) => value !== sorted[at - 1]);
  const moments = emptyMoments(Array.from(distinct.subarray(0, keptKeys(distinct, candidate))));
  for (let at = 0, rank = 0; at < sorted.length && rank < moments.keys.length; at++) {
    moments.counts[rank]!++;
    if (sorted[at + 1] !== sorted[at]) rank++;
  }
  return moments;
}

function sparseMoments({ indices, values }: SparseTable): Moments<number> {
  const numbers = distinctOf(indices);
  const moments = emptyMoments(Array.from(numbers));
  for (let entry = 0; entry < indices.length; entry++)
    addValue(moments, lowerBound(numbers, indices[entry]!), values[entry]!, 1);
  return moments;
}

export function surveyOf(raw: RawRows, columns: Columns, needs: { label: boolean; spread: boolean }): Survey {
  const { rows, rowsWithoutLabel, weights, label, sparse } = raw;
  const weight: ExactSum = weights ? [] : [rows];
  for (const each of weights ?? []) addExactly(weight, each);
  const features = raw.features.map(({ numbers, text }, at): ColumnSurvey => {
    const candidate = columns.candidates[at]!;
    const mayBeId = numbers && !candidate.isWanted && isNamedLikeId(candidate.name);
    return {
      numbers: numbers && columnMoments(numbers, weights, needs.spread),
      spellings: text && spellingsIn(text, weights, candidate),
      ids: mayBeId ? idsIn(numbers, candidate) : undefined,
    };
  });
  return {
    columns,
    reading: raw.reading,
    rowCounts: [rows],
    rowsWithoutLabel,
    weight,
    weightedRows: weights?.reduce((count, each) => count + Number(each > 0), 0) ?? rows,
    features,
    sparse: sparse && sparseMoments(sparse),
    label: needs.label ? surveyLabel(label!, weights) : undefined,
  };
}

/** It may reuse `a`. */
export function mergeSurveys(a: Survey, b: Survey): Survey {
  const features = a.features.map((own, at): ColumnSurvey => {
    const other = b.features[at]!;
    const candidate = a.columns.candidates[at]!;
    if (own.numbers && other.numbers) addMoments(own.numbers, 0, other.numbers, 0);
    return {
      numbers: other.numbers && own.numbers,
      spellings: own.spellings && mergeKept(own.spellings, other.spellings!, candidate),
      ids: own.ids && other.ids && mergeKept(own.ids, other.ids, candidate),
    };
  });
  return {
    ...a,
    rowCounts: [...a.rowCounts, ...b.rowCounts],
    rowsWithoutLabel: a.rowsWithoutLabel + b.rowsWithoutLabel,
    weight: mergeSums(a.weight, b.weight),
    weightedRows: a.weightedRows + b.weightedRows,
    features,
    sparse: a.sparse && mergeMoments(a.sparse, b.sparse!),
    label: a.label && mergeLabels(a.label, b.label!),
  };
}
