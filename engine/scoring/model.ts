// The object with which a user's program scores rows.
import { LockstepError } from "../../base/errors.js";
import type { Row } from "../../io/input/records/partition.js";
import { checkKeys } from "../runtime/check-keys.js";
import type { Forest, TreeWalker } from "./forest.js";
import { featureNames, type Label } from "./inputs.js";
import { classesOf, type SavedModel } from "./model-file.js";
import { rowReader, type NumberCopier } from "./row-reader.js";
import { scorerOf, type Prediction } from "./scorer.js";
import { defaultUnseenLevels, unseenLevelRules, type UnseenLevels } from "./spellings.js";

export interface Model {
  /** The built-in job that trained it. */
  readonly kind: string;
  readonly features: readonly string[];
  /** A classifier's classes, ascending. */
  readonly classes?: readonly Label[];
  /** False if it was saved before its training had converged. A model that 0.1.0 saved does not say. */
  readonly converged?: boolean;
  /** Scores a row keyed by column name, or by feature number if the model was trained on LIBSVM. */
  readonly predict: (row: Row) => Prediction;
}

export interface LoadModelOptions {
  /**
   * Whether a categorical value that training never met is an error, or the row is scored without it.
   * @default "ignore" for boosted trees, and otherwise "error"
   */
  unseenLevels?: UnseenLevels;
}

export function checkLoadOptions(options: LoadModelOptions): void {
  checkKeys("loadModel()", options, ["unseenLevels"]);
  if (options.unseenLevels === undefined || unseenLevelRules.includes(options.unseenLevels)) return;
  throw new LockstepError("invalid", 'loadModel() takes "error" or "ignore" for unseenLevels.');
}

/** The two hot loops of scoring. Node has faster ones than a page or an edge runtime may be allowed. */
export interface Runtime {
  readonly walkerOf: (forest: Forest) => TreeWalker;
  readonly numberCopier: NumberCopier;
}

export function modelOf(saved: SavedModel, { walkerOf, numberCopier }: Runtime, options: LoadModelOptions): Model {
  const { unseenLevels = defaultUnseenLevels(saved.kind) } = options;
  const read = rowReader(saved, unseenLevels, numberCopier);
  const score = scorerOf(saved, walkerOf);
  return {
    kind: saved.kind,
    features: saved.kind === "boosted-trees" ? saved.features : featureNames(saved.inputs),
    classes: classesOf(saved),
    converged: saved.converged,
    predict(row) {
      if (typeof row === "object" && row !== null) return score(read(row));
      throw new LockstepError("invalid", "predict() takes an object with a key for each column.");
    },
  };
}
