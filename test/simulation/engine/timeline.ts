export interface Owner {
  run(action: () => void): void;
}

interface Entry {
  readonly atMs: number;
  readonly order: number;
  readonly action: () => void;
  readonly owner: Owner | undefined;
}

const isBefore = (a: Entry, b: Entry): boolean => a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

/** Simulated time. Actions run by their time and then in the order in which they were added. */
export class Timeline {
  nowMs = 0;
  private readonly heap: Entry[] = [];
  private added = 0;

  at(atMs: number, action: () => void, owner?: Owner): void {
    const { heap } = this;
    const entry = { atMs, order: this.added++, action, owner };
    let index = heap.length;
    for (; index > 0 && isBefore(entry, heap[(index - 1) >> 1]!); index = (index - 1) >> 1) {
      heap[index] = heap[(index - 1) >> 1]!;
    }
    heap[index] = entry;
  }

  after(delayMs: number, action: () => void): void {
    this.at(this.nowMs + delayMs, action);
  }

  runUntil(untilMs: number): void {
    while (this.heap.length > 0 && this.heap[0]!.atMs <= untilMs) {
      const { atMs, action, owner } = this.takeFirst();
      this.nowMs = atMs;
      if (owner) owner.run(action);
      else action();
    }
    this.nowMs = untilMs;
  }

  private takeFirst(): Entry {
    const { heap } = this;
    const first = heap[0]!;
    const last = heap.pop()!;
    if (heap.length === 0) return first;
    let index = 0;
    for (let child = 1; child < heap.length; index = child, child = 2 * child + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1]!, heap[child]!)) child++;
      if (!isBefore(heap[child]!, last)) break;
      heap[index] = heap[child]!;
    }
    heap[index] = last;
    return first;
  }
}
