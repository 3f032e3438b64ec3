import * as z from "zod";
import { iterative, type TextColumn } from "../../index.js";
import type { Entries } from "../../models/inputs.js";
import { readModel, type SavedModel } from "../../models/model-file.js";
import { unseenLevelError, unseenLevelRules } from "../../models/row-reader.js";
import { score } from "../../models/scorer.js";
import { columnName } from "../training/columns.js";
import { placeKeys, readFeatures, type Features } from "../training/features.js";
import { columnsFor } from "./columns.js";

const params = z.object({ id: columnName.optional(), unseenLevels: z.enum(unseenLevelRules).default("error") });

export type Params = z.infer<typeof params>;

export interface Result {
  model: string;
  rows: number;
}

interface Data {
  readonly features: Features;
  readonly ids: TextColumn | undefined;
}

interface Tally {
  readonly rows: number;
  /** Levels and LIBSVM entries that the model has no feature for. */
  readonly unseen: number;
}

function checkLevels({ keys }: Features, { inputs }: SavedModel): void {
  inputs.categorical.forEach(({ name, levels }, column) => {
    const known = new Set<unknown>(levels);
    const stranger = keys[column]!.find((level) => !known.has(level));
    if (stranger !== undefined) throw unseenLevelError(name, String(stranger));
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

export default iterative<Params, Data, SavedModel, undefined, Tally, Result>({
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
    const places = placeKeys(features.keys, model.inputs);
    for (let row = 0; row < features.rows; row++) {
      const prediction = score(model, entriesOf(features, places, row));
      ctx.write(ids ? { [ctx.params.id!]: ids.values[ids.codes[row]!], ...prediction } : prediction);
    }
    const unseen = features.sparse?.indices.reduce((count, index) => count + Number(places[index]! < 0), 0) ?? 0;
    return { rows: features.rows, unseen };
  },

  combine: (a, b) => ({ rows: a.rows + b.rows, unseen: a.unseen + b.unseen }),

  update({ rows, unseen }, { model }, ctx) {
    ctx.metric("rows", rows);
    if (unseen > 0) {
      ctx.count("predict.valuesIgnored", unseen);
      ctx.log.warn(`Values of levels or features that the model did not meet in training were ignored: ${unseen}.`);
    }
    return { result: { model: model.kind, rows } };
  },
});
