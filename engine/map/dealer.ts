// Which rows of a map job are still to do, who holds which, and who gets which next. It is pure: it knows no clock.
import { LockstepError } from "../../base/errors.js";
import type { Chunk, Crash, Demand, Piece } from "./messages.js";
import { indexAfter, RangeSet, sizeOf, type Range } from "./range-set.js";
import { afterCrash, suspectsIn, type SuspectRows } from "./suspects.js";

/** The dealer's part of a commit. A row that is in none of these is done. */
export interface SavedDeal {
  readonly pending: readonly Range[];
  readonly suspects: readonly SuspectRows[];
  readonly containers: readonly {
    readonly id: string;
    readonly held: readonly Range[];
    readonly suspect?: SuspectRows;
  }[];
}

interface Thread {
  readonly container: Container;
  demand: Demand;
  dealtRows: number;
  /** Where its last piece ended. It reads on from there at no cost. */
  next: number;
}

interface Container {
  readonly id: string;
  readonly held: RangeSet;
  /** Set while it holds nothing else. */
  suspect?: SuspectRows;
}

const noDemand: Demand = { rows: 0, rowsNeeded: 0, permits: 0, permitsReceived: 0 };

export class Dealer {
  /** Rows from this one on are not dealt. */
  limit = Infinity;
  private pending: RangeSet;
  private suspects: SuspectRows[] = [];
  private readonly containers: Container[];
  private readonly threads: Thread[];

  constructor(
    private readonly chunks: readonly Chunk[],
    private readonly batchSize: number,
    containerIds: readonly string[],
    threadsInEach: number,
  ) {
    this.pending = new RangeSet([{ start: 0, end: chunks.at(-1)?.end ?? 0 }]);
    this.containers = containerIds.map((id) => ({ id, held: new RangeSet() }));
    this.threads = this.containers.flatMap((container) =>
      Array.from({ length: threadsInEach }, () => ({ container, demand: noDemand, dealtRows: 0, next: -1 })),
    );
  }

  /**
   * Goes on from a commit. With `isExact`, each piece was committed before it was dealt, so what a container that has
   * crashed held in the commit is suspect.
   */
  restore({ pending, suspects, containers }: SavedDeal, crashes: readonly Crash[], isExact: boolean): void {
    this.pending = new RangeSet(pending);
    this.suspects = [...suspects];
    for (const { id, held, suspect } of containers) {
      const crash = crashes.find(({ containerId }) => containerId === id)?.message;
      for (const range of held) {
        if (suspect && crash !== undefined)
          this.suspects.push(...afterCrash({ ...suspect, ...range }, crash, this.batchSize));
        else if (suspect) this.suspects.push({ ...suspect, ...range });
        else if (isExact && crash !== undefined) this.suspects.push(...suspectsIn(range, this.batchSize));
        else this.pending.add(range);
      }
    }
    this.suspects.sort((a, b) => a.start - b.start);
  }

  save(): SavedDeal {
    const containers = this.containers.map(({ id, held, suspect }) => ({ id, held: held.ranges, suspect }));
    return { pending: this.pending.ranges, suspects: this.suspects, containers };
  }

  get hasSuspects(): boolean {
    return this.suspects.length > 0 || this.containers.some(({ suspect }) => suspect);
  }

  get isAnyHeld(): boolean {
    return this.containers.some(({ held }) => held.size > 0);
  }

  /** True if all rows before `limit` are done. */
  get isDone(): boolean {
    const firsts = [this.pending.ranges[0], ...this.suspects, ...this.containers.map(({ held }) => held.ranges[0])];
    return firsts.every((range) => !range || range.start >= this.limit);
  }

  noteDemand(thread: number, demand: Demand): void {
    this.threads[thread]!.demand = demand;
  }

  /** A thread no longer holds some rows. Unless they are done, they are dealt again. */
  takeBack(thread: number, { start, end }: Range, { isDone }: { isDone: boolean }): void {
    const own = this.threads[thread]!;
    const { container } = own;
    const { held, suspect } = container;
    if (held.remove({ start, end }) !== end - start) {
      throw new LockstepError("internal", `Container ${container.id} has answered for rows that it does not hold.`);
    }
    if (held.size === 0) container.suspect = undefined;
    if (isDone) return;
    if (own.next === end) own.next = start;
    if (suspect && start < this.limit) this.suspects.unshift({ ...suspect, start, end });
    else this.pending.add({ start, end });
  }

