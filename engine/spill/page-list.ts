// A partition's data as lists of pages, which are gone through in order while the next page is read ahead.
import type { BatchLimits } from "../../io/input/records/batch-limits.js";
import type { Allocate } from "../kernels/arena.js";
import type { Page, PagePool } from "./page-pool.js";

/** What the partitions of one thread share. */
export interface Paging {
  readonly pool: PagePool;
  /** They decide the order of sums, and so are the same at any budget. */
  readonly batchLimits: BatchLimits;
}

/** By pool, the list whose pages were gone through last. */
const latestLists = new WeakMap<PagePool, PageList<unknown>>();

/** Items that each keep their data in one page, and may use it only while they are being made or visited. */
export class PageList<Item> {
  private readonly pages: Page[] = [];
  private readonly items: Item[] = [];
  /** The list that came after this one the last time: that of the thread's next partition, or of its first. */
  private following: PageList<unknown> | undefined;

  constructor(
    private readonly pool: PagePool,
    private readonly isCold: boolean,
  ) {}

  get length(): number {
    return this.items.length;
  }

  /** `make` must call `allocate` once. */
  add(make: (allocate: Allocate) => Item): void {
    let page: Page | undefined;
    const allocate: Allocate = (sizeBytes, clears = true) => {
      page = this.pool.create(sizeBytes, this.isCold, clears);
      this.pages.push(page);
      return page;
    };
    try {
      this.items.push(make(allocate));
    } finally {
      if (page) this.pool.unpin(page);
    }
  }

  /** The item alone, whose page may be on disk. */
  itemAt(index: number): Item {
    return this.items[index]!;
  }

  async visit<Value>(index: number, use: (item: Item) => Value | Promise<Value>): Promise<Value> {
    const { pool, pages } = this;
    const page = pages[index]!;
    const before = latestLists.get(pool);
    if (before && index === 0) before.following = this;
    latestLists.set(pool, this);
    pool.pin(page);
    try {
      const next = pages[index + 1] ?? this.following?.pages[0];
      if (next) pool.readAhead(next);
      if (page.reading) await pool.waitFor(page.reading);
      return await use(this.items[index]!);
    } finally {
      pool.unpin(page);
    }
  }

  async each(use: (item: Item, index: number) => void | Promise<void>): Promise<void> {
    for (let index = 0; index < this.length; index++) await this.visit(index, (item) => use(item, index));
  }

  /** Fills `target` from the byte `start` of a page on, and reads no more than that from the disk. */
  copyPart(index: number, start: number, target: Uint8Array): Promise<void> {
    return this.pool.copyPart(this.pages[index]!, start, target);
  }

  /** Frees one item's page, which must not be visited again. */
  freeAt(index: number): void {
    this.pool.free(this.pages[index]!);
  }

  /** Makes the pages that it has cold. */
  cool(): void {
    for (const page of this.pages) page.isCold = true;
  }

  free(): void {
    for (const page of this.pages.splice(0)) this.pool.free(page);
    this.items.length = 0;
  }
}

/** The lists of one partition, which are freed together when it moves away. */
export class PartitionPages {
  private readonly lists: PageList<unknown>[] = [];
  readonly batchLimits: BatchLimits;

  constructor(private readonly paging: Paging) {
    this.batchLimits = paging.batchLimits;
  }

  /** A cold list is seldom gone through, and gives its memory up to the others. */
  newList<Item>(heat: "hot" | "cold" = "hot"): PageList<Item> {
    const list = new PageList<Item>(this.paging.pool, heat === "cold");
    this.lists.push(list);
    return list;
  }

  cool(): void {
    for (const list of this.lists) list.cool();
  }

  free(): void {
    for (const list of this.lists) list.free();
  }
}
