// A partition's side of boosting: its rows as binned batches, which a step goes through once.
import { isDeepStrictEqual } from "node:util";
import type { PageList, PartitionPages } from "../../../engine/spill/page-list.js";
import { sliceOf, type Dataset } from "../dataset/features.js";
import type { Problem } from "../dataset/problem.js";
import type { FitRows, PartitionFit } from "../training/learner.js";
import { rowBinner } from "./binning.js";
import { mergeSamples, sampleShares, sampleValues, type BinRules, type ValueSample } from "./bins.js";
import { lossOf } from "./loss.js";
import { fitStarter, mergeGrown, TreeBatch, type GrowPart, type GrowStep } from "./tree-batch.js";

/** A row's margin, derivatives and place in the order, for each output. */
const outputBytes = 20;

export class TreePartition {
  private readonly batches: PageList<TreeBatch>;
  /** With many classes, a batch as it was read is cut into several. */
  private readonly maxRows: number;
  /** Those of the bins that `batches` are in. */
  private rules: BinRules | undefined;
  private fit: PartitionFit | undefined;

  constructor(
    pages: PartitionPages,
    private readonly problem: Problem,
  ) {
    this.batches = pages.newList();
    this.maxRows = Math.ceil(pages.batchLimits.maxBytes / outputBytes / lossOf(problem).base.length);
  }

  async sample(fit: PartitionFit): Promise<ValueSample> {
    const shares = sampleShares(this.problem);
    const samples: ValueSample[] = [];
    await fit.each((dataset, rows) => void samples.push(sampleValues(dataset, shares, rows)));
    return mergeSamples(samples);
  }

  /** `isLast` says that no further partition of this thread takes the step. */
  async grow(step: GrowStep, fit: PartitionFit, isLast: boolean): Promise<GrowPart> {
    const { batches } = this;
    if (this.fit !== fit) await this.startFit(step, fit);
    let total: GrowPart | undefined;
    await batches.each((batch, index) => {
      const part = batch.grow(step, isLast && index === batches.length - 1);
      total = total ? mergeGrown(total, part) : part;
    });
    return total!;
  }

  private async startFit(step: GrowStep, fit: PartitionFit): Promise<void> {
    const { batches, problem, maxRows } = this;
    const bins = step.bins!;
    const loss = lossOf(problem);
    const bin = isDeepStrictEqual(this.rules, bins.rules) ? undefined : rowBinner(problem.inputs, bins, loss);
    if (bin) batches.free();
    const startOf = fitStarter(problem, loss);
    let index = 0;
    async function start(dataset: Dataset, rows: Pick<FitRows, "salt" | "firstRow" | "roles">): Promise<void> {
      const own = startOf(dataset, rows);
      if (bin) batches.add((allocate) => new TreeBatch(bin(dataset, allocate), bins, own));
      else await batches.visit(index, (batch) => batch.startFit(own));
      index++;
    }
    await fit.each(async (dataset, { salt, firstRow, roles }) => {
      // An empty batch is kept too, since the thread's last one sends the histograms of all.
      for (let first = 0; first === 0 || first < dataset.rows; first += maxRows) {
        const end = Math.min(first + maxRows, dataset.rows);
        await start(sliceOf(dataset, first, end), {
          salt,
          firstRow: firstRow + first,
          roles: roles.subarray(first, end),
        });
      }
    });
    this.rules = bins.rules;
    this.fit = fit;
  }
}
