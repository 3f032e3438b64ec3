// The partitions' side of a training job.
import { fastScorerOf } from "../../../engine/scoring/read-model.js";
import type { Prediction } from "../../../engine/scoring/scorer.js";
import { discard } from "../../../engine/values/buffers.js";
import { decodeCopy } from "../../../engine/values/decode.js";
import type { OpenPartition } from "../../../io/input/open-partition.js";
import type { PartitionContext } from "../../../sdk/index.js";
import { chooseColumns } from "../dataset/columns.js";
import { datasetOf, entriesReader, type Dataset } from "../dataset/features.js";
import type { Target } from "../dataset/labels.js";
import { asFloats, readRawRows, type RawRows } from "../dataset/raw-rows.js";
import { chancesOf, sampleOf, type RowNumbers } from "../dataset/sampling.js";
import { surveyOf, type Survey } from "../dataset/survey.js";
import { givenModel } from "../given-model.js";
import { classTotals, quantityTotals, type Totals } from "../metric/scores.js";
import { keysOf, Role, rolesOf, rowsWith } from "../validation/splits.js";
import { checkEarlier, taskOf } from "./earlier-model.js";
import type { AnyLearner, FitRows } from "./learner.js";
import type { Answer, Answers, FitOrder, Numbering, Order, Params, Samples, Setup } from "./stages.js";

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

/** Partitions on one thread get one copy of an order, and so can share what is decoded from it. */
const setups = new WeakMap<Uint8Array, Setup>();

/**
 * A partition's rows. What it derives from the master's orders is kept, since an order is the same whenever it is given
 * again, and derived anew after a move.
 */
export class TrainingPartition {
  private prepared: { readonly setup: Setup; readonly dataset: Dataset; readonly data: unknown } | undefined;
  private current: { readonly fit: number; readonly rows: FitRows } | undefined;

  private constructor(
    private readonly learner: AnyLearner,
    private readonly index: number,
    private readonly raw: RawRows,
    private readonly survey: Survey,
  ) {}

  static async load(
    learner: AnyLearner,
    partition: OpenPartition,
    ctx: PartitionContext<Params>,
  ): Promise<TrainingPartition> {
    const earlier = await givenModel(ctx);
    if (earlier) checkEarlier(earlier, learner, ctx.params);
    const isSupervised = learner.supervision !== undefined;
    const columns = chooseColumns(await partition.describe(), ctx.params, isSupervised, earlier);
    const raw = await readRawRows(partition, columns, { task: taskOf(learner, ctx.params, earlier), earlier }, ctx);
    const survey = surveyOf(raw, columns, { label: isSupervised, spread: !learner.growsTrees });
    return new TrainingPartition(learner, partition.index, learner.growsTrees ? asFloats(raw) : raw, survey);
  }

  answer(order: Order, ctx: PartitionContext<Params>): Answer {
    switch (order.stage) {
      case "survey":
        // Merging changes a part.
        return { survey: structuredClone(this.survey) };
      case "sample":
        return { sample: this.sample(order) };
      case "fit": {
        const rows = this.rowsFor(order);
        return { fit: this.learner.compute(this.prepared!.data, order.step, rows, ctx) };
      }
      case "score":
        return { score: this.score(order) };
    }
  }

  private numbersOf({ salt, firstRows }: Numbering): RowNumbers {
    return { salt, firstRow: firstRows[this.index]! };
  }

  private sample({ numbering, keys, columns }: Extract<Order, { stage: "sample" }>): Samples {
    const { raw } = this;
    const numbers = this.numbersOf(numbering);
    const chances = chancesOf(raw.rows, numbers);
    const none = new Float64Array(0);
    return {
      keys: keys > 0 ? sampleOf(keysOf(raw, numbers), chances, keys) : none,
      columns: columns.map((share, at) => (share > 0 ? sampleOf(raw.features[at]!.numbers!, chances, share) : none)),
    };
  }

  private prepare(encoded: Uint8Array): NonNullable<typeof this.prepared> {
    if (!setups.has(encoded)) setups.set(encoded, decodeCopy(encoded) as Setup);
    const setup = setups.get(encoded)!;
    const dataset = datasetOf(this.raw, setup.problem);
    const data = this.learner.prepare(dataset, setup.problem);
    if (this.learner.copiesNumbers && setup.hasOnlyFits) {
      discard(
        dataset.numbers,
        dataset.sparse,
        this.raw.sparse?.values,
        this.raw.features.map(({ numbers }) => numbers),
      );
    }
    return { setup, dataset, data };
  }

  private rowsFor({ setup, fit, split }: FitOrder): FitRows {
    this.prepared ??= this.prepare(setup!);
    if (this.current?.fit === fit) return this.current.rows;
    const { raw } = this;
    const numbers = this.numbersOf(this.prepared.setup);
    const roles = split ? rolesOf(keysOf(raw, numbers), split) : new Uint8Array(raw.rows).fill(Role.training);
    const trainedWeight = (_: number, row: number): number =>
      roles[row] === Role.training ? (raw.weights?.[row] ?? 1) : 0;
    const weights = split ? new Float64Array(raw.rows).map(trainedWeight) : raw.weights;
    this.current = { fit, rows: { ...numbers, roles, weights, cache: new Map() } };
    return this.current.rows;
  }

  private score(order: Extract<Order, { stage: "score" }>): Answers["score"] {
    const { roles } = this.rowsFor(order);
    const { dataset, setup } = this.prepared!;
    const target = setup.problem.target!;
    const rows = rowsWith(roles, Role.heldOut);
    const labelled = { rows, targets: dataset.targets, weights: dataset.weights };
    const totalsOf = (predict: (row: number) => Prediction): Totals =>
      target.classes ? classTotals(labelled, target.classes, predict) : quantityTotals(labelled, target.mean, predict);
    const score = fastScorerOf(order.model);
    const entriesOf = entriesReader(dataset, order.model.inputs);
    const constant = baselineOf(target);
    return { model: totalsOf((row) => score(entriesOf(row))), baseline: totalsOf(() => constant) };
  }
}
