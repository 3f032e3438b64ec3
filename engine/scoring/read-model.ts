// What scoring has only on Node: models on a disk or in S3, and the kernel for trees.
import { json as readJson } from "node:stream/consumers";
import { LockstepError, messageOf } from "../../base/errors.js";
import { pinFile } from "../../io/input/files/pin.js";
import { chunksOf } from "../../io/input/files/pinned-file.js";
import { kernelWalker } from "../kernels/forest.js";
import { checkModel, type SavedModel } from "./model-file.js";
import { modelFileAt } from "./model-location.js";
import { checkLoadOptions, modelOf, type LoadModelOptions, type Model } from "./model.js";
import { scorerOf, type Scorer } from "./scorer.js";

/** `path` is a model file, or the output folder that holds one. */
export async function readModel(path: string): Promise<SavedModel> {
  let json: unknown;
  try {
    json = await readJson(chunksOf(await pinFile(await modelFileAt(path))));
  } catch (cause) {
    throw new LockstepError("invalid", `Cannot read a model from ${path}: ${messageOf(cause)}`, { cause });
  }
  return checkModel(json, path);
}

export const fastScorerOf = (model: SavedModel): Scorer => scorerOf(model, kernelWalker);

/** `source` is a path, or parsed JSON. */
export async function openModel(source: string | object, options: LoadModelOptions): Promise<Model> {
  checkLoadOptions(options);
  const saved = typeof source === "string" ? await readModel(source) : checkModel(source, "The object");
  return modelOf(saved, fastScorerOf(saved), options);
}
