// `loadModel`, which scores rows with a trained model in the user's own process.
import { fileURLToPath } from "node:url";
import type { Row } from "../../io/input/records/partition.js";
import { checkKeys } from "../runtime/check-keys.js";
import { featureNames, rowReader, type Label, type UnseenLevels } from "./inputs.js";
import { score, type Prediction } from "./scorer.js";

export interface Model {
  /** The built-in job that trained it. */
  readonly kind: string;
  readonly features: readonly string[];
  /** A classifier's classes, ascending. */
  readonly classes?: readonly Label[];
  /** Scores a row keyed by column name, or by feature number if the model was trained on LIBSVM. */
  readonly predict: (row: Row) => Prediction;
}

export interface LoadModelOptions {
  /**
   * Whether a categorical value that training never met is an error, or adds nothing to the prediction.
   * @default "error"
   */
  unseenLevels?: UnseenLevels;
}

/**
 * Loads a model that a built-in job saved, to score rows in this process.
 * @param source A `model.json`, the output folder that holds it, or its parsed content. A path may be an `s3://` URL.
 */
export async function loadModel(source: string | URL | object, options: LoadModelOptions = {}): Promise<Model> {
  checkKeys("loadModel()", options, ["unseenLevels"]);
  // Every job imports this module, and few need the schema library.
  const { checkModel, readModel } = await import("./model-file.js");
  const path = source instanceof URL ? fileURLToPath(source) : source;
  const saved = typeof path === "string" ? await readModel(path) : checkModel(path, "The object");
  const read = rowReader(saved.inputs, options.unseenLevels ?? "error");
  return {
    kind: saved.kind,
    features: featureNames(saved.inputs),
    classes: "classes" in saved ? saved.classes : undefined,
    predict: (row) => score(saved, read(row)),
  };
}
