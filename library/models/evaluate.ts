// The `evaluate` job, which scores a saved model against the labels of its input. For a quantity, a first superstep
// finds the least label, from which the second measures the variance. Loading keeps only each row's prediction.
import * as z from "zod";
import { counted } from "../../base/wording.js";
import { withSupport } from "../../engine/interceptors/support.js";
import type { Job } from "../../engine/job.js";
import type { Label } from "../../engine/scoring/inputs.js";
import { classesOf, type SavedModel } from "../../engine/scoring/model-file.js";
import { unseenLevelRules } from "../../engine/scoring/spellings.js";
import type { PageList } from "../../engine/spill/page-list.js";
import type { PagedPartition } from "../../engine/spill/paged-partition.js";
import { StoredValue } from "../../engine/spill/stored-value.js";
import { describeInput } from "../../io/input/data-set.js";
import { iterative, type InputDescription } from "../../sdk/index.js";
import type { Builtin } from "../builtin.js";
import { markBlanks } from "./dataset/blanks.js";
import { checkNoneNamed, columnName, columnsOfModel, namedBy, refuse } from "./dataset/columns.js";
import { classCodes } from "./dataset/labels.js";
import { checkWeights } from "./dataset/raw-rows.js";
import { givenModel, submittedModel } from "./given-model.js";
import { diagnosticsOf, type Diagnostics } from "./metric/diagnostics.js";
import { scoreTables } from "./metric/score-tables.js";
import {
  classTotals,
  foldDiagnosticsOf,
  mergeTotals,
  quantityTotals,
  scoresOf,
  weightIn,
  type LabelledRows,
  type Scores,
  type Totals,
} from "./metric/scores.js";
import {
  mergeOddities,
  needed,
  predictorOf,
  readScoredRows,
  reportOddities,
  type Oddities,
  type ScoredRows,
} from "./scored-rows.js";
import { rowsWith } from "./validation/splits.js";

const params = z.object({
  label: columnName.optional(),
  weight: columnName.optional(),
  unseenLevels: z.enum(unseenLevelRules).default("ignore"),
});

type Params = z.infer<typeof params>;

type Result = Scores & Diagnostics & { classes?: Label[]; rowsWithoutLabel?: number };

/** The input's names for the label and the weight. Both lists are empty for LIBSVM. */
function judgedColumns(
  model: SavedModel,
  input: InputDescription,
  given: Params,
): Record<"label" | "weight", string[]> {
  if (model.kind === "k-means") refuse("evaluate needs a model that has learned a label, and k-means has none.");
  columnsOfModel(model, input);
  if (model.inputs.sparse) checkNoneNamed(given, ["label", "weight"]);
  else if ((given.label ?? model.label) === undefined)
    refuse("The model does not name its label. Pass --param label=COLUMN.");
  return { label: namedBy("label", given.label ?? model.label, input), weight: namedBy("weight", given.weight, input) };
}

/** The rows of a batch that have a label. `predictions` is by row, as the targets are. */
type Predicted = LabelledRows & { readonly predictions: Float64Array };

interface Data extends Omit<Part, "totals"> {
  /** Classes are scored as they are read. Quantities wait for their origin. */
  readonly batches: PageList<StoredValue<Totals | Predicted>>;
}

function labelledRows(
  { others, skipped }: ScoredRows,
  classes: Label[] | undefined,
  weightColumn: string | undefined,
): { labelled: LabelledRows; rowsWithoutLabel: number } {
  const labels = others.texts[0] ?? others.numbers[0]!;
  const unjudged = skipped.slice();
  const rowsWithoutLabel = markBlanks(labels, unjudged);
  const weights = weightColumn === undefined ? undefined : others.numbers.at(-1)!;
  const judgedWeights = weights?.filter((_, row) => unjudged[row] === 0);
  if (judgedWeights) checkWeights(judgedWeights, weightColumn!);
  const targets = classes ? classCodes(labels, classes) : others.numbers[0]!;
  return { labelled: { rows: rowsWith(unjudged, 0), targets, weights }, rowsWithoutLabel };
}

