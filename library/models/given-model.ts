// The model that a job is given as `--file model=PATH`.
import type { CallContext } from "../../engine/runtime/call.js";
import type { SavedModel } from "../../engine/scoring/model-file.js";
import { modelSideFile } from "../../engine/scoring/model-location.js";
import { readModel } from "../../engine/scoring/read-model.js";
import type { Context } from "../../sdk/index.js";
import type { Submission } from "../builtin.js";
import { refuse } from "./dataset/columns.js";

/** All calls of one job on one thread share its parameters, and so one reading of the model. */
const models = new WeakMap<object, SavedModel>();

export async function givenModel(ctx: Context<object>): Promise<SavedModel | undefined> {
  const path = (ctx as CallContext).files.get(modelSideFile);
  if (path !== undefined && !models.has(ctx.params)) models.set(ctx.params, await readModel(path));
  return models.get(ctx.params);
}

/** For a built-in's check. It refuses a lone side file of another name, which is likely meant as the model. */
export async function submittedModel({ files }: Submission): Promise<SavedModel | undefined> {
  const other = [...files.keys()].find((name) => name !== modelSideFile);
  if (other !== undefined && !files.has(modelSideFile))
    refuse(`The job reads no side file "${other}". Give a model as --file model=PATH.`);
  return files.has(modelSideFile) ? readModel(files.get(modelSideFile)!) : undefined;
}
