// How a job's thread uses the data plane. The main thread runs that, so that a busy thread holds up nobody's pull.
import { ownerOf } from "../../cluster/layout.js";
import { isPart, isRelease, masterProducer, type Exchange, type ValueRef } from "../../engine/runtime/exchange.js";
import { abandoned, failureOf } from "../../engine/runtime/job-failure.js";
import { discard, encodedSize, joinPieces, type Encoded } from "../../engine/values/buffers.js";
import type { Failure } from "../../proto/generated/index.js";
import type { Port } from "../platform.js";
import type { ThreadTask } from "../threads/protocol.js";
import type { EpochPlane } from "./data-plane.js";
import { countedByGc, free, transferOf } from "./memory.js";
import { decodeAddress, encodeAddress, SharedFilePool, type FileAddress } from "./shared-files.js";

/** From this size, a file that the barrier's message names costs less than carrying the value in that message. */
const minSharedBytes = 4 * 1024;
/** A value that is pulled goes through a socket if that takes it in one write. */
const minPulledFileBytes = 128 * 1024;

export type FromExchange =
  | { kind: "advance"; superstep: number }
  | { kind: "put"; ref: ValueRef; bytes: Uint8Array }
  | { kind: "put-file"; ref: ValueRef; address: FileAddress }
  | { kind: "pull"; id: number; ref: ValueRef; how: "take" | "receive" }
  /** A "make" has failed. */
  | { kind: "threw"; failure: Failure };

export type ToExchange =
  /** Without bytes if they will never come. */
  | { kind: "pulled"; id: number; bytes: Uint8Array | undefined }
  | { kind: "make"; ref: ValueRef }
  /** The main thread holds a value of this superstep that it passes on to other containers. */
  | { kind: "relaying"; superstep: number };

export type ExchangePort = Port<FromExchange, ToExchange>;

/** The main thread's end, for a thread that holds `partitions`. */
export function serveExchange(
  port: Port<ToExchange, FromExchange>,
  plane: EpochPlane,
  partitions: readonly number[],
  failed: (failure: Failure) => void,
): void {
  const post = (message: ToExchange, bytes?: Uint8Array): void => port.postMessage(message, transferOf(bytes));
  for (const partition of partitions) plane.makers.set(partition, (ref) => post({ kind: "make", ref }));
  plane.onRelay = (superstep) => post({ kind: "relaying", superstep });
  port.on("message", (message) => {
    if (message.kind === "advance") return plane.advance(message.superstep);
    if (message.kind === "put") return plane.put(message.ref, message.bytes);
    if (message.kind === "put-file") return plane.putFile(message.ref, message.address);
    if (message.kind === "threw") return failed(message.failure);
    void plane.obtain(message).then((bytes) => post({ kind: "pulled", id: message.id, bytes }, bytes));
  });
}

/**
 * The job's thread's end, for one epoch. A pull that cannot be served throws `abandoned()`: the main thread has then
 * reported why, if anyone needs to know.
 */
export class PortExchange implements Exchange {
  private readonly pulls = new Map<number, (bytes: Uint8Array | undefined) => void>();
  readonly isNear: boolean;
  readonly largeBytes: number;
  private readonly sharedFiles: SharedFilePool | undefined;
  private pullCount = 0;
  /** The latest superstep of which the main thread may hold a value. */
  private usedUntil = -Infinity;
  private superstep = -1;
  private isClosed = false;
  /** Kept for a `compute` that is tried again, and then receives it anew. */
  private release: ValueRef | undefined;

  constructor(
    private readonly port: ExchangePort,
    private readonly task: Pick<ThreadTask, "owners" | "usesFiles" | "maxMappedBytes" | "largeBytes">,
    private readonly stopwatch: { beforeTransfer(): void; afterTransfer(pulledBytes?: number): void },
    make: (ref: ValueRef) => Promise<void> | undefined,
  ) {
    this.isNear = task.usesFiles;
    this.sharedFiles = task.usesFiles ? new SharedFilePool(task) : undefined;
    this.largeBytes = task.largeBytes;
    port.on("message", (message) => {
      if (message.kind === "pulled") this.pulls.get(message.id)!(message.bytes);
      else if (message.kind === "relaying") this.noteRelay(message.superstep);
      else make(message.ref)?.catch((thrown: unknown) => this.post({ kind: "threw", failure: failureOf(thrown) }));
    });
    port.on("close", () => {
      this.isClosed = true;
      this.sharedFiles?.close();
      for (const settle of this.pulls.values()) settle(undefined);
    });
  }

