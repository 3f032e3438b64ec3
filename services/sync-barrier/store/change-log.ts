import { storeLimits, type WatchEvent, type WatchRequest } from "./store.js";

export interface Change {
  readonly kind: "created" | "changed" | "deleted";
  readonly path: string;
}

/** A place in the store's history. A new generation begins wherever history may have been lost. */
export interface LogPosition {
  readonly generation: string;
  /** The number of the latest change. */
  readonly position: number;
}

interface Waiter {
  wants(path: string): boolean;
  /** `skipTo` is given when no change up to that position was wanted. */
  wake(skipTo?: number): void;
}

const cursorOf = ({ generation, position }: LogPosition): string => `${generation}:${position}`;

function parseCursor(cursor = ""): LogPosition | undefined {
  const match = /^(.+):(\d{1,15})$/.exec(cursor);
  return match ? { generation: match[1]!, position: Number(match[2]) } : undefined;
}

function pathFilter({ path, depth }: WatchRequest): (changed: string) => boolean {
  const prefix = path === "/" ? path : `${path}/`;
  return (changed) =>
    changed === path || (changed.startsWith(prefix) && changed.slice(prefix.length).split("/").length <= depth);
}

/** The latest changes, in memory. Watches read from it at their own pace, so a slow one holds no queue. */
export class ChangeLog {
  private readonly ring: Change[] = [];
  private readonly waiters = new Set<Waiter>();
  private generation = "";
  private position = 0;
  /** The earliest position from which every later change is in the ring. */
  private oldestPosition = 0;
  private isClosed = false;

  get head(): LogPosition {
    return { generation: this.generation, position: this.position };
  }

  /** Forgets every change, and goes on after `at`. */
  restart(at: LogPosition): void {
    this.generation = at.generation;
    this.position = at.position;
    this.oldestPosition = at.position;
    this.wakeAll();
  }

  append(change: Change): void {
    for (const waiter of this.waiters) if (waiter.wants(change.path)) waiter.wake(this.position);
    this.position++;
    this.ring[this.position % storeLimits.changes] = change;
    this.oldestPosition = Math.max(this.oldestPosition, this.position - storeLimits.changes);
  }

  /** Ends every watch. */
  close(): void {
    this.isClosed = true;
    this.wakeAll();
  }

  async *watch(request: WatchRequest, signal: AbortSignal): AsyncGenerator<WatchEvent> {
    const wants = pathFilter(request);
    let at = parseCursor(request.cursor);
    while (!signal.aborted && !this.isClosed) {
      if (at?.generation !== this.generation || at.position < this.oldestPosition || at.position > this.position) {
        at = this.head;
        yield { kind: "reset", cursor: cursorOf(at) };
      } else if (at.position === this.position) {
        at = { ...at, position: (await this.waitForChange(wants, signal)) ?? at.position };
      } else {
        at = { ...at, position: at.position + 1 };
        const change = this.ring[at.position % storeLimits.changes]!;
        if (wants(change.path)) yield { ...change, cursor: cursorOf(at) };
      }
    }
  }

  private waitForChange(wants: Waiter["wants"], signal: AbortSignal): Promise<number | undefined> {
    return new Promise((resolve) => {
      const abort = (): void => waiter.wake();
      const waiter: Waiter = {
        wants,
        wake: (skipTo) => {
          this.waiters.delete(waiter);
          signal.removeEventListener("abort", abort);
          resolve(skipTo);
        },
      };
      this.waiters.add(waiter);
      signal.addEventListener("abort", abort);
    });
  }

  private wakeAll(): void {
    for (const waiter of this.waiters) waiter.wake();
  }
}
