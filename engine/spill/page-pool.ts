// A thread's data as pages, of which a budget stays in memory and the rest lies in a file.
//
// Pages lie in the kernels' own memory, so a kernel runs on one where it is, and a read from the file needs no copy.
// Supersteps go through the same pages in the same order. Evicting the page that was used longest ago would then evict
// each one just before its turn, so the pool evicts the one that was used last: most pages in memory stay there, and
// the others stream through the room of two.
import { blockBytes } from "../../io/storage/nameless-file.js";
import { Arena, arenaBytes, padded, type Region } from "../kernels/arena.js";
import { FreeList } from "./free-list.js";
import { alignmentOf, type SpillFile } from "./spill-file.js";

/** The part of one arena that holds pages. Its memory is never given back, only reused. */
interface Extent {
  readonly arena: Arena;
  readonly gaps: FreeList;
  /** True if it lies beyond the budget. */
  readonly isOverdraft: boolean;
  /** Nothing beyond this has been handed out, so it is still zero. */
  reached: number;
}

interface Place {
  readonly extent: Extent;
  readonly address: number;
}

/** All but small pages fill whole blocks, and so can be read past the page cache. */
const pageSizeFor = (bytes: number): number =>
  bytes < 16 * blockBytes ? padded(Math.max(1, bytes)) : blockBytes * Math.ceil(bytes / blockBytes);

function newExtent(sizeBytes: number, isOverdraft: boolean): Extent {
  const arena = new Arena();
  const start = arena.keep({ pages: sizeBytes }).pages;
  return { arena, gaps: new FreeList(start, start + sizeBytes), reached: start, isOverdraft };
}

function placeIn(extent: Extent, sizeBytes: number): Place | undefined {
  const address = extent.gaps.take(sizeBytes, alignmentOf(sizeBytes));
  return address === undefined ? undefined : { extent, address };
}

/** Its `arena` and `address` hold only while it is pinned. The pool keeps its members. */
export class Page implements Region {
  place: Place | undefined;
  /** Where the file has it, once it has been evicted. */
  position: number | undefined;
  /** The bytes that differ from those in the file. */
  changed: { start: number; end: number } | undefined;
  /** The read that is filling `place`. */
  reading: Promise<void> | undefined;
  /** While it has any, it stays where it is. */
  pins = 0;
  lastUse = 0;
  isFreed = false;

  /** A cold page is seldom used, and is evicted before any other. */
  constructor(
    readonly sizeBytes: number,
    public isCold: boolean,
  ) {}

  get arena(): Arena {
    return this.place!.extent.arena;
  }

  get address(): number {
    return this.place!.address;
  }

  get bytes(): Uint8Array {
    return this.arena.bytes(this.address, this.sizeBytes);
  }

  /** True if it can be used without a wait. */
  get isReady(): boolean {
    return this.place !== undefined && this.reading === undefined;
  }

  noteChange(start: number, end: number): void {
    if (this.position === undefined) return;
    this.changed = { start: Math.min(start, this.changed?.start ?? start), end: Math.max(end, this.changed?.end ?? 0) };
  }
}

const rankOf = ({ place, isCold }: Page): number => (place!.extent.isOverdraft ? 2 : Number(isCold));

const evictsBefore = (a: Page, b: Page): boolean => (rankOf(a) - rankOf(b) || a.lastUse - b.lastUse) > 0;

/** Hears when a thread begins to stand still for its disk, and when that ends. */
export interface DiskWaits {
  begin(): void;
  end(): void;
}

/** Each arena has its own scratch space for the kernels, so a large budget gets large extents. */
const maxExtentBytes = 6 * arenaBytes;

export class PagePool {
  private readonly extents: Extent[] = [];
  /** An overdraft lasts only while a page or a kernel uses its arena. */
  private overdrafts: WeakRef<Arena>[] = [];
  private readonly overdraftIn = new WeakMap<Arena, Extent>();
  private readonly pages = new Set<Page>();
  private readonly resident = new Set<Page>();
  private extentBytes = 0;
  private liveBytes = 0;
  private peakLiveBytes = 0;
  private largestPageBytes = 0;
  private uses = 0;

  constructor(
    private readonly budgetBytes: number,
    private readonly file: SpillFile,
    private readonly waits?: DiskWaits,
  ) {}

  /** The most that has lain in the file. */
  get spilledBytes(): number {
    return this.file.peakBytes;
  }

  /** A budget at which nothing would have spilled so far. Each extent may have gaps that are too small for a page. */
  get neededBytes(): number {
    return this.peakLiveBytes + 2 * this.largestPageBytes * Math.ceil(this.peakLiveBytes / arenaBytes);
  }

  /** A new page, which is pinned. Without `clears`, it holds old data. */
  create(sizeBytes: number, isCold: boolean, clears: boolean): Page {
    const page = new Page(pageSizeFor(sizeBytes), isCold);
    this.putAt(page, this.findRoom(page.sizeBytes) ?? this.overdraw(page.sizeBytes), clears);
    page.pins++;
    this.pages.add(page);
    this.liveBytes += page.sizeBytes;
    this.peakLiveBytes = Math.max(this.peakLiveBytes, this.liveBytes);
    this.largestPageBytes = Math.max(this.largestPageBytes, sizeBytes);
    return page;
  }

