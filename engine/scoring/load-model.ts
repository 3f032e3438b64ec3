// `loadModel`, which scores rows with a trained model in the user's own process.
import { fileURLToPath } from "node:url";
import type { LoadModelOptions, Model } from "./model.js";

/**
 * Loads a model that a built-in job saved, to score rows in this process.
 * @param source A `model.json`, the output folder that holds it, or its parsed content. A path may be an `s3://` URL.
 */
export async function loadModel(source: string | URL | object, options: LoadModelOptions = {}): Promise<Model> {
  // Every job imports this module, and few need the schema library.
  const { openModel } = await import("./read-model.js");
  return openModel(source instanceof URL ? fileURLToPath(source) : source, options);
}
