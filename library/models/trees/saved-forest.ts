// The trees of a fit as model.json has them, after those of the model that training went on from.
import type { Tree } from "../../../engine/scoring/forest.js";
import { columnCount, columnNames } from "../../../engine/scoring/inputs.js";
import type { Saved } from "../../../engine/scoring/model-file.js";
import { earlierFeatures, type Problem } from "../dataset/problem.js";

export type SavedForest = Saved<"boosted-trees">;

/** A model is saved as one JSON text, and the longest that Node can make holds not quite twice this many nodes. */
export const maxForestSize = 3_000_000;

/** The nodes, with ten levels in splits counted as one more. */
export function sizeOf(trees: readonly Tree[]): number {
  return trees.reduce((size, { levels }) => levels.reduce((sum, own) => sum + 1 + (own?.length ?? 0) / 10, size), 0);
}

/** New LIBSVM features move the columns of the old ones. New levels come after the old ones, and move nothing. */
export function earlierTrees(problem: Problem): Tree[] {
  const trees = (problem.earlier as SavedForest | undefined)?.trees ?? [];
  if (trees.length === 0 || !problem.inputs.sparse) return trees;
  const places = earlierFeatures(problem);
  return trees.map((tree) => ({
    ...tree,
    column: tree.column.map((column, node) => (tree.left[node] === 0 ? 0 : places[column]!)),
  }));
}

/** Nine digits tell all 32-bit floats apart. */
const shortened = (values: readonly number[]): number[] => values.map((value) => Number(value.toPrecision(9)));

function featuresOf({ inputs, sources, earlier }: Problem): string[] {
  const names = columnNames(inputs);
  if (inputs.sparse) return names;
  const places = [...sources.numeric, ...sources.categorical];
  return (
    (earlier as SavedForest | undefined)?.features ??
    [...names.keys()].sort((a, b) => places[a]! - places[b]!).map((at) => names[at]!)
  );
}

export function savedForest(problem: Problem, base: readonly number[], grown: readonly Tree[]): SavedForest {
  const trees = grown.map((tree) => ({
    ...tree,
    value: shortened(tree.value),
    gain: shortened(tree.gain),
    cover: shortened(tree.cover),
  }));
  return {
    kind: "boosted-trees",
    inputs: problem.inputs,
    classes: problem.target!.classes,
    features: featuresOf(problem),
    base: [...base],
    trees: [...earlierTrees(problem), ...trees],
  };
}

/** For each column, the sum of the gains of its splits. */
export function gainsOf({ inputs, trees }: SavedForest): Float64Array {
  const gains = new Float64Array(columnCount(inputs));
  for (const { column, gain } of trees) for (const [node, own] of gain.entries()) gains[column[node]!]! += own;
  return gains;
}
