// The parameters that choose a model's columns, and how they are resolved against the header of the input.
import * as z from "zod";
import { LockstepError } from "../../../base/errors.js";
import type { InputDescription } from "../../../io/input/formats/open-file.js";
import { resolveColumns } from "../../../io/input/records/column-names.js";

// A client may give a name such as 2024 as a number.
export const columnName = z.preprocess((name) => (typeof name === "number" ? String(name) : name), z.string());

const columnList = z.preprocess(
  (names) => (typeof names === "string" || typeof names === "number" ? String(names).split(",") : names),
  z.array(columnName),
);

export const featureParams = {
  columns: columnList.optional(),
  exclude: columnList.optional(),
  categorical: columnList.optional(),
};

export const labelledParams = { label: columnName.optional(), ...featureParams, weight: columnName.optional() };

export type ColumnParams = z.infer<z.ZodObject<typeof labelledParams>>;

/** The input's own names for the columns that a job reads. LIBSVM has none. */
export interface Columns {
  readonly isSparse: boolean;
  readonly numeric: readonly string[];
  readonly categorical: readonly string[];
  readonly label?: string;
  readonly weight?: string;
}

function refuse(message: string): never {
  throw new LockstepError("invalid", message);
}

export function chooseColumns(input: InputDescription, params: ColumnParams, needsLabel: boolean): Columns {
  if (input.format === "libsvm") {
    const given = Object.keys(labelledParams).find((key) => params[key as keyof ColumnParams] !== undefined);
    if (given)
      refuse(`LIBSVM input has no column names, and its label comes first. Leave out the parameter "${given}".`);
    return { isSparse: true, numeric: [], categorical: [] };
  }
  if (needsLabel && params.label === undefined) refuse('Parameter "label" is missing. Pass --param label=COLUMN.');

  const find = (key: keyof ColumnParams): string[] =>
    resolveColumns(input.columns, [params[key] ?? []].flat(), `Parameter "${key}": the input`);
  const [label] = find("label");
  const [weight] = find("weight");
  const excluded = find("exclude");
  const categorical = find("categorical");
  const candidates = params.columns
    ? find("columns")
    : input.columns.filter((name) => name !== label && name !== weight);
  const features = candidates.filter((name) => !excluded.includes(name));

  const seen = new Set<string>();
  for (const name of [label, weight, ...features].filter((used) => used !== undefined)) {
    if (seen.has(name)) refuse(`The column "${name}" comes twice among the label, the weight and the features.`);
    seen.add(name);
  }
  const nonFeature = categorical.find((name) => !features.includes(name));
  if (nonFeature !== undefined)
    refuse(`Parameter "categorical" names "${nonFeature}", which is not among the features.`);
  if (features.length === 0) refuse("No column is left to learn from. Check the input's header and the parameters.");
  return {
    isSparse: false,
    numeric: features.filter((name) => !categorical.includes(name)),
    categorical: features.filter((name) => categorical.includes(name)),
    label,
    weight,
  };
}
