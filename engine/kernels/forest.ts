// The kernel that scores a row with a forest.
//
// A node is four words: the address of its cell, its threshold, the address of its left child, and either its value, if
// it is a leaf, or the address of its levels, if it has any. A leaf is its own child and tests a cell that sends it
// left, so further steps stay there.
import { depthOf, type Forest, type TreeWalker } from "../scoring/forest.js";
import { columnCount } from "../scoring/inputs.js";
import { Arena } from "./arena.js";

const nodeBytes = 16;

type Addresses = Record<"cells" | "nodes" | "levels" | "roots", number>;

function storeTrees(arena: Arena, at: Addresses, { inputs, trees }: Forest): void {
  const zeroCell = at.cells + 8 * columnCount(inputs);
  let root = at.nodes;
  let nextLevels = at.levels;
  trees.forEach((tree, index) => {
    const words = arena.words(root, 4 * tree.left.length);
    const floats = arena.floats(root, words.length);
    tree.left.forEach((child, node) => {
      const isLeaf = child === 0;
      const levels = tree.levels[node];
      words[4 * node] = isLeaf ? zeroCell : at.cells + 4 * (2 * tree.column[node]! + tree.blankGoesRight[node]!);
      floats[4 * node + 1] = isLeaf ? 1 : tree.value[node]!;
      words[4 * node + 2] = root + nodeBytes * (isLeaf ? node : child);
      if (isLeaf) floats[4 * node + 3] = tree.value[node]!;
      else if (levels) {
        words[4 * node + 3] = nextLevels;
        // The last word is no level, and is what an empty list is searched in.
        arena.words(nextLevels, levels.length + 2).set([levels.length, ...levels, 2 ** 31 - 1]);
        nextLevels += 4 * (levels.length + 2);
      }
    });
    arena.words(at.roots, trees.length)[index] = root;
    root += nodeBytes * tree.left.length;
  });
}

export function kernelWalker(forest: Forest): TreeWalker {
  const { inputs, base, trees } = forest;
  const cellCount = 2 * columnCount(inputs);
  const levelLists = trees.flatMap(({ levels }) => levels.filter((own) => own !== null));
  const depth = levelLists.length > 0 ? -1 : trees.reduce((deepest, tree) => Math.max(deepest, depthOf(tree)), 0);
  const sizes = {
    cells: 4 * (cellCount + 1),
    nodes: nodeBytes * trees.reduce((count, { left }) => count + left.length, 0),
    levels: 4 * levelLists.reduce((count, { length }) => count + length + 2, 0),
    roots: 4 * trees.length,
    reached: 4 * trees.length,
    base: 8 * base.length,
    outputs: 8 * base.length,
  };
  const arena = Arena.withCapacity(Object.values(sizes).reduce((sum, size) => sum + size));
  const at = arena.keep(sizes);
  arena.doubles(at.base, base.length).set(base);
  storeTrees(arena, at, forest);

  const { walkForest } = arena.kernels;
  let cells = arena.floats(at.cells, cellCount);
  let outputs = arena.doubles(at.outputs, base.length);
  return {
    cells() {
      // Views are emptied when the arena grows for another of its users.
      if (outputs.length === 0) {
        cells = arena.floats(at.cells, cellCount);
        outputs = arena.doubles(at.outputs, base.length);
      }
      return cells;
    },
    outputs() {
      walkForest(at.roots, trees.length, depth, at.reached, at.base, at.outputs, base.length);
      return outputs;
    },
  };
}
