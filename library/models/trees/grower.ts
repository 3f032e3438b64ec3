// Grows the trees of one round on the master, a tree for each output. In each superstep it asks for the histograms of
// some nodes. Of two siblings it asks only for the smaller, and takes the other from their parent's by subtraction.
import type { Scales } from "../../../engine/kernels/binned-rows.js";
import type { Tree } from "../../../engine/scoring/forest.js";
import { discard } from "../../../engine/values/buffers.js";
import { addImpliedBins, bestSplit, totalOf, type Limits, type Split, type Sums } from "./best-split.js";
import { edgesOf, slotCount, type Bins } from "./bins.js";

/** A node whose histogram is wanted. */
export interface Request {
  readonly tree: number;
  readonly node: number;
}

interface OpenNode extends Request {
  readonly depth: number;
  /** Absent for a root. */
  readonly family?: { readonly sibling: number; readonly parent: Float64Array };
}

export interface Growth {
  readonly trees: Tree[];
  /** A stack, whose top is asked for next. Going deep first bounds the number of histograms that wait here. */
  readonly open: OpenNode[];
}

export interface GrowthRules {
  readonly bins: Bins;
  readonly scales: Scales;
  readonly depth: number;
  readonly l2: number;
  readonly minChildWeight: number;
  /** The columns that a node may split on. */
  columnsFor(tree: number, node: number): Uint32Array;
  /** A leaf's value, from the step of Newton's method. */
  leafValue(step: number): number;
}

/** The histograms of one superstep hold about this many slots, or those of one node. A slot is 16 bytes. */
const maxRequestedSlots = 2 ** 19;

/** The curvature that `levelSmoothing` stands for. */
const levelSmoothing = 10;

/** A threshold that every value reaches, which parts the blanks from all the rest. */
const lowestFloat = Math.fround(-3.4028234e38);

function addLeaf(tree: Tree): number {
  for (const list of [tree.left, tree.column, tree.value, tree.blankGoesRight, tree.gain, tree.cover]) list.push(0);
  return tree.levels.push(null) - 1;
}

export function startGrowth(outputs: number): Growth {
  const trees = Array.from({ length: outputs }, (): Tree => {
    const tree = { left: [], column: [], value: [], blankGoesRight: [], levels: [], gain: [], cover: [] };
    addLeaf(tree);
    return tree;
  });
  return { trees, open: trees.map((_, tree) => ({ tree, node: 0, depth: 0 })) };
}

const batchSize = (bins: Bins): number => Math.ceil(maxRequestedSlots / slotCount(bins));

export function requestsOf({ open }: Growth, bins: Bins): Request[] {
  return open.slice(-batchSize(bins)).map(({ tree, node }) => ({ tree, node }));
}

/**
 * Takes the histograms that `requestsOf` asked for, and splits their nodes and those nodes' siblings. It frees `sums`.
 */
export function grow({ trees, open }: Growth, sums: Float64Array, rules: GrowthRules): void {
  const { bins, scales } = rules;
  const limits: Limits = {
    l2: rules.l2 * scales.curvature,
    minChild: Math.max(1, rules.minChildWeight * scales.curvature),
    levelSmoothing: levelSmoothing * scales.curvature,
  };

  function setLeaf(tree: Tree, node: number, { slope, curvature }: Sums): void {
    const step = curvature === 0 ? 0 : -slope / scales.slope / (curvature / scales.curvature + rules.l2);
    tree.value[node] = rules.leafValue(step);
    tree.cover[node] = curvature / scales.curvature;
  }

  function setSplit(tree: Tree, node: number, { column, gain, firstRight, blankGoesRight, levels }: Split): void {
    tree.column[node] = column;
    tree.value[node] = levels ? 0 : (edgesOf(bins, column)[firstRight! - 1] ?? lowestFloat);
    tree.blankGoesRight[node] = blankGoesRight ? 1 : 0;
    tree.levels[node] = levels ?? null;
    tree.gain[node] = (gain * scales.curvature) / scales.slope ** 2;
    tree.left[node] = addLeaf(tree);
    addLeaf(tree);
  }

  function splitNode(index: number, node: number, depth: number, histogram: Float64Array): void {
    const tree = trees[index]!;
    const total = totalOf(histogram);
    if (node === 0) setLeaf(tree, node, total);
    if (total.curvature < 2 * limits.minChild) return;
    const split = bestSplit(histogram, bins, rules.columnsFor(index, node), limits);
    if (!split) return;
    setSplit(tree, node, split);
    const { left } = split;
    const right = { slope: total.slope - left.slope, curvature: total.curvature - left.curvature };
    const first = tree.left[node]!;
    setLeaf(tree, first, left);
    setLeaf(tree, first + 1, right);
    if (depth + 1 === rules.depth || Math.max(left.curvature, right.curvature) < 2 * limits.minChild) return;
    const [smaller, sibling] = left.curvature <= right.curvature ? [first, first + 1] : [first + 1, first];
    // A view would keep the histograms of all the superstep's nodes.
    const parent = histogram.buffer === sums.buffer ? histogram.slice() : histogram;
    open.push({ tree: index, node: smaller, depth: depth + 1, family: { sibling, parent } });
  }

  const length = 2 * slotCount(bins);
  const answered = open.splice(-batchSize(bins));
  const firstNew = open.length;
  for (const [at, { tree, node, depth, family }] of answered.entries()) {
    const histogram = sums.subarray(at * length, (at + 1) * length);
    addImpliedBins(histogram, bins);
    splitNode(tree, node, depth, histogram);
    if (!family) continue;
    const { sibling, parent } = family;
    for (let slot = 0; slot < length; slot++) parent[slot]! -= histogram[slot]!;
    splitNode(tree, sibling, depth, parent);
  }
  const kept = new Set(open.slice(firstNew).map(({ family }) => family!.parent));
  discard(
    sums,
    answered.flatMap(({ family }) => (family && !kept.has(family.parent) ? [family.parent] : [])),
  );
}
