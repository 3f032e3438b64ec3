// The partitions' side of a training job. A partition keeps its rows as they were read, in batches that may lie on disk,
// and every stage goes through them a batch at a time.
import type { Prediction } from "../../../engine/scoring/scorer.js";
import type { PageList, PartitionPages } from "../../../engine/spill/page-list.js";
import type { PagedPartition } from "../../../engine/spill/paged-partition.js";
import { StoredValue } from "../../../engine/spill/stored-value.js";
import { decodeCopy } from "../../../engine/values/decode.js";
import type { PartitionContext } from "../../../sdk/index.js";
import { chooseColumns } from "../dataset/columns.js";
import { datasetOf } from "../dataset/features.js";
import type { Target } from "../dataset/labels.js";
import { compacted, readRawRows, type RawRows } from "../dataset/raw-rows.js";
import { chancesOf, sampleOf, type RowNumbers } from "../dataset/sampling.js";
import { mergeSurveys, surveyOf, type Survey } from "../dataset/survey.js";
import { givenModel } from "../given-model.js";
import { classTotals, mergeTotals, quantityTotals, type Totals } from "../metric/scores.js";
import { predictorOf } from "../scored-rows.js";
import { keysOf, Role, rolesOf, rowsWith, type Split } from "../validation/splits.js";
import { checkEarlier, taskOf } from "./earlier-model.js";
import type { AnyLearner, FitRows, PartitionFit } from "./learner.js";
import {
  mergeSamples,
  type Answer,
  type Answers,
  type FitOrder,
  type Numbering,
  type Order,
  type Params,
  type Samples,
  type Setup,
} from "./stages.js";

/** The constant prediction that fits the labels best. */
function baselineOf(target: Target): Prediction {
  if (!target.classes) return { prediction: target.mean };
  const { classes, weights } = target;
  const total = weights.reduce((sum, weight) => sum + weight);
  return {
    prediction: classes[weights.indexOf(Math.max(...weights))]!,
    probabilities: weights.map((weight) => weight / total),
  };
}

function fitRowsOf(raw: RawRows, numbers: RowNumbers, split: Split | undefined): FitRows {
  if (!split) return { ...numbers, roles: new Uint8Array(raw.rows).fill(Role.training), weights: raw.weights };
  const roles = rolesOf(keysOf(raw, numbers), split);
  const weights = new Float64Array(raw.rows);
  for (let row = 0; row < raw.rows; row++) if (roles[row] === Role.training) weights[row] = raw.weights?.[row] ?? 1;
  return { ...numbers, roles, weights };
}

/** Partitions on one thread get one copy of an order, and so can share what is decoded from it. */
const setups = new WeakMap<Uint8Array, Setup>();

/**
 * A partition's rows. What it derives from the master's orders is kept, since an order is the same whenever it is given
 * again, and derived anew after a move.
 */
export class TrainingPartition {
  private prepared: { readonly setup: Setup; readonly data: unknown } | undefined;
  private current: { readonly number: number; readonly fit: PartitionFit } | undefined;

  private constructor(
    private readonly learner: AnyLearner,
    private readonly index: number,
    private readonly pages: PartitionPages,
    private readonly batches: PageList<StoredValue<RawRows>>,
    /** It has one item, which is large if a column has many levels. */
    private readonly surveys: PageList<StoredValue<Survey>>,
  ) {}

  static async load(
    learner: AnyLearner,
    partition: PagedPartition,
    ctx: PartitionContext<Params>,
  ): Promise<TrainingPartition> {
    const earlier = await givenModel(ctx);
    if (earlier) checkEarlier(earlier, learner, ctx.params);
    const { growsTrees } = learner;
    const isSupervised = learner.supervision !== undefined;
    const columns = chooseColumns(await partition.describe(), ctx.params, isSupervised, earlier);
    const { pages } = partition;
    const batches = pages.newList<StoredValue<RawRows>>("cold");
    let survey: Survey | undefined;
    function take(raw: RawRows): void {
      const own = surveyOf(raw, columns, { label: isSupervised, spread: !growsTrees });
      survey = survey ? { ...mergeSurveys(survey, own), rowCounts: [survey.rowCounts[0]! + raw.rows] } : own;
      const kept = compacted(raw, growsTrees === true);
      batches.add((allocate) => new StoredValue(kept, allocate));
    }
    // Trees keep floats, and so fill a page with twice the rows.
    const limits = { ...pages.batchLimits, maxBytes: (growsTrees ? 2 : 1) * pages.batchLimits.maxBytes };
    const task = taskOf(learner, ctx.params, earlier);
    await readRawRows(partition, columns, { task, earlier }, ctx, { limits, take });
    const surveys = pages.newList<StoredValue<Survey>>("cold");
    surveys.add((allocate) => new StoredValue(survey!, allocate));
    return new TrainingPartition(learner, partition.index, pages, batches, surveys);
  }

