// Decision trees as a model stores them, and how a row finds its leaves.
import { columnCount, columnsOfFeatures, firstLevels, type Entries, type Inputs } from "./inputs.js";

/** Each list has an entry for each node. Node 0 is the root. */
export interface Tree {
  /** The left child, which the right one follows. It is 0 for a leaf, and otherwise past its parent. */
  left: number[];
  /** The column that a split tests, counted as `columnNames` lists them. */
  column: number[];
  /**
   * What a leaf adds to its output, or a numeric split's threshold: a value below it goes left. Both are 32-bit floats.
   */
  value: number[];
  /** For a numeric split. In a categorical one, a blank goes left. */
  blankGoesRight: (0 | 1)[];
  /** For a categorical split: the indices of the levels that go right, ascending. */
  levels: (number[] | null)[];
  /** How much the split lowered the training loss. */
  gain: number[];
  /** The sum of the loss's second derivatives over the node's training rows. */
  cover: number[];
}

/** What makes a tree unfit for scoring, if anything does. */
export function treeFault(tree: Tree, inputs: Inputs): string | undefined {
  const { left, column, levels, value } = tree;
  const lists = [column, value, tree.blankGoesRight, levels, tree.gain, tree.cover];
  if (lists.some(({ length }) => length !== left.length)) return "its lists differ in length";
  if (!value.every((each) => Number.isFinite(Math.fround(each)))) return "a value is too large";
  for (const [node, child] of left.entries()) {
    if (child === 0) continue;
    if (child <= node || child + 1 >= left.length) return `node ${node} has no children at ${child}`;
    if (column[node]! >= columnCount(inputs)) return `node ${node} tests a column that the model lacks`;
    const known = inputs.categorical[column[node]! - inputs.numeric.length]?.levels;
    const fits = known ? levels[node]?.every((level) => level < known.length) : levels[node] === null;
    if (!fits) return `the levels of node ${node} do not fit its column`;
  }
  return undefined;
}

export function depthOf({ left }: Tree): number {
  const depths = left.map(() => 0);
  left.forEach((child, node) => {
    for (const at of child > 0 ? [child, child + 1] : []) depths[at] = Math.max(depths[at]!, depths[node]! + 1);
  });
  return depths.reduce((deepest, depth) => Math.max(deepest, depth));
}

/** An output is its base, plus a leaf of each of its trees. Tree `t` belongs to output `t % base.length`. */
export interface Forest {
  readonly inputs: Inputs;
  readonly base: readonly number[];
  readonly trees: readonly Tree[];
}

/**
 * Sends a row through a forest. Column `c` has the cells `2c` and `2c + 1`, which differ only for a blank: the first is
 * then below every threshold and the second above, so a split reads the one that sends a blank its way. The cell of a
 * categorical column is the index of its level, or -1. Both arrays are valid until the next call.
 */
export interface TreeWalker {
  cells(): Float32Array;
  outputs(): Float64Array;
}

/** For browsers and edge runtimes, which may forbid WebAssembly. `kernelWalker` gives the same bits, faster. */
export function plainWalker({ inputs, base, trees }: Forest): TreeWalker {
  const cells = new Float32Array(2 * columnCount(inputs));
  const levelSets = trees.map(({ levels }) => levels.map((own) => own && new Set(own)));
  function leafOf({ left, column, value, blankGoesRight }: Tree, levels: (Set<number> | null)[]): number {
    let node = 0;
    while (left[node] !== 0) {
      const cell = cells[2 * column[node]! + blankGoesRight[node]!]!;
      node = left[node]! + Number(levels[node]?.has(cell) ?? cell >= Math.fround(value[node]!));
    }
    return Math.fround(value[node]!);
  }
  return {
    cells: () => cells,
    outputs() {
      const outputs = Float64Array.from(base);
      for (let at = 0; at < trees.length; at++) outputs[at % base.length]! += leafOf(trees[at]!, levelSets[at]!);
      return outputs;
    },
  };
}

const blankCells = Float32Array.of(-Infinity, Infinity);

/** Returns the function from a row to the forest's outputs, which are valid until its next call. */
export function forestScorer({ inputs }: Forest, walker: TreeWalker): (row: Entries) => Float64Array {
  const numericCount = inputs.numeric.length;
  const columnOfFeature = columnsOfFeatures(inputs);
  const firstFeatures = firstLevels(inputs);
  return ({ count, indices, values }) => {
    const cells = walker.cells();
    const numbers = inputs.sparse ? count : numericCount;
    for (let entry = 0; entry < numbers; entry++) {
      const value = values[entry]!;
      const cell = 2 * indices[entry]!;
      cells[cell] = value;
      cells[cell + 1] = value;
      if (Number.isNaN(value)) cells.set(blankCells, cell);
    }
    if (firstFeatures.length > 0) cells.fill(-1, 2 * numericCount);
    for (let entry = numbers; entry < count; entry++) {
      const column = columnOfFeature[indices[entry]!]!;
      cells.fill(indices[entry]! - firstFeatures[column - numericCount]!, 2 * column, 2 * column + 2);
    }
    const outputs = walker.outputs();
    // LIBSVM has many columns, which are 0 unless a row sets them.
    if (inputs.sparse) for (let at = 0; at < count; at++) cells.fill(0, 2 * indices[at]!, 2 * indices[at]! + 2);
    return outputs;
  };
}
