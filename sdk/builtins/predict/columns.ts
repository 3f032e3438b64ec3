import { LockstepError } from "../../errors.js";
import { resolveColumns, type InputDescription } from "../../input/describe.js";
import type { Inputs } from "../../models/inputs.js";
import type { Prediction } from "../../models/scorer.js";
import type { Columns } from "../training/columns.js";

const ownFields: readonly string[] = [
  "prediction",
  "probability",
  "probabilities",
  "distance",
] satisfies (keyof Prediction)[];

/** The columns that a model needs of an input. It refuses an input that lacks them or the `id`. */
export function columnsFor(inputs: Inputs, input: InputDescription, id: string | undefined): Columns {
  const isSparse = input.format === "libsvm";
  if (isSparse !== (inputs.sparse !== undefined)) {
    const [trained, given] = isSparse ? ["named columns", "LIBSVM"] : ["LIBSVM", input.format];
    throw new LockstepError("invalid", `The model was trained on ${trained}, but the input is ${given}.`);
  }
  if (id !== undefined) {
    if (isSparse) throw new LockstepError("invalid", 'LIBSVM input has no column names. Leave out the parameter "id".');
    if (ownFields.includes(id))
      throw new LockstepError("invalid", `The id column cannot be "${id}": predict writes that.`);
    resolveColumns(input.columns, [id], 'Parameter "id": the input');
  }
  const find = (names: readonly string[]): string[] =>
    resolveColumns(input.columns, names, "The model does not fit the input, which");
  return { isSparse, numeric: find(inputs.numeric), categorical: find(inputs.categorical.map(({ name }) => name)) };
}