  async answer(order: Order, ctx: PartitionContext<Params>): Promise<Answer> {
    switch (order.stage) {
      case "survey":
        // Merging changes a part.
        return { survey: await this.surveys.visit(0, (survey) => survey.copy()) };
      case "sample":
        return { sample: await this.sample(order) };
      case "fit": {
        const fit = this.fitFor(order);
        return { fit: await this.learner.compute(this.prepared!.data, order.step, fit, ctx) };
      }
      case "score":
        return { score: await this.score(order) };
    }
  }

  private eachBatch(
    { salt, firstRows }: Numbering,
    use: (raw: RawRows, numbers: RowNumbers, index: number) => void | Promise<void>,
  ): Promise<void> {
    let nextRow = firstRows[this.index]!;
    return this.batches.each((stored, index) => {
      const raw = stored.view();
      nextRow += raw.rows;
      return use(raw, { salt, firstRow: nextRow - raw.rows }, index);
    });
  }

  private async sample({ numbering, keys, columns }: Extract<Order, { stage: "sample" }>): Promise<Samples> {
    const samples: Samples[] = [];
    const none = new Float64Array(0);
    await this.eachBatch(numbering, (raw, numbers) => {
      const chances = chancesOf(raw.rows, numbers);
      samples.push({
        keys: keys > 0 ? sampleOf(keysOf(raw, numbers), chances, keys) : none,
        columns: columns.map((share, at) => (share > 0 ? sampleOf(raw.features[at]!.numbers!, chances, share) : none)),
      });
    });
    return mergeSamples(samples);
  }

  private prepare(encoded: Uint8Array): NonNullable<typeof this.prepared> {
    if (!setups.has(encoded)) setups.set(encoded, decodeCopy(encoded) as Setup);
    const setup = setups.get(encoded)!;
    return { setup, data: this.learner.prepare(this.pages, setup.problem) };
  }

  private fitFor({ setup: encoded, fit: number, split }: FitOrder): PartitionFit {
    this.prepared ??= this.prepare(encoded!);
    if (this.current?.number === number) return this.current.fit;
    const { setup } = this.prepared;
    const each: PartitionFit["each"] = (use) =>
      this.eachBatch(setup, (raw, numbers, index) =>
        use(datasetOf(raw, setup.problem), fitRowsOf(raw, numbers, split), index),
      );
    const drain: PartitionFit["drain"] = (use) =>
      each(async (dataset, rows, index) => {
        await use(dataset, rows, index);
        if (setup.hasOnlyFits) this.batches.freeAt(index);
      });
    this.current = { number, fit: { salt: setup.salt, each, drain } };
    return this.current.fit;
  }

  private async score(order: Extract<Order, { stage: "score" }>): Promise<Answers["score"]> {
    const fit = this.fitFor(order);
    const target = this.prepared!.setup.problem.target!;
    const constant = baselineOf(target);
    let totals: Answers["score"] | undefined;
    await fit.each((dataset, { roles }) => {
      const labelled = { rows: rowsWith(roles, Role.heldOut), targets: dataset.targets, weights: dataset.weights };
      const totalsOf = (predict: (row: number) => Prediction): Totals =>
        target.classes
          ? classTotals(labelled, target.classes, predict)
          : quantityTotals(labelled, target.mean, predict);
      const [model, baseline] = [totalsOf(predictorOf(order.model, dataset)), totalsOf(() => constant)];
      totals = { model: mergeTotals(totals?.model, model), baseline: mergeTotals(totals?.baseline, baseline) };
    });
    return totals!;
  }
}
