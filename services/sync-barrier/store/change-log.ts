import { storeLimits } from "./limits.js";
import type { WatchRequest } from "./requests.js";
import type { WatchEvent } from "./store.js";

export interface Change {
  readonly kind: "created" | "changed" | "deleted";
  readonly path: string;
}

/** A place in the store's history. A new generation begins wherever history may have been lost. */
export interface Mark {
  readonly generation: string;
  /** The number of the latest change. */
  readonly position: number;
}

interface Sleeper {
  wants(path: string): boolean;
  /** `skipTo` is given when no change up to that position was wanted. */
  wake(skipTo?: number): void;
}

const cursorOf = ({ generation, position }: Mark): string => `${generation}:${position}`;

function markOf(cursor = ""): Mark | undefined {
  const match = /^(.+):(\d{1,15})$/.exec(cursor);
  return match ? { generation: match[1]!, position: Number(match[2]) } : undefined;
}

function covering({ path, depth }: WatchRequest): (changed: string) => boolean {
  const prefix = path === "/" ? path : `${path}/`;
  return (changed) =>
    changed === path || (changed.startsWith(prefix) && changed.slice(prefix.length).split("/").length <= depth);
}

/** The latest changes, in memory. Watches read from it at their own pace, so a slow one holds no queue. */
export class ChangeLog {
  private readonly ring: Change[] = [];
  private readonly sleepers = new Set<Sleeper>();
  private generation = "";
  private position = 0;
  /** The earliest position from which every later change is in the ring. */
  private floor = 0;
  private isClosed = false;

  get head(): Mark {
    return { generation: this.generation, position: this.position };
  }

  /** Forgets every change, and goes on after `mark`. */
  restart(mark: Mark): void {
    this.generation = mark.generation;
    this.position = this.floor = mark.position;
    this.wakeAll();
  }

  append(change: Change): void {
    for (const sleeper of this.sleepers) if (sleeper.wants(change.path)) sleeper.wake(this.position);
    this.ring[++this.position % storeLimits.changes] = change;
    this.floor = Math.max(this.floor, this.position - storeLimits.changes);
  }

  /** Ends every watch. */
  close(): void {
    this.isClosed = true;
    this.wakeAll();
  }

  async *watch(request: WatchRequest, signal: AbortSignal): AsyncGenerator<WatchEvent> {
    const wants = covering(request);
    let mark = markOf(request.cursor);
    while (!signal.aborted && !this.isClosed) {
      if (mark?.generation !== this.generation || mark.position < this.floor || mark.position > this.position) {
        mark = this.head;
        yield { kind: "reset", cursor: cursorOf(mark) };
      } else if (mark.position === this.position) {
        mark = { ...mark, position: (await this.sleep(wants, signal)) ?? mark.position };
      } else {
        mark = { ...mark, position: mark.position + 1 };
        const change = this.ring[mark.position % storeLimits.changes]!;
        if (wants(change.path)) yield { ...change, cursor: cursorOf(mark) };
      }
    }
  }

  private sleep(wants: Sleeper["wants"], signal: AbortSignal): Promise<number | undefined> {
    return new Promise((resolve) => {
      const abort = (): void => sleeper.wake();
      const sleeper: Sleeper = {
        wants,
        wake: (skipTo) => {
          this.sleepers.delete(sleeper);
          signal.removeEventListener("abort", abort);
          resolve(skipTo);
        },
      };
      this.sleepers.add(sleeper);
      signal.addEventListener("abort", abort);
    });
  }

  private wakeAll(): void {
    for (const sleeper of this.sleepers) sleeper.wake();
  }
}
