// What a training job is to solve: the preparation that turns raw columns into features, which the saved model
// carries, and the statistics of those features and of the label.
import { lowerBound } from "../../../base/lower-bound.js";
import { quote, someOf } from "../../../base/wording.js";
import { featureCount, featureNames, type CategoricalInput, type Inputs } from "../../../engine/scoring/inputs.js";
import { classesOf, type SavedModel } from "../../../engine/scoring/model-file.js";
import { levelFinder } from "../../../engine/scoring/spellings.js";
import { columnFinder } from "../../../io/input/records/column-names.js";
import { valueOf } from "../metric/exact-sum.js";
import { blanksIn, useOf, type ColumnUse } from "./column-uses.js";
import { refuse } from "./columns.js";
import { targetOf, type Target, type TaskRules } from "./labels.js";
import { levelsOf } from "./levels.js";
import { addMoments, addValue, emptyMoments, mergeMoments, type Moments } from "./moments.js";
import type { Survey } from "./survey.js";

export interface Problem {
  readonly inputs: Inputs;
  /** For each of the model's columns, its index among the candidates. */
  readonly sources: { readonly numeric: readonly number[]; readonly categorical: readonly number[] };
  /** What training puts in each numeric column's blanks. Undefined if it has none, or keeps them. */
  readonly fills: readonly (number | undefined)[];
  readonly label?: string;
  /** Absent for a job without a label. */
  readonly target?: Target;
  readonly rows: number;
  readonly weight: number;
  /** The mean of the weights that are above 0. */
  readonly meanWeight: number;
  /**
   * By feature: how many rows have a value once blanks are filled, and, except for trees, the weighted mean and
   * variance.
   */
  readonly counts: Float64Array;
  readonly means: Float64Array;
  readonly variances: Float64Array;
  readonly columns: readonly ColumnUse[];
  readonly rowsWithoutLabel: number;
  /** The model that training goes on from. Its columns are the same, and its levels come first among the new ones. */
  readonly earlier?: SavedModel;
}

export interface Preparation {
  readonly earlier: SavedModel | undefined;
  /** Undefined for a job without a label. */
  readonly rules: Omit<TaskRules, "classes"> | undefined;
  /** True if the model can do without fills. */
  readonly takesBlanks: boolean;
  /** What the parameter `impute` gives for a candidate, if it is set. The index is among the candidates. */
  readonly impute: ((candidate: number) => number) | undefined;
}

export const rowsIn = ({ rowCounts }: Survey): number => rowCounts.reduce((sum, count) => sum + count);

function sourcesOf(survey: Survey, uses: readonly ColumnUse[], earlier: Inputs | undefined): Problem["sources"] {
  const having = (use: ColumnUse["use"]): number[] => [...uses.keys()].filter((at) => uses[at]!.use === use);
  if (!earlier) return { numeric: having("numeric"), categorical: having("categorical") };
  const names = survey.columns.candidates.map(({ name }) => name);
  const find = columnFinder(names, "The input");
  const indexOf = (name: string): number => names.indexOf(find(name)!);
  return { numeric: earlier.numeric.map(indexOf), categorical: earlier.categorical.map(({ name }) => indexOf(name)) };
}

/** A blank is a level of its own. If training meets none, the commonest level stands in for a later one. */
function categoricalInput(
  survey: Survey,
  source: number,
  known: CategoricalInput | undefined,
  needsFill: boolean,
): CategoricalInput {
  const { keys, counts } = survey.features[source]!.spellings!;
  const findKnown = levelFinder(known?.levels ?? []);
  const keepsBlank = needsFill && known?.fill === undefined;
  const fresh = [...keys.keys()].filter((at) => (keys[at] === "" ? keepsBlank : findKnown(keys[at]!) < 0));
  const added = levelsOf(
    fresh.map((at) => keys[at]!),
    fresh.map((at) => counts[at]!),
  );
  const levels = [...(known?.levels ?? []), ...added];
  const name = known?.name ?? survey.columns.candidates[source]!.name;
  const find = levelFinder(levels);
  const given = survey.reading.fill === undefined ? undefined : levels[find(survey.reading.fill)];
  const fill = given ?? known?.fill;
  if (fill !== undefined || !needsFill) return { name, levels, fill };
  if (levels.includes("")) return { name, levels, fill: "" };
  const totals = levels.map(() => 0);
  for (const [at, text] of keys.entries()) totals[find(text)]! += counts[at]!;
  return { name, levels, fill: levels[totals.reduce((best, total, at) => (total > totals[best]! ? at : best), 0)] };
}

