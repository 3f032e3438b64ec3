// Which fits a training job makes: one for each candidate of a search on each split, and perhaps a last on all rows.
import * as z from "zod";
import { refuse } from "../dataset/columns.js";
import type { Supervision } from "../training/learner.js";

export const validationParams = {
  validation: z.number().min(0).max(0.9).optional(),
  folds: z.int().min(2).max(100).optional(),
  search: z
    .record(z.string(), z.array(z.unknown()).min(1), 'must be an object of lists, as in {"l2":[0.1,1]}')
    .optional(),
  refit: z.boolean().optional(),
};

export type ValidationParams = z.infer<z.ZodObject<typeof validationParams>> & { group?: string; time?: string };

/** Some of a model's settings. */
export type Candidate = Readonly<Record<string, unknown>>;

export interface Plan {
  /** The share of rows to hold out, unless there are `folds`. */
  readonly share: number;
  readonly folds?: number;
  readonly refits: boolean;
  /** Without a search there is one, which is empty. */
  readonly candidates: readonly Candidate[];
}

const usualShare = 0.2;
const maxCandidates = 1_000;

/** Every combination of the search's values, with the last parameter changing fastest. */
function candidatesOf(search: NonNullable<ValidationParams["search"]>, settings: z.ZodRawShape): Candidate[] {
  const count = Object.values(search).reduce((product, { length }) => product * length, 1);
  if (count > maxCandidates) refuse(`The search has ${count} combinations, and the limit is ${maxCandidates}.`);
  let candidates: Candidate[] = [{}];
  for (const [name, given] of Object.entries(search)) {
    if (!Object.hasOwn(settings, name)) {
      refuse(`Parameter "search" cannot vary "${name}". It takes ${Object.keys(settings).join(", ")}.`);
    }
    const values = given.map((value) => {
      const { data, error } = z.safeParse(settings[name]!, value);
      return error
        ? refuse(`Parameter "search.${name}" has ${JSON.stringify(value)}: ${error.issues[0]!.message}`)
        : data;
    });
    candidates = candidates.flatMap((candidate) => values.map((value) => ({ ...candidate, [name]: value })));
  }
  return candidates;
}

/**
 * A share that the user has named stays held out, so that the saved model is the one that was scored. A share that was
 * only taken to choose or to judge is trained on in the end.
 */
export function planOf(params: ValidationParams, settings: z.ZodRawShape, supervision: Supervision | undefined): Plan {
  const { validation, folds, search, refit, group, time } = params;
  const usual = supervision?.holdsOut;
  if (group !== undefined && time !== undefined)
    refuse('Held-out rows go by "group" or by "time". Give one of the two.');
  if (search && validation === 0 && !folds)
    refuse('A search needs held-out rows. Give "folds", or a "validation" above 0.');
  if (folds && refit === false)
    refuse('With "folds", the model that is saved learns from all rows. Leave out "refit".');
  const needsShare = search !== undefined || group !== undefined || time !== undefined;
  return {
    share: validation ?? usual?.share ?? (needsShare ? usualShare : 0),
    folds,
    refits: refit ?? (folds !== undefined || (validation === undefined && usual?.refits !== false)),
    candidates: candidatesOf(search ?? {}, settings),
  };
}
