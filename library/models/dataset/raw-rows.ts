// Reads a partition's rows for training, a batch at a time, as they are before anything is known of the other partitions.
import { quote } from "../../../base/wording.js";
import { narrowed } from "../../../engine/kernels/columns.js";
import type { Inputs } from "../../../engine/scoring/inputs.js";
import type { SavedModel } from "../../../engine/scoring/model-file.js";
import { numberIn } from "../../../engine/scoring/spellings.js";
import type { OpenPartition } from "../../../io/input/open-partition.js";
import { fillOf, inputOptionRules, listOf, type CheckedOptions } from "../../../io/input/records/options.js";
import type { RawRequest, RawTable } from "../../../io/input/records/raw-table.js";
import type { Batching } from "../../../io/input/records/table-builder.js";
import type { DateOrder } from "../../../io/types/dates.js";
import type { Context, SparseTable, TextColumn } from "../../../sdk/index.js";
import { filled, isText, markBlanks, withoutRows, type Numbers, type RawColumn } from "./blanks.js";
import { strayWordRemedy, typesOf, type ColumnType } from "./column-types.js";
import { refuse, type Columns } from "./columns.js";
import type { Task } from "./labels.js";

/**
 * A candidate's values. One that was read as text also has `numbers` if all its values here spell one, as booleans do:
 * it is numeric if that holds in every batch. One of lists or objects is not read, and has neither.
 */
export interface RawFeature {
  readonly numbers?: Numbers;
  readonly text?: TextColumn;
}

/** How the input was read, as far as a model keeps that. */
export interface Reading extends Pick<Inputs, "missingValues" | "dateOrder"> {
  /** The number of `--missing fill`, as it was typed. */
  readonly fill?: string;
}

/** A batch's rows that have a label, if the job needs one. */
export interface RawRows {
  readonly rows: number;
  readonly rowsWithoutLabel: number;
  readonly reading: Reading;
  /** One for each of the candidates. */
  readonly features: readonly RawFeature[];
  readonly sparse?: SparseTable;
  readonly label?: Float64Array | TextColumn;
  readonly weights?: Float64Array;
  readonly groups?: TextColumn;
  readonly times?: Float64Array;
}

export function checkWeights(weights: Float64Array, column: string): void {
  const bad = weights.find((value) => !(value >= 0 && value < Infinity));
  if (bad === undefined) return;
  refuse(
    `Column ${quote(column)} holds ${Number.isNaN(bad) ? "a blank" : bad}. A weight must be finite and not negative.`,
  );
}

/** NaN fills nothing. */
const givenFill = (options: CheckedOptions): string | undefined =>
  fillOf(options) === "NaN" ? undefined : fillOf(options);

/** The words for a blank are those that the model was trained with, unless others are given. */
export function optionsFor(
  { missingValues }: CheckedOptions,
  model: SavedModel | undefined,
): Required<RawRequest>["options"] {
  const areGiven = missingValues !== inputOptionRules.missingValues.fallback;
  const own = areGiven ? undefined : model?.inputs.missingValues?.join(",");
  return { missingValues: own ?? missingValues, usualDateOrder: model?.inputs.dateOrder };
}

function spelledNumbers({ values, codes }: TextColumn): Float64Array | undefined {
  const numbers: number[] = [];
  for (const text of values) {
    const number = text === "" ? NaN : numberIn(text.trim());
    if (number === undefined) return undefined;
    numbers.push(number);
  }
  return Float64Array.from(codes, (code) => numbers[code]!);
}

/** A column to read, by its name and whether it is read as numbers. */
type Wanted = readonly [name: string, isNumeric: boolean] | undefined;

/** The table's column for each of `wanted`. */
function columnsIn(table: RawTable, wanted: readonly Wanted[]): (RawColumn | undefined)[] {
  const next = { number: 0, text: 0 };
  return wanted.map((each) => each && (each[1] ? table.numbers[next.number++] : table.texts[next.text++]));
}

/**
 * Leaves out the rows without a label, which comes first, and applies `--missing` to the other columns. No row is
 * skipped for a blank in a column that is likely to be left out.
 */
function applyMissing(
  rows: number,
  columns: readonly (RawColumn | undefined)[],
  isUnused: (column: number) => boolean,
  options: CheckedOptions,
  ctx: Context<unknown>,
): { rows: number; rowsWithoutLabel: number; columns: (RawColumn | undefined)[] } {
  const marks = new Uint8Array(rows);
  const rowsWithoutLabel = columns[0] ? markBlanks(columns[0], marks) : 0;
  for (const [at, column] of columns.entries()) {
    if (options.missing === "skip" && column && !isUnused(at)) markBlanks(column, marks);
  }
  const dropped = marks.reduce((count, mark) => count + mark, 0);
  if (rowsWithoutLabel > 0) ctx.count("input.rowsWithoutLabel", rowsWithoutLabel);
  if (dropped > 0 && options.missing === "skip") ctx.count("input.rowsSkipped", dropped);

  const fill = givenFill(options);
  function cleaned(column: RawColumn): RawColumn {
    const kept = dropped > 0 ? withoutRows(column, marks) : column;
    const blanks = fill === undefined ? 0 : markBlanks(kept);
    if (blanks > 0) ctx.count("input.valuesFilled", blanks);
    return blanks > 0 ? filled(kept, fill!) : kept;
  }
  return { rows: rows - dropped, rowsWithoutLabel, columns: columns.map((column) => column && cleaned(column)) };
}