  /** Keeps a page in memory until `unpin`. It is ready once its `reading`, if it has any, has ended. */
  pin(page: Page): void {
    if (!page.place) this.startReading(page, this.findRoom(page.sizeBytes) ?? this.overdraw(page.sizeBytes));
    page.pins++;
  }

  unpin(page: Page): void {
    page.pins--;
    page.lastUse = ++this.uses;
    if (page.isFreed && page.pins === 0) this.remove(page);
  }

  /** Starts to read a page that will soon be pinned, if the budget has room for it. */
  readAhead(page: Page): void {
    const place = page.place || page.isFreed ? undefined : this.findRoom(page.sizeBytes);
    if (place) this.startReading(page, place);
  }

  /** Waits for a read from the file. */
  async waitFor(reading: Promise<void>): Promise<void> {
    this.waits?.begin();
    try {
      await reading;
    } finally {
      this.waits?.end();
    }
  }

  /** Fills `target` with a part of a page. A page that is on disk stays there. */
  async copyPart(page: Page, start: number, target: Uint8Array): Promise<void> {
    if (page.isReady) return target.set(page.arena.bytes(page.address + start, target.length));
    // A page that is not ready has no changes that the file lacks.
    return this.waitFor(this.file.read(target, page.position! + start));
  }

  free(page: Page): void {
    if (page.isFreed) return;
    page.isFreed = true;
    if (page.pins === 0) this.remove(page);
  }

  /** Frees all pages, which closes the file. */
  close(): void {
    for (const page of this.pages) this.free(page);
  }

  private remove(page: Page): void {
    this.pages.delete(page);
    if (page.place) this.vacate(page);
    if (page.position !== undefined) this.file.remove(page.position, page.sizeBytes);
    this.liveBytes -= page.sizeBytes;
  }

  private putAt(page: Page, place: Place, clears: boolean): void {
    const { extent, address } = place;
    const usedBytes = Math.min(page.sizeBytes, extent.reached - address);
    if (clears && usedBytes > 0) extent.arena.bytes(address, usedBytes).fill(0);
    extent.reached = Math.max(extent.reached, address + page.sizeBytes);
    page.place = place;
    this.resident.add(page);
  }

  private vacate(page: Page): void {
    page.place!.extent.gaps.give(page.address, page.sizeBytes);
    page.place = undefined;
    this.resident.delete(page);
  }

  /** An arena may grow meanwhile, which leaves its memory where it is. */
  private startReading(page: Page, place: Place): void {
    this.putAt(page, place, false);
    page.pins++;
    const end = (hasFailed: boolean): void => {
      page.reading = undefined;
      if (hasFailed) this.vacate(page);
      page.pins--;
      if (page.isFreed && page.pins === 0) this.remove(page);
    };
    page.reading = this.file.read(page.bytes, page.position!, page.sizeBytes % blockBytes === 0).then(
      () => end(false),
      (error: unknown) => {
        end(true);
        throw error;
      },
    );
    // If nobody waits for a read that fails, the page is read again when it is needed.
    page.reading.catch(() => undefined);
  }

  /** Undefined if pinned pages leave no gap of this size within the budget. */
  private findRoom(sizeBytes: number): Place | undefined {
    for (const extent of this.extents) {
      const place = placeIn(extent, sizeBytes);
      if (place) return place;
    }
    const leftBytes = this.budgetBytes - this.extentBytes;
    if (sizeBytes <= leftBytes) {
      const wantedBytes = Math.max(arenaBytes, Math.min(3 * this.extentBytes, maxExtentBytes));
      const extentBytes = Math.max(sizeBytes, Math.min(leftBytes, wantedBytes));
      this.extents.push(newExtent(extentBytes, false));
      this.extentBytes += extentBytes;
      return placeIn(this.extents.at(-1)!, sizeBytes);
    }
    for (let victim = this.nextVictim(); victim; victim = this.nextVictim()) {
      const { extent } = victim.place!;
      this.evict(victim);
      const place = extent.isOverdraft ? undefined : placeIn(extent, sizeBytes);
      if (place) return place;
    }
    return undefined;
  }

  /** Goes past the budget, with a little room to spare, so that the next such page can use the same memory. */
  private overdraw(sizeBytes: number): Place {
    this.overdrafts = this.overdrafts.filter((arena) => arena.deref());
    for (const arena of this.overdrafts) {
      const place = placeIn(this.overdraftIn.get(arena.deref()!)!, sizeBytes);
      if (place) return place;
    }
    const extent = newExtent(padded(1.25 * sizeBytes), true);
    this.overdrafts.push(new WeakRef(extent.arena));
    this.overdraftIn.set(extent.arena, extent);
    return placeIn(extent, sizeBytes)!;
  }

  private nextVictim(): Page | undefined {
    let victim: Page | undefined;
    for (const page of this.resident) if (page.pins === 0 && (!victim || evictsBefore(page, victim))) victim = page;
    return victim;
  }

  private evict(page: Page): void {
    const { bytes, changed, position } = page;
    this.waits?.begin();
    try {
      if (position === undefined) page.position = this.file.add(bytes);
      else if (changed) this.file.write(bytes.subarray(changed.start, changed.end), position + changed.start);
    } finally {
      this.waits?.end();
    }
    page.changed = undefined;
    this.vacate(page);
  }
}