interface Part {
  readonly least: number;
  readonly totals?: Totals;
  readonly oddities: Oddities;
  readonly rowsWithoutLabel: number;
}

const job = iterative<Params, Data, { origin?: number }, undefined, Part, Result>({
  params,

  async load(partition, ctx) {
    const model = needed("evaluate", await givenModel(ctx));
    const { label, weight } = judgedColumns(model, await partition.describe(), ctx.params);
    const classes = classesOf(model);
    const wanted = classes ? { numbers: weight, texts: label } : { numbers: [...label, ...weight], texts: [] };
    const request = { ...wanted, unseenLevels: ctx.params.unseenLevels };
    const paged = partition as PagedPartition;
    const batches = paged.pages.newList<StoredValue<Totals | Predicted>>();
    const keep = (batch: Totals | Predicted): void => batches.add((allocate) => new StoredValue(batch, allocate));
    let least = Infinity;
    let rowsWithoutLabel = 0;
    const { oddities } = await readScoredRows(paged, model, request, ctx, (scored) => {
      const { labelled, rowsWithoutLabel: unlabelled } = labelledRows(scored, classes, weight[0]);
      rowsWithoutLabel += unlabelled;
      least = labelled.rows.reduce((lowest, row) => Math.min(lowest, labelled.targets[row]!), least);
      const predict = predictorOf(model, scored.features);
      if (classes) return keep(classTotals(labelled, classes, predict));
      const predictions = new Float64Array(scored.features.rows);
      for (const row of labelled.rows) predictions[row] = predict(row).prediction as number;
      keep({ ...labelled, predictions });
    });
    return { batches, least, oddities, rowsWithoutLabel };
  },

  init: async (ctx) => ({ model: { origin: classesOf(needed("evaluate", await givenModel(ctx))) && 0 } }),

  async compute({ batches, ...part }, { origin }) {
    if (origin === undefined) return part;
    let totals: Totals | undefined;
    await batches.each((stored) => {
      const batch = stored.copy();
      const own =
        "sums" in batch ? batch : quantityTotals(batch, origin, (row) => ({ prediction: batch.predictions[row]! }));
      totals = mergeTotals(totals, own);
    });
    return { ...part, totals };
  },

  combine: (a, b) => ({
    least: Math.min(a.least, b.least),
    totals: a.totals && mergeTotals(a.totals, b.totals!),
    oddities: mergeOddities(a.oddities, b.oddities),
    rowsWithoutLabel: a.rowsWithoutLabel + b.rowsWithoutLabel,
  }),

  async update({ least, totals, oddities, rowsWithoutLabel }, _, ctx) {
    if (least === Infinity) refuse("The input has no row with a label to score.");
    if (totals === undefined) return { model: { origin: least } };
    if (weightIn(totals) === 0) refuse(`Every weight in column "${ctx.params.weight}" is 0.`);
    if (rowsWithoutLabel > 0) ctx.count("input.rowsWithoutLabel", rowsWithoutLabel);
    const counts = { ...reportOddities("evaluate", oddities, ctx), ...(rowsWithoutLabel > 0 && { rowsWithoutLabel }) };
    const classes = classesOf((await givenModel(ctx))!);
    return { result: { ...scoresOf(totals), classes, ...counts, ...diagnosticsOf([foldDiagnosticsOf(totals)]) } };
  },
});

export const builtin: Builtin = {
  job: withSupport(job, { earlyEnd: "never" }) as Job,
  async check(given: Params, submission) {
    const model = await submittedModel(submission);
    judgedColumns(needed("evaluate", model), await describeInput(submission.input), given);
  },
  summarize(result: Result) {
    const { rows, classes, rowsWithoutLabel } = result;
    const note = rowsWithoutLabel ? [`Left out for lack of a label: ${counted(rowsWithoutLabel, "row")}.`] : [];
    return [...scoreTables(counted(rows, "row"), result, undefined, classes), ...note].join("\n\n");
  },
};
