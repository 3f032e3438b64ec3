/** The combined value of `count` partitions from `first` on. */
export interface Subtree<Value> {
  readonly first: number;
  readonly count: number;
  readonly value: Value;
}

/**
 * The one binary tree over partition numbers: its nodes are the blocks of 1, 2, 4... partitions that start at a
 * multiple of their size, with the last of each level cut short.
 */
function areSiblings(left: Subtree<unknown>, right: Subtree<unknown>, partitions: number): boolean {
  const isLeftChild = (left.count & (left.count - 1)) === 0 && left.first % (2 * left.count) === 0;
  const fillsParent =
    right.count === left.count || (right.count < left.count && right.first + right.count === partitions);
  return isLeftChild && right.first === left.first + left.count && fillsParent;
}

/** Combines whatever subtrees it is given as far as the tree allows, so that no placement changes the bits. */
export class CombineTree<Value> {
  /** The largest subtrees so far, ascending. */
  readonly subtrees: Subtree<Value>[] = [];

  constructor(
    private readonly partitions: number,
    private readonly combine: (a: Value, b: Value) => Value | Promise<Value>,
  ) {}

  /** Subtrees must come in ascending order. */
  async add(subtree: Subtree<Value>): Promise<void> {
    let right = subtree;
    for (
      let left = this.subtrees.at(-1);
      left && areSiblings(left, right, this.partitions);
      left = this.subtrees.at(-1)
    ) {
      this.subtrees.pop();
      right = {
        first: left.first,
        count: left.count + right.count,
        value: await this.combine(left.value, right.value),
      };
    }
    this.subtrees.push(right);
  }
}

/** The root over ascending subtrees. Partitions that none covers are left out; at least one must be covered. */
export async function combineAll<Value>(
  subtrees: readonly Subtree<Value>[],
  partitions: number,
  combine: (a: Value, b: Value) => Value | Promise<Value>,
): Promise<Value> {
  const tree = new CombineTree<[Value] | undefined>(partitions, async (a, b) =>
    a && b ? [await combine(a[0], b[0])] : (a ?? b),
  );
  let next = 0;
  const skipTo = async (partition: number): Promise<void> => {
    for (; next < partition; next++) await tree.add({ first: next, count: 1, value: undefined });
  };
  for (const { first, count, value } of subtrees) {
    await skipTo(first);
    await tree.add({ first, count, value: [value] });
    next += count;
  }
  await skipTo(partitions);
  return tree.subtrees[0]!.value![0];
}