  /** Called once `superstep` has started. */
  advance(superstep: number): void {
    this.superstep = superstep;
    if (!this.isClosed) this.sharedFiles?.advance(superstep);
    // The main thread sees no releases while this one drives the supersteps. A job with only small values need not wake it.
    if (superstep <= this.usedUntil + 1) this.post({ kind: "advance", superstep });
  }

  containerOf(producer: number): number {
    return ownerOf(this.task.owners, producer);
  }

  offer(ref: ValueRef, encoded: Encoded): void {
    const staysHere = isPart(ref) && this.containerOf(ref.producer) === this.containerOf(masterProducer);
    this.putUp(ref, encoded, staysHere ? undefined : this.sharedFiles);
  }

  publish(ref: ValueRef, encoded: Encoded): void {
    this.putUp(ref, encoded, this.sharedFiles);
  }

  take(ref: ValueRef): Promise<Uint8Array> {
    return this.pull(ref, "take");
  }

  receive(ref: ValueRef): Promise<Uint8Array> {
    if (!isRelease(ref)) return this.pull(ref, "receive");
    if (this.release?.superstep !== ref.superstep) this.release = ref;
    return this.pull(this.release, "receive");
  }

  share(superstep: number, encoded: Encoded): Uint8Array | undefined {
    if (!this.sharedFiles || encodedSize(encoded) < Math.min(minSharedBytes, this.largeBytes)) return undefined;
    this.stopwatch.beforeTransfer();
    const address = this.sharedFiles.write(superstep, encoded);
    this.stopwatch.afterTransfer();
    if (address && encoded instanceof Uint8Array) discard(encoded);
    return address && encodeAddress(address);
  }

  borrow({ location }: ValueRef): Uint8Array | undefined {
    const bytes = location && this.sharedFiles?.borrow(decodeAddress(location));
    if (!bytes) return undefined;
    this.stopwatch.beforeTransfer();
    this.stopwatch.afterTransfer(bytes.length);
    return bytes;
  }

  private noteRelay(superstep: number): void {
    this.usedUntil = Math.max(this.usedUntil, superstep);
    if (this.superstep > superstep) this.post({ kind: "advance", superstep: this.superstep });
  }

  private putUp(ref: ValueRef, encoded: Encoded, sharedFiles: SharedFilePool | undefined): void {
    this.stopwatch.beforeTransfer();
    const address = encodedSize(encoded) < minPulledFileBytes ? undefined : sharedFiles?.write(ref.superstep, encoded);
    if (address) {
      this.post({ kind: "put-file", ref, address });
      if (encoded instanceof Uint8Array) free(encoded);
    } else {
      const bytes = joinPieces(encoded);
      this.post({ kind: "put", ref, bytes }, bytes);
    }
    this.stopwatch.afterTransfer();
  }

  private async pull(ref: ValueRef, how: "take" | "receive"): Promise<Uint8Array> {
    if (this.isClosed) throw abandoned();
    this.stopwatch.beforeTransfer();
    const read = ref.location && this.sharedFiles?.read(decodeAddress(ref.location));
    const bytes = read ?? (await this.askMainThread(ref, how));
    this.stopwatch.afterTransfer(bytes?.length);
    if (!bytes) throw abandoned();
    return countedByGc(bytes);
  }

  private async askMainThread(ref: ValueRef, how: "take" | "receive"): Promise<Uint8Array | undefined> {
    this.pullCount++;
    const id = this.pullCount;
    this.post({ kind: "pull", id, ref, how });
    const bytes = await new Promise<Uint8Array | undefined>((settle) => this.pulls.set(id, settle));
    this.pulls.delete(id);
    return bytes;
  }

  private post(message: FromExchange, bytes?: Uint8Array): void {
    if ("ref" in message) this.usedUntil = Math.max(this.usedUntil, message.ref.superstep);
    this.port.postMessage(message, transferOf(bytes));
  }
}
