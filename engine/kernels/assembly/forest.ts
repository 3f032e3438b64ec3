// Scores one row with a forest. ../forest.ts describes the layout.

/** The step has no branch, whose direction could not be predicted. */
function childOf(node: usize): usize {
  return load<usize>(node, 8) + (usize(load<f32>(load<usize>(node)) >= load<f32>(node, 4)) << 4);
}

/** `levels` is a count, and then that many ascending indices. */
function hasLevel(levels: usize, level: i32): bool {
  let at = levels + 4;
  for (let count = load<usize>(levels); count > 1; count -= count >> 1) {
    const middle = at + 4 * (count >> 1);
    at = select<usize>(middle, at, load<i32>(middle) <= level);
  }
  return load<i32>(at) === level;
}

function leafOf(root: usize): usize {
  let node = root;
  while (load<usize>(node, 8) !== node) {
    const levels = load<usize>(node, 12);
    if (levels === 0) node = childOf(node);
    else node = load<usize>(node, 8) + (usize(hasLevel(levels, i32(load<f32>(load<usize>(node))))) << 4);
  }
  return node;
}

/**
 * `roots` has the address of each tree's root, and `reached` is scratch of that size. The trees advance together, a
 * level at a time, so that the processor need not wait for one step before it starts the next. A `depth` of -1 says
 * that there are categorical splits, and each tree is then walked alone.
 */
export function walkForest(
  roots: usize,
  trees: usize,
  depth: i32,
  reached: usize,
  base: usize,
  outputs: usize,
  outputCount: usize,
): void {
  const bytes: usize = 4 * trees;
  if (depth < 0)
    for (let at: usize = 0; at < bytes; at += 4) store<usize>(reached + at, leafOf(load<usize>(roots + at)));
  else for (let at: usize = 0; at < bytes; at += 4) store<usize>(reached + at, childOf(load<usize>(roots + at)));
  const end = reached + bytes;
  for (let level = 2; level < depth; level++) {
    for (let at = reached; at < end; at += 4) store<usize>(at, childOf(load<usize>(at)));
  }
  // The last step goes with the sum, whose additions wait for each other.
  for (let output: usize = 0; output < outputCount; output++) {
    let sum = load<f64>(base + 8 * output);
    for (let at = reached + 4 * output; at < end; at += 4 * outputCount) sum += load<f32>(childOf(load<usize>(at)), 12);
    store<f64>(outputs + 8 * output, sum);
  }
}
