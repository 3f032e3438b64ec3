// Which of a table's columns a training job reads, and in what role. This follows from their names alone.
import * as z from "zod";
import { LockstepError } from "../../../base/errors.js";
import type { SavedModel } from "../../../engine/scoring/model-file.js";
import { namedColumns } from "../../../io/input/data-set.js";
import { resolveColumns } from "../../../io/input/records/column-names.js";
import type { InputDescription } from "../../../sdk/index.js";

export function refuse(message: string): never {
  throw new LockstepError("invalid", message);
}

// A client may give a name such as 2024 as a number.
export const columnName = z.preprocess((name) => (typeof name === "number" ? String(name) : name), z.string());

export const columnList = z.preprocess(
  (names) => (typeof names === "string" || typeof names === "number" ? String(names).split(",") : names),
  z.array(columnName),
);

export const featureParams = {
  columns: columnList.optional(),
  exclude: columnList.optional(),
  categorical: columnList.optional(),
  impute: z.union([z.enum(["mean", "median"]), z.number()], 'must be "mean", "median" or a number').optional(),
};

export const labelledParams = {
  label: columnName.optional(),
  ...featureParams,
  weight: columnName.optional(),
  group: columnName.optional(),
  time: columnName.optional(),
};

export type ColumnParams = z.infer<z.ZodObject<typeof labelledParams>>;

/** A column that may become a feature. */
export interface Candidate {
  readonly name: string;
  /** Undefined if its values are to decide. */
  readonly type?: "numeric" | "categorical";
  /** True if it was asked for by name, and so is a feature whatever it holds. */
  readonly isWanted: boolean;
}

/** The input's own names for the columns that a job reads. LIBSVM has none. */
export interface Columns {
  readonly isSparse: boolean;
  /** In the order of `columns`, or else of the input. */
  readonly candidates: readonly Candidate[];
  readonly excluded: readonly string[];
  readonly label?: string;
  readonly weight?: string;
  readonly group?: string;
  readonly time?: string;
}

/** The input's names for a model's columns. It refuses an input that the model cannot read. */
export function columnsOfModel(
  { inputs }: SavedModel,
  input: InputDescription,
): Record<"numeric" | "categorical", string[]> {
  const isSparse = input.format === "libsvm";
  if (isSparse !== (inputs.sparse !== undefined)) {
    const [trained, given] = isSparse ? ["named columns", "LIBSVM"] : ["LIBSVM", input.format];
    refuse(`The model was trained on ${trained}, but the input is ${given}.`);
  }
  const find = (names: readonly string[]): string[] =>
    resolveColumns(namedColumns(input), names, "The model does not fit the input, which");
  return { numeric: find(inputs.numeric), categorical: find(inputs.categorical.map(({ name }) => name)) };
}

/** Refuses the parameters among `keys` that are given, since LIBSVM has nothing that they could name. */
export function checkNoneNamed<Params extends object>(params: Params, keys: readonly (keyof Params & string)[]): void {
  const given = keys.find((key) => params[key] !== undefined);
  if (given) refuse(`LIBSVM input has no column names, and its label comes first. Leave out the parameter "${given}".`);
}

/** The input's names for the columns that a parameter gives. */
export const namedBy = (
  key: string,
  names: string | readonly string[] | undefined,
  input: InputDescription,
): string[] => resolveColumns(namedColumns(input), [names ?? []].flat(), `Parameter "${key}": the input`);

/** Training that goes on from a model keeps its columns. Parameters may repeat them, and cannot change them. */
function candidatesOfModel(earlier: SavedModel, input: InputDescription, params: ColumnParams): Candidate[] {
  const { numeric, categorical } = columnsOfModel(earlier, input);
  const all = [...numeric, ...categorical];
  const excluded = namedBy("exclude", params.exclude, input);
  const listed = namedBy("columns", params.columns, input).filter((name) => !excluded.includes(name));
  const changed = [
    ...excluded.filter((name) => all.includes(name)),
    ...listed.filter((name) => !all.includes(name)),
    ...all.filter((name) => params.columns && !listed.includes(name)),
    ...namedBy("categorical", params.categorical, input).filter((name) => !categorical.includes(name)),
  ];
  if (changed.length > 0) {
    refuse(`Training goes on with the columns of the given model, and the parameters would change "${changed[0]}".`);
  }
  return all.map((name) => ({ name, type: numeric.includes(name) ? "numeric" : "categorical", isWanted: true }));
}

function candidatesOfTable(input: InputDescription, params: ColumnParams, roles: readonly unknown[]): Candidate[] {
  const excluded = namedBy("exclude", params.exclude, input);
  const categorical = namedBy("categorical", params.categorical, input);
  const listed = params.columns
    ? namedBy("columns", params.columns, input)
    : input.columns.filter((name) => !roles.includes(name));
  const names = listed.filter((name) => !excluded.includes(name));
  const nonFeature = categorical.find((name) => !names.includes(name));
  if (nonFeature !== undefined)
    refuse(`Parameter "categorical" names "${nonFeature}", which is not among the features.`);
  if (names.length === 0) refuse("No column is left to learn from. Check the input's header and the parameters.");
  return names.map((name) => ({
    name,
    type: categorical.includes(name) || input.categorical?.includes(name) ? "categorical" : undefined,
    isWanted: params.columns !== undefined || categorical.includes(name),
  }));
}

/** `earlier` is the model that training goes on from. */
export function chooseColumns(
  input: InputDescription,
  params: ColumnParams,
  needsLabel: boolean,
  earlier: SavedModel | undefined,
): Columns {
  if (input.format === "libsvm") {
    if (earlier) columnsOfModel(earlier, input);
    checkNoneNamed(params, ["label", "columns", "exclude", "categorical", "weight", "group", "time"]);
    return { isSparse: true, candidates: [], excluded: [] };
  }
  const [label] = namedBy("label", params.label ?? earlier?.label, input);
  if (needsLabel && label === undefined) refuse('Parameter "label" is missing. Pass --param label=COLUMN.');
  const [weight] = namedBy("weight", params.weight, input);
  const [group] = namedBy("group", params.group, input);
  const [time] = namedBy("time", params.time, input);
  const candidates = earlier
    ? candidatesOfModel(earlier, input, params)
    : candidatesOfTable(input, params, [label, weight, group]);

  const seen = new Set<string>();
  for (const name of [label, weight, ...candidates.map((each) => each.name)].filter((used) => used !== undefined)) {
    if (seen.has(name)) refuse(`The column "${name}" comes twice among the label, the weight and the features.`);
    seen.add(name);
  }
  const excluded = input.columns.filter((name) => !seen.has(name) && name !== group && name !== time);
  return { isSparse: false, candidates, excluded, label, weight, group, time };
}