  /** The new pieces of each thread that gets any. Those that have nothing to do come first, and share evenly. */
  deal(): Map<number, Piece[]> {
    const dealt = new Map<number, Piece[]>();
    const threads = [...this.threads.entries()];
    const hasFreeSlot = ([, { demand, dealtRows }]: [number, Thread]): boolean => demand.rowsNeeded > dealtRows;
    const busy = threads.filter((entry) => !hasFreeSlot(entry));
    const firstShare = Math.ceil(this.pending.size / threads.length);
    for (const [number, thread] of threads.filter(hasFreeSlot)) {
      dealt.set(number, this.dealSuspect(thread) ?? this.dealRows(thread, firstShare));
    }
    // The last few rows are kept for whichever threads come free.
    const secondShare = Math.floor(this.pending.size / threads.length);
    for (const [number, thread] of busy) dealt.set(number, this.dealRows(thread, secondShare));
    return new Map([...dealt].filter(([, pieces]) => pieces.length > 0));
  }

  private dealSuspect(thread: Thread): Piece[] | undefined {
    const at = thread.container.held.size === 0 ? this.suspects.findIndex(({ start }) => start < this.limit) : -1;
    if (at < 0) return undefined;
    const [suspect] = this.suspects.splice(at, 1) as [SuspectRows];
    thread.container.suspect = suspect;
    const pieces: Piece[] = [];
    for (let { start } = suspect; start < suspect.end; start = pieces.at(-1)!.end) {
      pieces.push({ ...this.give(thread, start, suspect.end), crash: suspect.crash });
    }
    return pieces;
  }

  private dealRows(thread: Thread, share: number): Piece[] {
    const pieces: Piece[] = [];
    let wanted = thread.container.suspect ? 0 : Math.min(share, thread.demand.rows - thread.dealtRows);
    while (wanted > 0) {
      const start = this.startFor(thread, wanted);
      if (start === undefined) break;
      const end = Math.min(this.pending.holding(start)!.end, this.alignUp(start + wanted), this.limit);
      const piece = this.give(thread, start, end);
      this.pending.remove(piece);
      pieces.push(piece);
      wanted -= sizeOf(piece);
    }
    return pieces;
  }

  /** Makes a piece of the rows from `start` up to `wantedEnd`, or up to the end of their chunk. */
  private give(thread: Thread, start: number, wantedEnd: number): Piece {
    const { chunks } = this;
    const home = chunks[indexAfter(chunks, start - (start % this.batchSize))]!;
    const end = Math.min(wantedEnd, this.alignUp(home.end));
    thread.container.held.add({ start, end });
    thread.dealtRows += end - start;
    thread.next = end;
    const own = chunks.slice(indexAfter(chunks, start), indexAfter(chunks, end - 1) + 1);
    return { start, end, partition: home.partition, chunks: own };
  }

  /**
   * Where a thread goes on: where it stands, or else at the first rows or chunk that no other is about to read, or else
   * in the middle of the longest range. So the threads work near the front of the input, and seldom read the same chunk.
   */
  private startFor(thread: Thread, wanted: number): number | undefined {
    const { pending, limit, chunks } = this;
    if (thread.next < limit && pending.holding(thread.next)?.start === thread.next) return thread.next;
    const claimed = new Set(this.threads.map(({ next }) => next));
    let longest: Range | undefined;
    for (const range of pending.ranges) {
      const { start } = range;
      if (start >= limit) break;
      if (!claimed.has(start)) return start;
      const end = Math.min(range.end, limit);
      const nextChunk = this.alignUp(chunks[indexAfter(chunks, start)]!.end);
      if (nextChunk < end) return nextChunk;
      if (!longest || end - start > sizeOf(longest)) longest = { start, end };
    }
    if (!longest) return undefined;
    const middle = this.alignUp(
      Math.max(longest.start, longest.end - Math.max(wanted, Math.ceil(sizeOf(longest) / 2))),
    );
    return middle < longest.end ? middle : longest.start;
  }

  private alignUp(row: number): number {
    return this.batchSize * Math.ceil(row / this.batchSize);
  }
}
