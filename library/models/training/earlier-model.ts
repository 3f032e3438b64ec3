// The model that a training job goes on from, when it is given `--file model=`.
import { classesOf, type SavedModel } from "../../../engine/scoring/model-file.js";
import { refuse } from "../dataset/columns.js";
import type { Task } from "../dataset/labels.js";
import type { AnyLearner } from "./learner.js";
import type { Params } from "./stages.js";

const taskOfModel = (model: SavedModel): Task => (classesOf(model) ? "classification" : "regression");

export function checkEarlier(earlier: SavedModel, { kind, supervision }: AnyLearner, { task }: Params): void {
  if (earlier.kind !== kind) refuse(`${kind} cannot go on from the given model, which ${earlier.kind} has trained.`);
  if (supervision && task !== undefined && task !== taskOfModel(earlier)) {
    refuse(`The parameter "task" is ${task}, and the given model was trained for ${taskOfModel(earlier)}.`);
  }
}

/** Undefined if the label's values are to decide. */
export function taskOf(
  { supervision }: AnyLearner,
  { task }: Params,
  earlier: SavedModel | undefined,
): Task | undefined {
  if (supervision?.tasks.includes("classification") === false) return "regression";
  return task ?? (earlier && taskOfModel(earlier));
}
