// What a kind of model gives the frame of training jobs, and what it gets from it. A job makes one or more fits: each
// is a training from start to end, with some settings, on some of the rows.
import type * as z from "zod";
import { isEndingEarly } from "../../../engine/interceptors/support.js";
import type { SavedModel } from "../../../engine/scoring/model-file.js";
import type { PartitionPages } from "../../../engine/spill/page-list.js";
import type { Context, PartitionContext } from "../../../sdk/index.js";
import type { Dataset } from "../dataset/features.js";
import type { Task } from "../dataset/labels.js";
import type { Problem } from "../dataset/problem.js";
import type { RowNumbers } from "../dataset/sampling.js";

/** One fit, as the master sees it. */
export interface Fit<Settings> {
  /** It is decoded on first use, so an ordinary superstep should not need it. */
  readonly problem: Problem;
  readonly settings: Settings;
  readonly salt: number;
  /** True if some rows are held out, and may decide when to stop. */
  readonly isValidated: boolean;
  /** About what share of the rows it learns from. */
  readonly trainedShare: number;
  /** For a last fit on all rows: how many rounds did best on the rows that were held out before. */
  readonly rounds?: number;
}

/** The rows of one batch in one fit. */
export interface FitRows extends RowNumbers {
  /** Each row's `Role`. */
  readonly roles: Uint8Array;
  /** Each row's weight, or 0 if it is not trained on. Undefined if all are 1. */
  readonly weights: Float64Array | undefined;
}

/** Its arguments may be views of a page, which it must neither change nor keep. */
type BatchUser = (dataset: Dataset, rows: FitRows, index: number) => void | Promise<void>;

/** One fit, as a partition sees it. It is the same object for as long as the partition is in that fit. */
export interface PartitionFit {
  readonly salt: number;
  /** Goes through the partition's batches, of which there is at least one. Each is prepared anew, which takes time. */
  each(use: BatchUser): Promise<void>;
  /** As `each`, for a learner that makes its own copy, and so needs them no more in this fit. */
  drain(use: BatchUser): Promise<void>;
}

/** The end of a fit. */
export interface Fitted {
  readonly model: SavedModel;
  readonly converged: boolean;
  /** The model's own part of the job's result. */
  readonly figures: object;
  /** For each column, an amount of which `importance` gives the shares. */
  readonly importance?: Float64Array;
  /** How many rounds or epochs the model has had, if held-out rows can decide that. */
  readonly rounds?: number;
  /** They are shown only if this model is the one that is saved. */
  readonly warnings: readonly string[];
}

export interface Position<Step, State> {
  /** It goes to every partition. */
  readonly step: Step;
  readonly state: State;
}

export type Progress<Step, State> = Position<Step, State> | { readonly fitted: Fitted };

export interface Supervision {
  readonly tasks: readonly Task[];
  /** Without the parameter `task`, a label of more whole numbers than this is a quantity. */
  readonly maxWholeClasses: number;
  /** What holds where the parameters `validation` and `refit` are not given. Without it, no rows are held out. */
  readonly holdsOut?: { readonly share: number; readonly refits: boolean };
}

export interface Learner<Shape extends z.ZodRawShape, Data, Step, State, Part> {
  readonly kind: SavedModel["kind"];
  /** Its own parameters, among which `search` may choose. */
  readonly settings: Shape;
  /** Absent for a model without a label. */
  readonly supervision?: Supervision;
  /** Trees take blanks, need only 32-bit floats, and cannot do with the sums of some partitions alone. */
  readonly growsTrees?: true;

  /** Makes what a partition keeps for all fits. `compute` fills it with rows. */
  prepare(pages: PartitionPages, problem: Problem): Data;
  start(fit: Fit<Settings<Shape>>, ctx: Context<unknown>): Progress<Step, State>;
  compute(data: Data, step: Step, fit: PartitionFit, ctx: PartitionContext<unknown>): Promise<Part>;
  combine(a: Part, b: Part): Part;
  /** It must end the fit if `ctx.isLast`. */
  update(
    total: Part,
    position: Position<Step, State>,
    fit: Fit<Settings<Shape>>,
    ctx: Context<unknown>,
  ): Progress<Step, State>;
  /** The step for partitions that have not seen the earlier ones, if that differs. See `TrustedJob`. */
  catchUp?(position: Position<Step, State>): Step;
  /** The model of a fit that is under way, if it has one yet. It must leave `position` as it is. */
  modelSoFar?(position: Position<Step, State>, problem: Problem): SavedModel | undefined;
  /** Saves what goes beside model.json. */
  saveMore?(model: never, ctx: Context<unknown>): void;
  /** The top of the report: the model's own figures. `result` is parsed from the job's JSON. */
  summarize(result: never): string;
}

export type Settings<Shape extends z.ZodRawShape> = z.infer<z.ZodObject<Shape>>;

/** `ownLimit` is the parameter that stopped the fit, unless `--max-supersteps` or an interceptor did. */
export const limitWarning = (ctx: Context<unknown>, ownLimit: string): string =>
  isEndingEarly(ctx)
    ? "The model had not converged when the job was ended early."
    : `The model had not converged at the limit. Raise ${ctx.isLast ? "--max-supersteps" : ownLimit}.`;

/** A learner with its own types erased. */
export type AnyLearner = Learner<z.ZodRawShape, unknown, unknown, unknown, unknown>;
