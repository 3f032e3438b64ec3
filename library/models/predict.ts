// The `predict` job, which scores each row of the input with a saved model and writes the predictions.
import * as z from "zod";
import { LockstepError } from "../../base/errors.js";
import type { Job } from "../../engine/job.js";
import { unseenLevelError, unseenLevelRules, type Entries, type Inputs } from "../../engine/scoring/inputs.js";
import { score, type Prediction } from "../../engine/scoring/scorer.js";
import { readModel, type SavedModel } from "../../engine/scoring/model-file.js";
import { describeInput, namedColumns } from "../../io/input/data-set.js";
import { resolveColumns } from "../../io/input/records/column-names.js";
import { iterative, sum, type InputDescription, type TextColumn } from "../../sdk/index.js";
import { figureTable, type Builtin } from "../builtin.js";
import { columnName, featureIndicesOf, readFeatures, type Columns, type Features } from "./dataset/dataset.js";

const ownFields: readonly string[] = [
  "prediction",
  "probability",
  "probabilities",
  "distance",
] satisfies (keyof Prediction)[];

/** The columns that a model needs of an input. It refuses an input that lacks them or the `id`. */
function columnsFor(inputs: Inputs, input: InputDescription, id: string | undefined): Columns {
  const isSparse = input.format === "libsvm";
  if (isSparse !== (inputs.sparse !== undefined)) {
    const [trained, given] = isSparse ? ["named columns", "LIBSVM"] : ["LIBSVM", input.format];
    throw new LockstepError("invalid", `The model was trained on ${trained}, but the input is ${given}.`);
  }
  if (id !== undefined) {
    if (isSparse) throw new LockstepError("invalid", 'LIBSVM input has no column names. Leave out the parameter "id".');
    if (ownFields.includes(id))
      throw new LockstepError("invalid", `The id column cannot be "${id}": predict writes that.`);
    resolveColumns(namedColumns(input), [id], 'Parameter "id": the input');
  }
  const find = (names: readonly string[]): string[] =>
    resolveColumns(namedColumns(input), names, "The model does not fit the input, which");
  return { isSparse, numeric: find(inputs.numeric), categorical: find(inputs.categorical.map(({ name }) => name)) };
}

const params = z.object({ id: columnName.optional(), unseenLevels: z.enum(unseenLevelRules).default("error") });

type Params = z.infer<typeof params>;

interface Result {
  model: string;
  rows: number;
}

interface Data {
  readonly features: Features;
  readonly ids: TextColumn | undefined;
}

interface Counts {
  readonly rows: number;
  /** Levels and LIBSVM entries that the model has no feature for. */
  readonly unseen: number;
}

function checkLevels({ keys }: Features, { inputs }: SavedModel): void {
  inputs.categorical.forEach(({ name, levels }, column) => {
    const known = new Set<unknown>(levels);
    const unseenLevel = keys[column]!.find((level) => !known.has(level));
    if (unseenLevel !== undefined) throw unseenLevelError(name, String(unseenLevel));
  });
}

function entriesOf({ numbers, sparse }: Features, places: Int32Array, row: number): Entries {
  const indices = numbers.map((_, index) => index);
  const values = numbers.map((column) => column[row]!);
  for (let entry = sparse?.offsets[row] ?? 0; sparse && entry < sparse.offsets[row + 1]!; entry++) {
    const place = places[sparse.indices[entry]!]!;
    if (place < 0) continue;
    indices.push(place);
    values.push(sparse.values[entry]!);
  }
  return { indices, values };
}

const job = iterative<Params, Data, SavedModel, undefined, Counts, Result>({
  params,

  async load(partition, ctx) {
    const { id, unseenLevels } = ctx.params;
    const model = await readModel(ctx.file("model"));
    const columns = columnsFor(model.inputs, await partition.describe(), id);
    const { features, texts } = await readFeatures(partition, columns, {
      numbers: [],
      texts: id === undefined ? [] : [id],
    });
    if (unseenLevels === "error") checkLevels(features, model);
    return { features, ids: texts[0] };
  },

  init: async (ctx) => ({ model: await readModel(ctx.file("model")) }),

  compute({ features, ids }, model, ctx) {
    const places = featureIndicesOf(features.keys, model.inputs);
    for (let row = 0; row < features.rows; row++) {
      const prediction = score(model, entriesOf(features, places, row));
      ctx.write(ids ? { [ctx.params.id!]: ids.values[ids.codes[row]!], ...prediction } : prediction);
    }
    const unseen = features.sparse?.indices.reduce((count, index) => count + Number(places[index]! < 0), 0) ?? 0;
    return { rows: features.rows, unseen };
  },

  combine: sum,

  update({ rows, unseen }, { model }, ctx) {
    ctx.metric("rows", rows);
    if (unseen > 0) {
      ctx.count("predict.valuesIgnored", unseen);
      ctx.log.warn(`Values of levels or features that the model did not meet in training were ignored: ${unseen}.`);
    }
    return { result: { model: model.kind, rows } };
  },
});

export const builtin: Builtin = {
  job: job as Job,
  async check({ id }: Params, { input, files }) {
    const path = files.get("model");
    if (path === undefined) throw new LockstepError("invalid", "predict needs a model. Pass --file model=PATH.");
    columnsFor((await readModel(path)).inputs, await describeInput(input), id);
  },
  summarize: ({ model, rows }: Result) => figureTable({ model, rows }),
};
