// The WebAssembly memory in which the kernels run, and its allocator.
import { LockstepError } from "../../base/errors.js";
import { wasmBase64 } from "./generated/wasm.js";

/** The exports of ./assembly. Every argument is an address, a count or a coefficient. A few return a number. */
type Kernels = Record<
  | "elementwise"
  | "logistic"
  | "tileColumn"
  | `${"addRows" | "axpy" | "dotRows" | "multiply" | "transpose"}${32 | 64}`
  | "repeatRow"
  | "gate"
  | "adamStep"
  | "unpackPoints"
  | "checkChoices"
  | "roundPoints"
  | "chooseCenters"
  | "addToClusters"
  | "sumColumn"
  | "sumSquares"
  | "narrowColumn"
  | "absorbRows"
  | "sumGroups"
  | "gather"
  | "scatterAdd"
  | "advanceRanks"
  | "walkForest"
  | "binColumn"
  | "addToMargins"
  | "directSparse"
  | "takeGradients"
  | "sumLosses"
  | "pickRows"
  | "splitRows"
  | "addToHistogram"
  | "listEntries",
  (...words: number[]) => number
>;

const pageBytes = 65_536;
const addressableBytes = 2 ** 32 - pageBytes;
const cacheLineBytes = 64;
/** The most lasting data in one arena. An arena is freed as a whole, once nothing in it is in use. */
export const arenaBytes = 256 * 2 ** 20;

export const padded = (bytes: number): number => Math.ceil(bytes / cacheLineBytes) * cacheLineBytes;

let compiled: WebAssembly.Module | undefined;
let newest: WeakRef<Arena> | undefined;
let shared: Arena | undefined;

/**
 * A WebAssembly memory and the kernels that work on it. Partitions share arenas because each memory reserves gigabytes
 * of address space, and use several because one cannot pass 4 GiB.
 */
export class Arena {
  readonly kernels: Kernels;
  private readonly memory = new WebAssembly.Memory({ initial: 1 });
  private top = pageBytes;
  /** Nothing beyond this has been handed out, so it is still zero and takes no memory. */
  private reached = pageBytes;

  constructor() {
    compiled ??= new WebAssembly.Module(Buffer.from(wasmBase64, "base64"));
    this.kernels = new WebAssembly.Instance(compiled, { env: { memory: this.memory } }).exports as Kernels;
  }

  /** An arena in which to `keep` this many more bytes. */
  static withCapacity(bytes: number): Arena {
    const arena = newest?.deref();
    if (arena && arena.top + bytes <= arenaBytes) return arena;
    const fresh = new Arena();
    newest = new WeakRef(fresh);
    return fresh;
  }

  /** This thread's arena for kernels that keep nothing between calls. */
  static forScratch(): Arena {
    shared ??= new Arena();
    return shared;
  }

  /**
   * Allocates zeroed regions with these sizes in bytes, for as long as the arena lasts, and returns their addresses.
   */
  keep<Name extends string>(sizes: Record<Name, number>): Record<Name, number> {
    const addresses = this.borrow(sizes);
    for (const name in sizes) this.top += padded(sizes[name]);
    return addresses;
  }

  /** Like `keep`, but the regions last only until the next call of either. Without `clears`, they hold old data. */
  borrow<Name extends string>(sizes: Record<Name, number>, clears = true): Record<Name, number> {
    const addresses = { ...sizes };
    let end = this.top;
    for (const name in sizes) {
      addresses[name] = end;
      end += padded(sizes[name]);
    }
    if (end > addressableBytes) {
      throw new LockstepError(
        "too-large",
        "The model needs over 4 GiB of working memory. Use fewer features or classes, or more --partitions.",
      );
    }
    if (clears) new Uint8Array(this.memory.buffer, this.top, Math.min(end, this.reached) - this.top).fill(0);
    this.reached = Math.max(this.reached, end);
    this.growTo(end);
    return addresses;
  }

  /** This view, like those below, is valid until the next `keep` or `borrow`. */
  doubles(address: number, length: number): Float64Array {
    return new Float64Array(this.memory.buffer, address, length);
  }

  words(address: number, length: number): Uint32Array {
    return new Uint32Array(this.memory.buffer, address, length);
  }

  floats(address: number, length: number): Float32Array {
    return new Float32Array(this.memory.buffer, address, length);
  }

  bytes(address: number, length: number): Uint8Array {
    return new Uint8Array(this.memory.buffer, address, length);
  }

  /** Grows in large steps: V8 counts each growth as a new buffer of the whole size, and collects garbage for it. */
  private growTo(end: number): void {
    const { byteLength } = this.memory.buffer;
    if (end <= byteLength) return;
    const wanted = Math.min(end + Math.min(3 * end, arenaBytes), addressableBytes);
    this.memory.grow(Math.ceil((wanted - byteLength) / pageBytes));
  }
}

/** Memory for a kernel's lasting data. It may lie elsewhere at each use, and is read back from disk in between. */
export interface Region {
  readonly arena: Arena;
  readonly address: number;
  /** Must be told of each write but those that first fill the region. The bytes count from its start. */
  noteChange(start: number, end: number): void;
}

/** Without `clears`, the region may hold old data. */
export type Allocate = (sizeBytes: number, clears?: boolean) => Region;

/** For data that is known to be small: its region stays in memory, in one place. */
export const allocateInMemory: Allocate = (sizeBytes) => {
  const arena = Arena.withCapacity(sizeBytes);
  return { arena, address: arena.keep({ region: sizeBytes }).region, noteChange: () => undefined };
};

/** Arrays of these sizes in bytes, one after the other in a region. */
export class Layout<Name extends string> {
  readonly region: Region;
  private readonly offsets: Record<Name, number>;
  private readonly addresses: Record<Name, number>;
  /** The region's address when `addresses` was made. */
  private base = NaN;

  constructor(
    private readonly sizes: Record<Name, number>,
    allocate: Allocate,
  ) {
    this.offsets = { ...sizes };
    this.addresses = { ...sizes };
    let end = 0;
    for (const name in sizes) {
      this.offsets[name] = end;
      end += padded(sizes[name]);
    }
    this.region = allocate(end);
  }

  /** The address of each array, where the region lies now. */
  get at(): Record<Name, number> {
    const { address } = this.region;
    if (address !== this.base) for (const name in this.offsets) this.addresses[name] = address + this.offsets[name];
    this.base = address;
    return this.addresses;
  }

  noteChange(name: Name): void {
    this.region.noteChange(this.offsets[name], this.offsets[name] + this.sizes[name]);
  }
}
