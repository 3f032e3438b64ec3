// Buffers that readers use again and again. V8 lets tens of megabytes of dead buffers pile up before it collects them,
// which a small container cannot afford.

/** A little over a power of two, so that pages of just under and just over 1 MiB are of one size class. */
const minBytes = 4200;
const classesPerDoubling = 16;
/** Beyond this, the free buffers are left to the garbage collector, since their sizes may not be asked for again. */
const maxFreeBytes = 64 * 2 ** 20;

const classOf = (bytes: number): number => Math.ceil(classesPerDoubling * Math.log2(Math.max(1, bytes / minBytes)));

const capacityOf = (sizeClass: number): number => Math.floor(minBytes * 2 ** (sizeClass / classesPerDoubling));

export class BufferPool {
  /** By size class. */
  private free: (ArrayBufferLike[] | undefined)[] = [];
  private freeBytes = 0;

  /** Bytes of any content, aligned for every kind of typed array. */
  take(length: number): Uint8Array {
    const smallest = classOf(length);
    // A free buffer of up to twice the size will do.
    for (let sizeClass = smallest; sizeClass <= smallest + classesPerDoubling; sizeClass++) {
      const buffer = this.free[sizeClass]?.pop();
      if (buffer === undefined) continue;
      this.freeBytes -= buffer.byteLength;
      return new Uint8Array(buffer, 0, length);
    }
    return new Uint8Array(Buffer.allocUnsafeSlow(capacityOf(smallest)).buffer, 0, length);
  }

  /** Takes back the buffer behind any view of what `take` gave. No view of it may be used after that. */
  release({ buffer }: ArrayBufferView): void {
    if (this.freeBytes > maxFreeBytes) {
      this.freeBytes = 0;
      this.free = [];
    }
    const sizeClass = classOf(buffer.byteLength);
    this.free[sizeClass] ??= [];
    this.free[sizeClass].push(buffer);
    this.freeBytes += buffer.byteLength;
  }
}

let shared: WeakRef<BufferPool> | undefined;

/** The pool of this thread's readers. It is collected once none of them holds it. */
export function sharedPool(): BufferPool {
  const pool = shared?.deref() ?? new BufferPool();
  shared = new WeakRef(pool);
  return pool;
}
