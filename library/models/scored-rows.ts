// What `predict` and `evaluate` share: a partition's rows in batches, prepared as the given model was trained, and the count of
// all that was unusual in them.
import { counted, quote, someOf } from "../../base/wording.js";
import { columnNames, type Inputs } from "../../engine/scoring/inputs.js";
import type { SavedModel } from "../../engine/scoring/model-file.js";
import { fastScorerOf } from "../../engine/scoring/read-model.js";
import type { Prediction } from "../../engine/scoring/scorer.js";
import { levelFinder, unseenLevelError, type UnseenLevels } from "../../engine/scoring/spellings.js";
import type { PagedPartition } from "../../engine/spill/paged-partition.js";
import type { OpenPartition } from "../../io/input/open-partition.js";
import { fillOf } from "../../io/input/records/options.js";
import type { RawRequest, RawTable } from "../../io/input/records/raw-table.js";
import type { Batching } from "../../io/input/records/table-builder.js";
import type { Context } from "../../sdk/index.js";
import { markBlanks } from "./dataset/blanks.js";
import { columnsOfModel, refuse } from "./dataset/columns.js";
import { entriesReader, featuresOf, type Features, type RawColumns } from "./dataset/features.js";
import { optionsFor } from "./dataset/raw-rows.js";

export function needed(job: string, model: SavedModel | undefined): SavedModel {
  return model ?? refuse(`${job} needs a model. Pass --file model=PATH.`);
}

/** It can be merged over partitions. */
export interface Oddities {
  /** Levels and LIBSVM entries that the model has no feature for. */
  readonly unseen: number;
  /** Rows that `--missing skip` has left unscored. */
  readonly skipped: number;
  /** Rows with a value far outside its column's range, and the first few of those columns. */
  readonly outOfRange: number;
  readonly columns: readonly string[];
}

const maxNamedColumns = 5;

export const mergeOddities = (a: Oddities, b: Oddities): Oddities => ({
  unseen: a.unseen + b.unseen,
  skipped: a.skipped + b.skipped,
  outOfRange: a.outOfRange + b.outOfRange,
  columns: [...new Set([...a.columns, ...b.columns])].slice(0, maxNamedColumns),
});

/** Counts and warns, and returns what the result is to say. */
export function reportOddities(
  job: string,
  { unseen, skipped, outOfRange, columns }: Oddities,
  ctx: Context<unknown>,
): object {
  if (skipped > 0) ctx.count("input.rowsSkipped", skipped);
  if (unseen > 0) {
    ctx.count(`${job}.valuesIgnored`, unseen);
    ctx.log.warn(`Values of levels or features that the model did not meet in training were ignored: ${unseen}.`);
  }
  if (outOfRange > 0) {
    ctx.count(`${job}.rowsOutOfRange`, outOfRange);
    const where = someOf(columns.map(quote), maxNamedColumns);
    ctx.log.warn(
      `A value is far outside the range that training met in ${counted(outOfRange, "row")}, as in ${where}.`,
    );
  }
  return { ...(skipped > 0 && { rowsSkipped: skipped }), ...(outOfRange > 0 && { rowsOutOfRange: outOfRange }) };
}

/** `--missing fill` goes before the model's own fills, except for a level that the model lacks. */
function withFill(inputs: Inputs, fill: string): Inputs {
  const categorical = inputs.categorical.map((column) =>
    levelFinder(column.levels)(fill) >= 0 || column.fill === undefined ? { ...column, fill } : column,
  );
  return { ...inputs, fills: inputs.numeric.map(() => Number(fill)), categorical };
}

/** Returns a function that finds the values that are further from their column's range than that is wide. */
function outOfRangeFinder(
  inputs: Inputs,
): (features: Features, skipped: Uint8Array) => Pick<Oddities, "outOfRange" | "columns"> {
  const { ranges } = inputs;
  if (!ranges) return () => ({ outOfRange: 0, columns: [] });
  const { least, greatest } = ranges;
  const lows = least.map((low, at) => low - (greatest[at]! - low));
  const highs = greatest.map((high, at) => high + (high - least[at]!));
  let names: string[] | undefined;
  return ({ rows, numbers, sparse }, skipped) => {
    const marks = new Uint8Array(rows);
    const found = new Set<number>();
    function check(row: number, column: number, value: number): void {
      if (!(value < lows[column]! || value > highs[column]!) || skipped[row] === 1) return;
      marks[row] = 1;
      found.add(column);
    }
    numbers.forEach((values, column) => {
      for (let row = 0; row < rows; row++) check(row, column, values[row]!);
    });
    for (let row = 0; inputs.sparse && row < rows; row++) {
      for (let at = sparse!.offsets[row]!; at < sparse!.offsets[row + 1]!; at++)
        check(row, sparse!.indices[at]!, sparse!.values[at]!);
    }
    if (found.size > 0) names ??= columnNames(inputs);
    const columns = [...found].slice(0, maxNamedColumns).map((column) => names![column]!);
    return { outOfRange: marks.reduce((count, mark) => count + mark, 0), columns };
  };
}