/** `task` is undefined if the label's values are to decide it. */
export async function readRawRows(
  partition: OpenPartition,
  { isSparse, candidates, label, weight, group, time }: Columns,
  { task, earlier }: { task: Task | undefined; earlier: SavedModel | undefined },
  ctx: Context<unknown>,
  { limits, take }: Batching<RawRows>,
): Promise<void> {
  if (isSparse) {
    const others = { rowsWithoutLabel: 0, reading: { missingValues: [] }, features: [] };
    await partition.eachSparse({
      limits,
      take: (sparse) => take({ ...others, rows: sparse.rows, sparse, label: sparse.labels }),
    });
    return;
  }
  const untyped = candidates.flatMap(({ name, type }) => (type === undefined ? [name] : []));
  const types = await typesOf(partition.input, label === undefined ? untyped : [...untyped, label]);
  const isNumericLabel = ({ kind, hasWords }: ColumnType): boolean =>
    task === "regression" || (task === undefined && kind === "numbers" && !hasWords);
  const wanted: Wanted[] = [
    label === undefined ? undefined : [label, isNumericLabel(types.get(label)!)],
    weight === undefined ? undefined : [weight, true],
    group === undefined ? undefined : [group, false],
    time === undefined ? undefined : [time, true],
    ...candidates.map(({ name, type, isWanted }): Wanted => {
      const kind = types.get(name)?.kind;
      return kind === "nested" && !isWanted ? undefined : [name, type === "numeric" || kind === "numbers"];
    }),
  ];
  function remedyFor(column: string): string | undefined {
    if (column === label && task === undefined) return "If the labels are classes, pass --param task=classification.";
    if (!untyped.includes(column) || column === time) return undefined;
    return strayWordRemedy;
  }

  const { options } = partition.input;
  const own = optionsFor(options, earlier);
  const unused = candidates.map(({ name, isWanted }) => !isWanted && types.get(name)?.seemsUnused === true);
  const isUnused = (at: number): boolean => unused[at - (wanted.length - candidates.length)] === true;
  const shownOrder = Array.from(types.values(), ({ dateOrder }) => dateOrder).find(Boolean);
  const dateOrder =
    options.dateOrder === "auto" ? (shownOrder ?? own.usualDateOrder) : (options.dateOrder as DateOrder);
  const reading = { fill: givenFill(options), missingValues: listOf(own.missingValues!), dateOrder };

  function rawRowsOf(table: RawTable): RawRows {
    const { columns, ...counts } = applyMissing(table.rows, columnsIn(table, wanted), isUnused, options, ctx);
    const [labels, weights, groups, times, ...features] = columns;
    if (weights) checkWeights(weights as Float64Array, weight!);
    if (times && markBlanks(times) > 0) {
      refuse(`Column ${quote(time!)} has a blank, and "time" needs a value in every row. Pass --missing skip.`);
    }
    return {
      ...counts,
      reading,
      features: features.map((column, at) => {
        if (column === undefined || !isText(column)) return { numbers: column };
        return { text: column, numbers: candidates[at]!.type === undefined ? spelledNumbers(column) : undefined };
      }),
      label: labels as RawRows["label"],
      weights: weights as RawRows["weights"],
      groups: groups as RawRows["groups"],
      times: times as RawRows["times"],
    };
  }
  const namesOf = (isNumeric: boolean): string[] =>
    wanted.flatMap((each) => (each?.[1] === isNumeric ? [each[0]] : []));
  const keepsMissing = options.missing !== "error";
  const request = { numbers: namesOf(true), texts: namesOf(false), keepsMissing, options: own, remedyFor };
  await partition.eachRawTable(request, { limits, take: (table) => take(rawRowsOf(table)) });
}

/**
 * The rows with their numeric features as 32-bit floats, which halves their memory. Unless it `mayRound`, a column stays as it
 * is where that would change a value. It reuses the memory of `raw`.
 */
export function compacted(raw: RawRows, mayRound: boolean): RawRows {
  const features = raw.features.map(({ numbers, text }) => ({ numbers: numbers && narrowed(numbers, mayRound), text }));
  return { ...raw, features };
}
