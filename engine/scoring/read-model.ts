// What scoring has only on Node: models on a disk or in S3, the kernel for trees, and generated code.
import { json as readJson } from "node:stream/consumers";
import { compileFunction } from "node:vm";
import { LockstepError, messageOf } from "../../base/errors.js";
import { pinFile } from "../../io/input/files/pin.js";
import { chunksOf } from "../../io/input/files/pinned-file.js";
import { kernelWalker } from "../kernels/forest.js";
import { checkModel, type SavedModel } from "./model-file.js";
import { modelFileAt } from "./model-location.js";
import { checkLoadOptions, modelOf, type LoadModelOptions, type Model } from "./model.js";
import type { NumberCopier } from "./row-reader.js";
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

const scorers = new WeakMap<SavedModel, Scorer>();

/** A thread's partitions share a model, and so one copy of its trees in the kernels' memory. */
export function fastScorerOf(model: SavedModel): Scorer {
  if (!scorers.has(model)) scorers.set(model, scorerOf(model, kernelWalker));
  return scorers.get(model)!;
}

/**
 * `plainCopier` with its loop written out. V8 reads a property ten times faster where the code meets only that one. The
 * columns' names are arguments, and never part of the code.
 */
const compiledCopier: NumberCopier = (columns, values) => {
  const copies = columns.map(
    (_, at) => `value = row[columns[${at}]]; values[${at}] = typeof value === "number" ? value : NaN;`,
  );
  const source = `return (row) => { let value; ${copies.join(" ")} };`;
  const make = compileFunction(source, ["columns", "values"]) as NumberCopier;
  return make(columns, values);
};

/** `source` is a path, or parsed JSON. */
export async function openModel(source: string | object, options: LoadModelOptions): Promise<Model> {
  checkLoadOptions(options);
  const saved = typeof source === "string" ? await readModel(source) : checkModel(source, "The object");
  return modelOf(saved, { walkerOf: kernelWalker, numberCopier: compiledCopier }, options);
}