function fillsOf(
  survey: Survey,
  numeric: readonly number[],
  { earlier, takesBlanks, impute }: Preparation,
): Inputs["fills"] {
  const { fill } = survey.reading;
  if (fill !== undefined) return numeric.map(() => Number(fill));
  if (impute) return numeric.map(impute);
  return (
    earlier?.inputs.fills ?? (takesBlanks ? undefined : numeric.map((at) => survey.features[at]!.numbers!.means[0]!))
  );
}

/** The moments of each feature over all rows, and how many of those have a value of their own or a fill. */
function featureMoments(
  survey: Survey,
  sources: Problem["sources"],
  inputs: Inputs,
  sparse: Moments | undefined,
): { moments: Moments; counts: Float64Array } {
  const moments = emptyMoments([], featureCount(inputs));
  const rows = rowsIn(survey);
  const weight = valueOf(survey.weight);
  const addRest = (feature: number, value: number): void =>
    addValue(moments, feature, value, Math.max(0, weight - moments.weights[feature]!), rows - moments.counts[feature]!);
  sources.numeric.forEach((source, feature) => {
    addMoments(moments, feature, survey.features[source]!.numbers!, 0);
    if (inputs.fills) addRest(feature, inputs.fills[feature]!);
  });
  let first = sources.numeric.length;
  inputs.categorical.forEach(({ levels, fill }, at) => {
    const { keys, counts, weights } = survey.features[sources.categorical[at]!]!.spellings!;
    const find = levelFinder(levels);
    keys.forEach((text, rank) => {
      const level = text === "" ? fill : text;
      if (level !== undefined) addValue(moments, first + find(level), 1, weights[rank]!, counts[rank]);
    });
    first += levels.length;
  });
  sparse?.keys.forEach((_, feature) => addMoments(moments, feature, sparse, feature));
  const counts = moments.counts.slice();
  for (let feature = sources.numeric.length; feature < counts.length; feature++) addRest(feature, 0);
  return { moments, counts };
}

/** A column without any value has the range of 0 alone. */
function rangesOf(moments: Moments, inputs: Inputs, earlier: Inputs | undefined): Inputs["ranges"] {
  const { length } = inputs.sparse ?? inputs.numeric;
  const least = Array.from(moments.least.subarray(0, length));
  const greatest = Array.from(moments.greatest.subarray(0, length));
  earlier?.ranges?.least.forEach((low, at) => {
    const place = inputs.sparse ? lowerBound(inputs.sparse, earlier.sparse![at]!) : at;
    least[place] = Math.min(least[place]!, low);
    greatest[place] = Math.max(greatest[place]!, earlier.ranges!.greatest[at]!);
  });
  const finite = (end: number): number => (Number.isFinite(end) ? end + 0 : 0);
  return { least: least.map(finite), greatest: greatest.map(finite) };
}

function describeColumns(
  survey: Survey,
  uses: readonly ColumnUse[],
  sources: Problem["sources"],
  inputs: Inputs,
): ColumnUse[] {
  const { candidates, excluded } = survey.columns;
  const roles = (["label", "weight", "group", "time"] as const).flatMap((use) => {
    const column = survey.columns[use];
    return column === undefined || candidates.some(({ name }) => name === column) ? [] : [{ column, use }];
  });
  const numericAt = new Map(sources.numeric.map((source, at) => [source, at]));
  const categoricalAt = new Map(sources.categorical.map((source, at) => [source, inputs.categorical[at]!]));
  const features = uses.map(({ column, reason = "the given model does not use it" }, source): ColumnUse => {
    const categorical = categoricalAt.get(source);
    if (!categorical && !numericAt.has(source)) return { column, use: "left out", reason };
    const blanks = blanksIn(survey.features[source]!, rowsIn(survey));
    const fill = categorical ? categorical.fill : inputs.fills?.[numericAt.get(source)!];
    const use = categorical ? "categorical" : "numeric";
    return { column, use, levels: categorical?.levels.length, ...(blanks > 0 && { blanks, fill }) };
  });
  const reason = "the parameters or the given model say so";
  return [...roles, ...features, ...excluded.map((column): ColumnUse => ({ column, use: "left out", reason }))];
}

