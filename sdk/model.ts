// The `lockstep/model` package, which scores rows wherever JavaScript runs. Nothing that it imports may need Node.
import { LockstepError } from "../base/errors.js";
import { plainWalker } from "../engine/scoring/forest.js";
import { checkModel } from "../engine/scoring/model-file.js";
import { checkLoadOptions, modelOf, type LoadModelOptions, type Model } from "../engine/scoring/model.js";
import { plainCopier } from "../engine/scoring/row-reader.js";

export type { Label } from "../engine/scoring/inputs.js";
export type { Prediction } from "../engine/scoring/scorer.js";
export type { UnseenLevels } from "../engine/scoring/spellings.js";
export type { LoadModelOptions, Model };

/**
 * Loads a model that a built-in job saved. Like `loadModel` of `lockstep`, it gives a promise.
 * @param json The parsed content of a `model.json`.
 */
export function loadModel(json: object, options: LoadModelOptions = {}): Promise<Model> {
  return new Promise((resolve) => {
    checkLoadOptions(options);
    if (typeof json === "string" || json instanceof URL) {
      throw new LockstepError("invalid", "lockstep/model reads no files. Pass the parsed JSON of a model.json.");
    }
    resolve(modelOf(checkModel(json, "The object"), { walkerOf: plainWalker, numberCopier: plainCopier }, options));
  });
}
