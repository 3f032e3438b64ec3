// Makes a built-in job of a learner. stages.ts describes its supersteps.
import * as z from "zod";
import { withSupport } from "../../../engine/interceptors/support.js";
import type { TrustedJob } from "../../../engine/iterative/definition.js";
import type { Job } from "../../../engine/job.js";
import type { PagedPartition } from "../../../engine/spill/paged-partition.js";
import { describeInput } from "../../../io/input/data-set.js";
import { iterative } from "../../../sdk/index.js";
import type { Builtin } from "../../builtin.js";
import { chooseColumns, featureParams, labelledParams } from "../dataset/columns.js";
import { submittedModel } from "../given-model.js";
import { planOf, validationParams } from "../validation/plan.js";
import { checkEarlier } from "./earlier-model.js";
import type { AnyLearner, Learner } from "./learner.js";
import { catchUp, Master, modelFileSoFar, type Position, type State, type TrainingResult } from "./master.js";
import { isVersion1, modelOfVersion1 } from "./migration.js";
import { TrainingPartition } from "./partitions.js";
import { reportOf } from "./report.js";
import { mergeAnswers, type Answer, type Order, type Params } from "./stages.js";

function schemaOf({ supervision, settings }: AnyLearner): z.ZodType<Params> {
  if (!supervision) return z.object({ ...settings, ...featureParams });
  return z.object({ ...labelledParams, task: z.enum(supervision.tasks).optional(), ...settings, ...validationParams });
}

export function trainingBuiltin<Shape extends z.ZodRawShape, Data, Step, Own, Part>(
  typed: Learner<Shape, Data, Step, Own, Part>,
): Builtin {
  const learner = typed as unknown as AnyLearner;
  const start: Position = { model: { stage: "survey" }, state: {} };
  const job = iterative<Params, TrainingPartition, Order, State, Answer, TrainingResult>({
    params: schemaOf(learner),
    load: (partition, ctx) => TrainingPartition.load(learner, partition as PagedPartition, ctx),
    init: () => start,
    compute: (partition, order, ctx) => partition.answer(order, ctx),
    combine: (a, b) => mergeAnswers(learner, a, b),
    update(total, position, ctx) {
      const master = new Master(learner, ctx);
      if (!isVersion1(position)) return master.update(total, position);
      return master.update(total, start, modelOfVersion1(learner.kind, position, ctx));
    },
  });
  const trusted: TrustedJob<Order, State> = {
    catchUp: (position) => (isVersion1(position) ? start.model : catchUp(learner, position)),
  };
  const model = (position: Position): string | undefined => modelFileSoFar(learner, position);
  return {
    job: withSupport({ ...job, ...trusted }, { earlyEnd: "by-job", model }) as Job,
    /** It chooses the columns as each partition will, so that a mistake shows at once. */
    async check(params: Params, submission) {
      const earlier = await submittedModel(submission);
      if (earlier) checkEarlier(earlier, learner, params);
      planOf(params, learner.settings, learner.supervision);
      chooseColumns(await describeInput(submission.input), params, learner.supervision !== undefined, earlier);
    },
    summarize: (result: TrainingResult) => [learner.summarize(result as never), ...reportOf(result)].join("\n\n"),
  };
}
