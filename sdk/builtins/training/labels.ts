import { LockstepError } from "../../errors.js";
import type { Label } from "../../models/inputs.js";

export interface Classes {
  /** Ascending. */
  readonly labels: Label[];
  /** The total weight of each one's rows. */
  readonly weights: number[];
  /** Each spelling in the input, and the index of its class. */
  readonly indexOfText: ReadonlyMap<string, number>;
}

const maxClasses = 1_000;

export function checkClassCount(count: number): void {
  if (count <= maxClasses) return;
  throw new LockstepError(
    "invalid",
    `The label has over ${maxClasses} different values, too many for classes. To predict a quantity, use ` +
      "linear-regression, or neural-network with --param task=regression.",
  );
}

/** Digits past 2^53 are an identifier: as numbers, two of them could become one class. */
const isNumber = (text: string): boolean =>
  /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) && Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER;

/** Labels are numbers if all of them are, booleans if all are, and otherwise words. */
function typeLabels(texts: readonly string[]): readonly Label[] {
  if (texts.every(isNumber)) return texts.map(Number);
  if (texts.every((text) => /^(true|false)$/i.test(text))) return texts.map((text) => text.toLowerCase() === "true");
  return texts;
}

/** `texts` are the distinct labels of the whole input, and `textWeights` the weight of each one's rows. */
export function findClasses(texts: readonly string[], textWeights: ArrayLike<number>): Classes {
  checkClassCount(texts.length);
  const typed = typeLabels(texts);
  const labels = [...new Set(typed)].sort((a, b) => (a < b ? -1 : 1));
  if (labels.length < 2) {
    throw new LockstepError(
      "invalid",
      `Every row has the label ${JSON.stringify(labels[0])}. Training needs two classes.`,
    );
  }
  const indices = typed.map((label) => labels.indexOf(label));
  const weights = labels.map(() => 0);
  indices.forEach((index, at) => (weights[index]! += textWeights[at]!));
  if (weights.includes(0)) {
    const label = JSON.stringify(labels[weights.indexOf(0)]);
    throw new LockstepError("invalid", `Every row with the label ${label} has weight 0. Remove those rows.`);
  }
  return { labels, weights, indexOfText: new Map(texts.map((text, at) => [text, indices[at]!])) };
}
