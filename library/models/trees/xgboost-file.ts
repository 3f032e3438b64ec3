// Writes a forest in the JSON format of XGBoost's models, for SHAP, ONNX and the servers that read it.
import type { Tree } from "../../../engine/scoring/forest.js";
import { columnNames, type Inputs } from "../../../engine/scoring/inputs.js";
import { boundsOf } from "../optimizer/vectors.js";
import type { SavedForest } from "./saved-forest.js";

export const xgboostFileName = "xgboost.json";

/** XGBoost numbers features with 31 bits. */
const maxFeatureNumber = 2 ** 31 - 2;
const noParent = 2 ** 31 - 1;
/** The first release that keeps the names of levels. Earlier ones ignore them, and read the rest. */
const version = [3, 1, 0];

/** A list that is written with exponents: XGBoost takes any other number for an integer, and refuses it as a float. */
const asFloats = (values: readonly number[]): Float32Array =>
  Float32Array.from(values, (value) => Math.min(value, 3.4e38));

function jsonOf(value: unknown): string {
  if (value instanceof Float32Array) return `[${Array.from(value, (each) => each.toExponential(8)).join()}]`;
  if (Array.isArray(value))
    return typeof value[0] === "object" ? `[${value.map(jsonOf).join()}]` : JSON.stringify(value);
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  return `{${Object.entries(value)
    .map(([key, member]) => `"${key}":${jsonOf(member)}`)
    .join()}}`;
}

const boundsOfLists = (lists: readonly { length: number }[]): number[] => boundsOf(lists.map(({ length }) => length));

/**
 * XGBoost has no fills, and takes an absent LIBSVM entry for a blank. A blank goes the way of what would stand in for
 * it.
 */
function blankGoesLeft({ column, value, levels, blankGoesRight }: Tree, node: number, inputs: Inputs): boolean {
  const categorical = inputs.categorical[column[node]! - inputs.numeric.length];
  if (categorical)
    return categorical.fill === undefined || !levels[node]!.includes(categorical.levels.indexOf(categorical.fill));
  const fill = inputs.sparse ? 0 : inputs.fills?.[column[node]!];
  return fill === undefined ? blankGoesRight[node] === 0 : Math.fround(fill) < Math.fround(value[node]!);
}

function xgboostTree(tree: Tree, id: number, offset: number, { inputs, places, width }: Layout): object {
  const { left, cover, levels } = tree;
  const nodes = [...left.keys()];
  const values = tree.value.map((value, node) => (left[node] === 0 ? Math.fround(value) + offset : value));
  const parents = left.map(() => noParent);
  const means = [...values];
  for (const node of nodes.toReversed().filter((each) => left[each]! > 0)) {
    const child = left[node]!;
    parents.fill(node, child, child + 2);
    means[node] = (cover[child]! * means[child]! + cover[child + 1]! * means[child + 1]!) / cover[node]! || 0;
  }
  const withLevels = nodes.filter((node) => levels[node]);
  const lists = withLevels.map((node) => levels[node]!);
  return {
    base_weights: asFloats(means),
    categories: lists.flat(),
    categories_nodes: withLevels,
    categories_segments: boundsOfLists(lists).slice(0, -1),
    categories_sizes: lists.map(({ length }) => length),
    default_left: nodes.map((node) => Number(left[node]! > 0 && blankGoesLeft(tree, node, inputs))),
    id,
    left_children: left.map((child) => child || -1),
    loss_changes: asFloats(tree.gain),
    parents,
    right_children: left.map((child) => (child > 0 ? child + 1 : -1)),
    split_conditions: asFloats(values),
    split_indices: nodes.map((node) => (left[node]! > 0 ? places[tree.column[node]!] : 0)),
    split_type: levels.map((own) => Number(own !== null)),
    sum_hessian: asFloats(cover),
    tree_param: { num_deleted: "0", num_feature: String(width), num_nodes: String(left.length), size_leaf_vector: "1" },
  };
}

interface Layout {
  readonly inputs: Inputs;
  /** For each of the model's columns, the number of its feature in XGBoost. */
  readonly places: readonly number[];
  readonly width: number;
}

/**
 * The names of each feature's levels, as UTF-8 end to end, and their order by those bytes, which XGBoost takes as
 * signed.
 */
function levelNames({ inputs, features }: SavedForest): object {
  const levelsOf = new Map(inputs.categorical.map(({ name, levels }) => [name, levels]));
  const lists =
    inputs.categorical.length === 0
      ? []
      : features.map((name) => (levelsOf.get(name) ?? []).map((level) => Buffer.from(level)));
  const signed = (bytes: Uint8Array): Uint8Array => bytes.map((byte) => byte ^ 0x80);
  return {
    enc: lists.map((names) => ({
      offsets: names.length > 0 ? boundsOfLists(names) : [],
      values: Array.from(Int8Array.from(Buffer.concat(names))),
    })),
    feature_segments: lists.length > 0 ? boundsOfLists(lists) : [],
    sorted_idx: lists.flatMap((names) =>
      [...names.keys()].sort((a, b) => Buffer.compare(signed(names[a]!), signed(names[b]!))),
    ),
  };
}

/** Undefined for a model of LIBSVM whose feature numbers are too large for XGBoost. */
export function formatXgboost(model: SavedForest): string | undefined {
  const { inputs, features, classes, base, trees } = model;
  if ((inputs.sparse?.at(-1) ?? 0) > maxFeatureNumber) return undefined;
  const placeOf = new Map(features.map((name, place) => [name, place]));
  const places = inputs.sparse ?? columnNames(inputs).map((name) => placeOf.get(name)!);
  const layout = { inputs, places, width: inputs.sparse ? inputs.sparse.at(-1)! + 1 : features.length };
  const categorical = new Set(inputs.categorical.map(({ name }) => name));
  const names = inputs.sparse ? [] : features;
  const outputs = base.length;
  const classCount = String(outputs > 1 ? outputs : 0);
  // XGBoost's base score is a 32-bit float, and its releases disagree on that of a classifier, which is therefore left
  // at even odds. The first round has the rest of the base.
  const baseScore = classes ? 0 : Math.fround(base[0]!);
  const offsetOf = (tree: number): number => (tree < outputs ? base[tree]! - baseScore : 0);
  const learner = {
    attributes: {},
    feature_names: names,
    feature_types: names.map((name) => (categorical.has(name) ? "c" : "float")),
    gradient_booster: {
      model: {
        cats: levelNames(model),
        gbtree_model_param: { num_parallel_tree: "1", num_trees: String(trees.length) },
        iteration_indptr: Array.from({ length: trees.length / outputs + 1 }, (_, round) => round * outputs),
        tree_info: trees.map((_, tree) => tree % outputs),
        trees: trees.map((tree, id) => xgboostTree(tree, id, offsetOf(id), layout)),
      },
      name: "gbtree",
    },
    learner_model_param: {
      base_score: (classes?.length === 2 ? 0.5 : baseScore).toExponential(8),
      boost_from_average: "0",
      num_class: classCount,
      num_feature: String(layout.width),
      num_target: "1",
    },
    objective:
      outputs > 1
        ? { name: "multi:softprob", softmax_multiclass_param: { num_class: classCount } }
        : { name: classes ? "binary:logistic" : "reg:squarederror", reg_loss_param: { scale_pos_weight: "1" } },
  };
  return `${jsonOf({ learner, version })}\n`;
}
