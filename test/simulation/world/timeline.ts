// Simulated time. A whole seed runs inside one turn of Node's event loop, so no real timer, socket or file can come
// between two of its events. Code that waits for a real one waits for ever, and does so in every replay.
import type { SimulatedProcess } from "./process.js";

/** The lease of every simulated cluster. */
export const leaseMs = 2_000;

interface Event {
  readonly atMs: number;
  readonly order: number;
  /** Undefined once the event has been cancelled. */
  action: (() => void) | undefined;
}

const isBefore = (a: Event, b: Event): boolean => a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

/**
 * Runs promise callbacks and ticks until none is left, and reports unhandled rejections, as Node does between two timers.
 * It does nothing when it is called from a promise callback.
 */
const runPromiseCallbacks = (process as unknown as { _tickCallback: () => void })._tickCallback;

/** Events run by their time, and then in the order in which they were added. */
export class Timeline {
  nowMs = 0;
  /** The date at which the simulation has started. To change it makes every machine's date jump. */
  startUnixMs = Date.UTC(2030, 0, 1);
  /** The process whose code is running, or ran last. */
  running: SimulatedProcess | undefined;
  private readonly heap: Event[] = [];
  private added = 0;

  at(atMs: number, action: () => void): Event {
    const { heap } = this;
    const event = { atMs, order: this.added++, action };
    let index = heap.length;
    for (; index > 0 && isBefore(event, heap[(index - 1) >> 1]); index = (index - 1) >> 1) {
      heap[index] = heap[(index - 1) >> 1];
    }
    heap[index] = event;
    return event;
  }

  after(delayMs: number, action: () => void): Event {
    return this.at(this.nowMs + delayMs, action);
  }

  /** Runs `action` as code of `owner`, with all the promise callbacks that follow from it. */
  perform(owner: SimulatedProcess, action: () => void): void {
    this.running = owner;
    action();
    runPromiseCallbacks();
  }

  /** It must not be called from a promise callback. */
  runUntil(untilMs: number): void {
    while (this.heap.length > 0 && this.heap[0].atMs <= untilMs) {
      const { atMs, action } = this.takeFirst();
      this.nowMs = atMs;
      action?.();
    }
    this.nowMs = untilMs;
  }

  private takeFirst(): Event {
    const { heap } = this;
    const first = heap[0];
    const last = heap.pop();
    if (heap.length === 0) return first;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
      if (!isBefore(heap[child], last)) break;
      heap[index] = heap[child];
      index = child;
    }
    heap[index] = last;
    return first;
  }
}
