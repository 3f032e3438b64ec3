import { LockstepError } from "../../base/errors.js";
import { childScope } from "../../base/scope.js";
import type { ValueRef } from "../../engine/runtime/exchange.js";
import { allocate, copy, free } from "./memory.js";
import type { MemoryFile } from "./shared-files.js";

export const gone = (): LockstepError => new LockstepError("not-found", "The value is no longer held.");

/** Made once: every value ends by being dropped, and an error costs a stack trace. */
const dropped = gone();

/** One value's bytes. They may be asked for before they exist, and passed on while they are still arriving. */
export class HeldValue {
  bytes: Uint8Array | undefined;
  /** How many of `bytes` are there. */
  filled = 0;
  /** Where the value lies, if it came as a file. `bytes` are then read only for a puller that cannot open it. */
  file: MemoryFile | undefined;
  /** True once a thread has been asked to make it, or a pull has been started for it. */
  isRequested = false;
  /** A copy that this container's threads share. */
  private shared: Promise<Uint8Array> | undefined;
  /** Each is woken once more than `offset` bytes are there, or all of them, or once the value is dropped. */
  private readonly waiters: { offset: number; wake: () => void }[] = [];
  private readonly scope = childScope();
  private users = 0;
  private reading: Promise<void> | undefined;

  constructor(readonly superstep: number) {}

  /** Aborts when it is dropped. */
  get signal(): AbortSignal {
    return this.scope.signal;
  }

  get isWhole(): boolean {
    return this.filled === this.bytes?.length;
  }

  put(bytes: Uint8Array): void {
    if (this.signal.aborted) return free(bytes);
    this.bytes = bytes;
    this.grow(bytes.length);
  }

  putFile(file: MemoryFile): void {
    if (this.signal.aborted) return file.close();
    this.file = file;
    this.wakeAll();
  }

  /** Sees to it that `bytes` come, also if the value lies in a file. */
  async readFile(): Promise<void> {
    this.reading ??= this.file?.read(false).then((bytes) => this.put(bytes));
    await this.reading;
  }

  /** Makes room for bytes that are about to arrive. */
  expect(size: number, isShared: boolean): void {
    this.bytes ??= allocate(size, isShared);
  }

  grow(byteLength: number): void {
    this.filled += byteLength;
    if (this.isWhole || this.waiters.some(({ offset }) => offset < this.filled)) this.wakeAll();
  }

  /** Resolves once more than `offset` bytes are there, or the whole value in either form. */
  async past(offset: number): Promise<void> {
    while (this.filled <= offset && !this.isWhole && !this.file) {
      if (this.signal.aborted) throw gone();
      await new Promise<void>((wake) => this.waiters.push({ offset, wake }));
    }
  }

  /** The whole value as bytes that are the caller's own or, if `isShared`, those of all its container's threads. */
  copy(isShared: boolean): Promise<Uint8Array> {
    return this.use(async () => {
      await this.past(Infinity);
      const { file, bytes } = this;
      if (isShared && bytes?.buffer instanceof SharedArrayBuffer) return bytes;
      const make = (): Promise<Uint8Array> => file?.read(isShared) ?? copy(bytes!, isShared);
      if (!isShared) return make();
      this.shared ??= make();
      return this.shared;
    });
  }

  /** The whole value, which the store gives up. */
  takeAway(): Promise<Uint8Array> {
    return this.use(async () => {
      await this.past(Infinity);
      if (this.signal.aborted) throw gone();
      const { file, bytes } = this;
      this.bytes = undefined;
      this.drop();
      return file?.read(false) ?? bytes!;
    });
  }

  /** Keeps the bytes in memory for as long as `action` runs, also if the value is dropped. */
  async use<Value>(action: () => Promise<Value>): Promise<Value> {
    if (this.signal.aborted) throw gone();
    this.users++;
    try {
      return await action();
    } finally {
      this.users--;
      if (this.users === 0 && this.signal.aborted) this.drop();
    }
  }

  drop(): void {
    this.scope.abort(dropped);
    this.wakeAll();
    if (this.users > 0) return;
    // A socket may yet read into bytes that are not whole.
    if (this.isWhole) free(this.bytes);
    this.file?.close();
    this.bytes = undefined;
    this.shared = undefined;
    this.file = undefined;
  }

  private wakeAll(): void {
    for (const { wake } of this.waiters.splice(0)) wake();
  }
}

/** The values that a container holds or awaits in one epoch. */
export class ValueStore {
  private readonly values = new Map<string, HeldValue>();
  private superstep = -1;

  /** A value of an earlier superstep comes dropped. */
  heldValue({ producer, superstep, name }: ValueRef): HeldValue {
    const key = `${producer} ${superstep} ${name}`;
    const held = this.values.get(key) ?? new HeldValue(superstep);
    if (superstep < this.superstep) held.drop();
    else this.values.set(key, held);
    return held;
  }

  /** Drops what belongs to earlier supersteps. */
  advance(superstep: number): void {
    this.superstep = Math.max(this.superstep, superstep);
    for (const [key, held] of this.values) {
      if (held.superstep >= superstep) continue;
      this.values.delete(key);
      held.drop();
    }
  }
}