/** A batch of rows. */
export interface ScoredRows {
  readonly features: Features;
  /** 1 for each row that `--missing skip` leaves unscored. */
  readonly skipped: Uint8Array;
  /** The further columns that were asked for. LIBSVM has its labels as the only numbers. */
  readonly others: Omit<RawTable, "rows">;
}

export function predictorOf(model: SavedModel, features: Features): (row: number) => Prediction {
  const score = fastScorerOf(model);
  const entriesOf = entriesReader(features, model.inputs);
  return (row) => score(entriesOf(row));
}

type Others = Pick<RawRequest, "numbers" | "texts" | "copies" | "keepsBlankRows">;

async function readColumns(
  partition: OpenPartition,
  model: SavedModel,
  others: Others,
  { limits, take }: Batching<[RawColumns, ScoredRows["others"]]>,
): Promise<number> {
  const { numeric, categorical } = columnsOfModel(model, await partition.describe());
  if (model.inputs.sparse) {
    return partition.eachSparse({
      limits,
      take: (sparse) =>
        take([
          { rows: sparse.rows, numbers: [], texts: [], sparse },
          { numbers: [sparse.labels], texts: [], copies: [] },
        ]),
    });
  }
  const { options } = partition.input;
  const request = {
    ...others,
    numbers: [...numeric, ...others.numbers],
    texts: [...categorical, ...others.texts],
    // A model of format 1 has no fills of its own.
    keepsMissing: options.missing === "auto" ? model.inputs.missingValues !== undefined : options.missing !== "error",
    options: optionsFor(options, model),
  };
  return partition.eachRawTable(request, {
    limits,
    take: ({ rows, numbers, texts, copies }) =>
      take([
        { rows, numbers: numbers.slice(0, numeric.length), texts: texts.slice(0, categorical.length) },
        { numbers: numbers.slice(numeric.length), texts: texts.slice(categorical.length), copies },
      ]),
  });
}

/** Gives `use` each batch as it is read. It must copy what it keeps. */
export async function readScoredRows(
  partition: PagedPartition,
  model: SavedModel,
  request: Others & { readonly unseenLevels: UnseenLevels },
  ctx: Context<unknown>,
  use: (batch: ScoredRows) => void,
): Promise<{ rows: number; oddities: Oddities }> {
  const { options } = partition.input;
  const fill = fillOf(options);
  const hasOwnWay = fill === "NaN" && model.inputs.missingValues !== undefined;
  const inputs = fill === undefined || hasOwnWay ? model.inputs : withFill(model.inputs, fill);
  const findOutOfRange = outOfRangeFinder(inputs);
  let oddities: Oddities = { unseen: 0, skipped: 0, outOfRange: 0, columns: [] };

  function take([raw, others]: [RawColumns, ScoredRows["others"]]): void {
    const { rows } = raw;
    const skipped = new Uint8Array(rows);
    const marks = options.missing === "skip" ? skipped : undefined;
    const blanks = [...raw.numbers, ...raw.texts].reduce((count, column) => count + markBlanks(column, marks), 0);
    if (blanks > 0 && !marks && inputs.fills) ctx.count("input.valuesFilled", blanks);

    let unseen = 0;
    const features = featuresOf(raw, inputs, inputs.fills ?? [], (row, level) => {
      if (skipped[row] === 1) return;
      if (level && request.unseenLevels === "error") throw unseenLevelError(level.column, level.text);
      unseen++;
    });
    oddities = mergeOddities(oddities, {
      unseen,
      skipped: skipped.reduce((count, mark) => count + mark, 0),
      ...findOutOfRange({ ...features, numbers: raw.numbers }, skipped),
    });
    use({ features, skipped, others });
  }
  const rows = await readColumns(partition, model, request, { limits: partition.pages.batchLimits, take });
  return { rows, oddities };
}
