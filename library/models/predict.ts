// The `predict` job, which writes a record for each row of the input with what a saved model predicts for it.
import * as z from "zod";
import { withSupport } from "../../engine/interceptors/support.js";
import type { Job } from "../../engine/job.js";
import { classesOf, type SavedModel } from "../../engine/scoring/model-file.js";
import type { Prediction } from "../../engine/scoring/scorer.js";
import { defaultUnseenLevels, unseenLevelRules } from "../../engine/scoring/spellings.js";
import type { PageList } from "../../engine/spill/page-list.js";
import type { PagedPartition } from "../../engine/spill/paged-partition.js";
import { StoredValue } from "../../engine/spill/stored-value.js";
import { describeInput } from "../../io/input/data-set.js";
import { rowMaker } from "../../io/input/records/file-reader.js";
import { scalarText } from "../../io/types/scalars.js";
import { iterative, type InputDescription } from "../../sdk/index.js";
import { figureTable, type Builtin } from "../builtin.js";
import { checkNoneNamed, columnList, columnName, columnsOfModel, namedBy, refuse } from "./dataset/columns.js";
import { givenModel, submittedModel } from "./given-model.js";
import {
  mergeOddities,
  needed,
  predictorOf,
  readScoredRows,
  reportOddities,
  type Oddities,
  type ScoredRows,
} from "./scored-rows.js";

const params = z.object({
  id: columnName.optional(),
  keep: columnList.optional(),
  unseenLevels: z.enum(unseenLevelRules).optional(),
});

type Params = z.infer<typeof params>;

interface Result {
  model: string;
  rows: number;
  rowsSkipped?: number;
  rowsOutOfRange?: number;
}

function fieldsOf(model: SavedModel): (keyof Prediction)[] {
  if (classesOf(model)) return ["prediction", "probability", "probabilities"];
  return model.kind === "k-means" ? ["prediction", "distance"] : ["prediction"];
}

/** The columns to copy, with the id first, by the names that the records give them. */
function copiedColumns(model: SavedModel, input: InputDescription, given: Params): string[] {
  columnsOfModel(model, input);
  if (model.inputs.sparse) checkNoneNamed(given, ["id", "keep"]);
  const clash = [given.id, ...(given.keep ?? [])].find((name) => fieldsOf(model).includes(name as keyof Prediction));
  if (clash !== undefined) refuse(`The column "${clash}" cannot be copied: predict writes that.`);
  const [id] = namedBy("id", given.id, input);
  const kept = given.keep?.filter((name) => namedBy("keep", name, input)[0] !== id) ?? [];
  return [...new Set(given.id === undefined ? kept : [given.id, ...kept])];
}

interface Part {
  readonly rows: number;
  readonly oddities: Oddities;
}

interface Data extends Part {
  readonly model: SavedModel;
  readonly copied: readonly string[];
  readonly batches: PageList<StoredValue<ScoredRows>>;
}

const job = iterative<Params, Data, undefined, undefined, Part, Result>({
  params,

  async load(partition, ctx) {
    const model = needed("predict", await givenModel(ctx));
    const copied = copiedColumns(model, await partition.describe(), ctx.params);
    const unseenLevels = ctx.params.unseenLevels ?? defaultUnseenLevels(model.kind);
    const request = { numbers: [], texts: [], copies: copied, keepsBlankRows: true, unseenLevels };
    const paged = partition as PagedPartition;
    const batches = paged.pages.newList<StoredValue<ScoredRows>>();
    const keep = (batch: ScoredRows): void => batches.add((allocate) => new StoredValue(batch, allocate));
    return { ...(await readScoredRows(paged, model, request, ctx, keep)), model, copied, batches };
  },

  init: () => ({ model: undefined }),

  async compute({ model, copied, batches, rows, oddities }, _, ctx) {
    const fields = fieldsOf(model);
    const recordOf = rowMaker([...copied, ...fields]);
    const textCount = ctx.params.id === undefined ? 0 : 1;
    await batches.each((batch) => {
      const { features, skipped, others } = batch.view();
      const predict = predictorOf(model, features);
      for (let row = 0; row < features.rows; row++) {
        const prediction = skipped[row] === 1 ? undefined : predict(row);
        const valueAt = (at: number): unknown => {
          if (at >= copied.length) return prediction?.[fields[at - copied.length]!] ?? null;
          const value = others.copies[at]![row];
          return at < textCount ? (scalarText(value) ?? value) : value;
        };
        ctx.write(recordOf(valueAt));
      }
    });
    return { rows, oddities };
  },

  combine: (a, b) => ({ rows: a.rows + b.rows, oddities: mergeOddities(a.oddities, b.oddities) }),

  async update({ rows, oddities }, _, ctx) {
    const { kind, converged } = (await givenModel(ctx))!;
    ctx.metric("rows", rows);
    if (converged === false) ctx.log.warn("The model was saved before its training had converged.");
    return { result: { model: kind, rows, ...reportOddities("predict", oddities, ctx) } };
  },
});

export const builtin: Builtin = {
  job: withSupport(job, { earlyEnd: "never" }) as Job,
  async check(given: Params, submission) {
    const model = await submittedModel(submission);
    copiedColumns(needed("predict", model), await describeInput(submission.input), given);
  },
  summarize: ({ model, rows, rowsSkipped, rowsOutOfRange }: Result) =>
    figureTable({ model, rows, "rows skipped": rowsSkipped, "rows out of range": rowsOutOfRange }),
};