export function checkHasRows(survey: Survey): void {
  const { label, weight } = survey.columns;
  if (rowsIn(survey) === 0) {
    const why =
      survey.rowsWithoutLabel > 0 ? `: column ${quote(label!)} is blank in ${survey.rowsWithoutLabel} of them` : "";
    refuse(`The input has no rows to learn from${why}.`);
  }
  if (survey.weightedRows === 0) refuse(`Every weight in column ${quote(weight!)} is 0.`);
}

export function problemOf(survey: Survey, preparation: Preparation): Problem {
  const { earlier, rules, takesBlanks, impute } = preparation;
  const { columns, reading, rowsWithoutLabel } = survey;
  const rows = rowsIn(survey);
  const weight = valueOf(survey.weight);
  const target = rules && targetOf(survey.label!, rows, weight, { ...rules, classes: earlier && classesOf(earlier) });
  const uses = columns.candidates.map((candidate, at) => useOf(candidate, survey.features[at]!, rows));
  const sources = sourcesOf(survey, uses, earlier?.inputs);
  const sparse = survey.sparse && mergeMoments(survey.sparse, emptyMoments(earlier?.inputs.sparse ?? []));
  const nameOf = (source: number): string => columns.candidates[source]!.name;
  const bare: Inputs = {
    numeric: earlier?.inputs.numeric ?? sources.numeric.map(nameOf),
    categorical: sources.categorical.map((source, at) =>
      categoricalInput(survey, source, earlier?.inputs.categorical[at], !takesBlanks),
    ),
    sparse: sparse?.keys,
    fills: fillsOf(survey, sources.numeric, preparation),
  };
  if (featureCount(bare) === 0) {
    const reasons = uses.map(({ column, reason }) => `${quote(column)}, since ${reason ?? "it is blank in every row"}`);
    if (columns.isSparse) refuse("The input has labels but no features.");
    refuse(
      `No column is left to learn from. Left out: ${someOf(reasons)}. The parameter "columns" asks for one by name.`,
    );
  }

  const { moments, counts } = featureMoments(survey, sources, bare, sparse);
  const variances = moments.squares.map((sum) => sum / weight);
  const overflow = variances.findIndex((variance) => !Number.isFinite(variance));
  if (overflow >= 0) {
    refuse(
      `Feature ${quote(featureNames(bare)[overflow]!)} holds a value that is not finite, or is too large to square.`,
    );
  }
  const expectsBlanks = (name: string, source: number): boolean =>
    reading.fill !== undefined ||
    impute !== undefined ||
    blanksIn(survey.features[source]!, rows) > 0 ||
    earlier?.inputs.optional?.includes(name) === true;
  const optional = [
    ...bare.numeric.filter((name, at) => expectsBlanks(name, sources.numeric[at]!)),
    ...bare.categorical.map(({ name }) => name).filter((name, at) => expectsBlanks(name, sources.categorical[at]!)),
  ];
  const inputs = {
    ...bare,
    ranges: rangesOf(moments, bare, earlier?.inputs),
    missingValues: reading.missingValues,
    dateOrder: reading.dateOrder,
    optional,
  };
  const fills = sources.numeric.map((source, at) => {
    const fill = survey.features[source]!.numbers!.counts[0]! < rows ? inputs.fills?.[at] : undefined;
    // Trees see every number as a 32-bit float.
    return takesBlanks && fill !== undefined ? Math.fround(fill) : fill;
  });
  return {
    inputs,
    sources,
    fills,
    label: columns.label,
    target,
    rows,
    weight,
    meanWeight: weight / survey.weightedRows,
    counts,
    means: moments.means,
    variances,
    columns: describeColumns(survey, uses, sources, inputs),
    rowsWithoutLabel,
    earlier,
  };
}

/** For each feature of the model that training goes on from, its index in the new one. */
export function earlierFeatures({ inputs, earlier }: Problem): number[] {
  if (inputs.sparse) return earlier!.inputs.sparse!.map((number) => lowerBound(inputs.sparse!, number));
  const indexOf = new Map(featureNames(inputs).map((name, index) => [name, index]));
  return featureNames(earlier!.inputs).map((name) => indexOf.get(name)!);
}

/**
 * Spreads values that belong to the earlier model's features over the new one's. `rest` gives those of new features.
 */
export function widened(values: readonly number[], places: readonly number[], rest: Float64Array): Float64Array {
  const all = rest.slice();
  for (const [at, place] of places.entries()) all[place] = values[at]!;
  return all;
}
