/** What the main thread wants of the master's next answers. It lies in shared memory, so the master need not ask. */
export class MasterTerms {
  constructor(readonly cells = new Int32Array(new SharedArrayBuffer(8))) {}

  /** A position that is costly to take would be stored now. */
  get wantsPosition(): boolean {
    return Atomics.load(this.cells, 0) === 1;
  }

  /** No superstep may start without the main thread's word. */
  get mustWait(): boolean {
    return Atomics.load(this.cells, 1) === 1;
  }

  set({ wantsPosition, mustWait }: Pick<MasterTerms, "wantsPosition" | "mustWait">): void {
    Atomics.store(this.cells, 0, Number(wantsPosition));
    Atomics.store(this.cells, 1, Number(mustWait));
  }
}
