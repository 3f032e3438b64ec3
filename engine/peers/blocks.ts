/**
 * The blocks of one epoch: runs of neighbouring ranks on one thread. A thread has one block, or a few after a recovery.
 * Messages travel in one batch for each block, so their cost does not grow with the ranks in it.
 *
 * Threads announce their blocks in an epoch's first superstep. Until then, each rank of another thread is taken for a
 * block of its own.
 */
export class Blocks {
  /** The first rank of each of this thread's blocks. */
  readonly own: number[] = [];
  private readonly firsts: Uint32Array;

  /** `held` has this thread's ranks, ascending. */
  constructor(size: number, held: ReadonlySet<number>) {
    this.firsts = new Uint32Array(size).map((_, rank) => rank);
    for (const rank of held) {
      if (held.has(rank - 1)) this.firsts[rank] = this.firsts[rank - 1]!;
      else this.own.push(rank);
    }
  }

  /** Takes the `own` of all threads. */
  learn(all: readonly number[]): void {
    const sorted = all.toSorted((a, b) => a - b);
    sorted.forEach((first, at) => this.firsts.fill(first, first, sorted[at + 1]));
  }

  /** The first rank of the block that `rank` is in. */
  firstOf(rank: number): number {
    return this.firsts[rank]!;
  }
}
