// How a job's thread uses the data plane. The main thread runs that, so that a busy thread holds up nobody's pull.
import type { Failure } from "../../../../proto/generated/index.js";
import { isPart, masterHolder, type Exchange, type Ticket } from "../../../../sdk/engine/exchange.js";
import { Abandoned } from "../../../../sdk/engine/roles.js";
import { joined, type Encoded } from "../../../../sdk/values/pieces.js";
import type { Port } from "../platform.js";
import { failureOf, type ThreadTask } from "../threads/protocol.js";
import type { EpochPlane } from "./data-plane.js";
import { countedByGc, free, transferOf } from "./memory.js";
import { SharedFilePool, type FileAddress } from "./shared-files.js";

export type FromExchange =
  | { kind: "advance"; superstep: number }
  | { kind: "put"; ticket: Ticket; bytes: Uint8Array }
  | { kind: "put-file"; ticket: Ticket; address: FileAddress }
  | { kind: "pull"; id: number; ticket: Ticket; how: "take" | "receive" }
  /** A "make" has failed. */
  | { kind: "threw"; failure: Failure };

export type ToExchange =
  /** Without bytes if they will never come. */
  | { kind: "pulled"; id: number; bytes: Uint8Array | undefined }
  | { kind: "make"; ticket: Ticket }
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
  for (const partition of partitions) plane.makers.set(partition, (ticket) => post({ kind: "make", ticket }));
  plane.onRelay = (superstep) => post({ kind: "relaying", superstep });
  port.on("message", (message) => {
    if (message.kind === "advance") return plane.advance(message.superstep);
    if (message.kind === "put") return plane.put(message.ticket, message.bytes);
    if (message.kind === "put-file") return plane.putFile(message.ticket, message.address);
    if (message.kind === "threw") return failed(message.failure);
    void plane.obtain(message).then((bytes) => post({ kind: "pulled", id: message.id, bytes }, bytes));
  });
}

/**
 * The job's thread's end, for one epoch. A pull that cannot be served throws `Abandoned`: the main thread has then
 * reported why, if anyone needs to know.
 */
export class PortExchange implements Exchange {
  private readonly pulls = new Map<number, (bytes: Uint8Array | undefined) => void>();
  readonly isNear: boolean;
  private readonly sharedFiles: SharedFilePool | undefined;
  private pullCount = 0;
  /** The latest superstep of which the main thread may hold a value. */
  private usedUntil = -Infinity;
  private superstep = -1;
  private isClosed = false;

  constructor(
    private readonly port: ExchangePort,
    private readonly task: Pick<ThreadTask, "owners" | "usesFiles">,
    private readonly stopwatch: { beforeTransfer(): void; afterTransfer(pulledBytes?: number): void },
    make: (ticket: Ticket) => Promise<void> | undefined,
  ) {
    this.isNear = task.usesFiles;
    this.sharedFiles = task.usesFiles ? new SharedFilePool() : undefined;
    port.on("message", (message) => {
      if (message.kind === "pulled") this.pulls.get(message.id)!(message.bytes);
      else if (message.kind === "relaying") this.noteRelay(message.superstep);
      else make(message.ticket)?.catch((thrown: unknown) => this.post({ kind: "threw", failure: failureOf(thrown) }));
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
    this.sharedFiles?.advance(superstep);
    // The main thread sees no releases while this one drives the supersteps. A job with only small values need not wake it.
    if (superstep <= this.usedUntil + 1) this.post({ kind: "advance", superstep });
  }

  homeOf(holder: number): number {
    return this.task.owners.get(holder)!;
  }

  offer(ticket: Ticket, encoded: Encoded): void {
    const staysHere = isPart(ticket) && this.homeOf(ticket.holder) === this.homeOf(masterHolder);
    this.putUp(ticket, encoded, staysHere ? undefined : this.sharedFiles);
  }

  publish(ticket: Ticket, encoded: Encoded): void {
    this.putUp(ticket, encoded, this.sharedFiles);
  }

  take(ticket: Ticket): Promise<Uint8Array> {
    return this.pull(ticket, "take");
  }

  receive(ticket: Ticket): Promise<Uint8Array> {
    return this.pull(ticket, "receive");
  }

  private noteRelay(superstep: number): void {
    this.usedUntil = Math.max(this.usedUntil, superstep);
    if (this.superstep > superstep) this.post({ kind: "advance", superstep: this.superstep });
  }

  private putUp(ticket: Ticket, encoded: Encoded, sharedFiles: SharedFilePool | undefined): void {
    this.stopwatch.beforeTransfer();
    const address = sharedFiles?.write(ticket.superstep, encoded);
    if (address) {
      this.post({ kind: "put-file", ticket, address });
      if (encoded instanceof Uint8Array) free(encoded);
    } else {
      const bytes = joined(encoded);
      this.post({ kind: "put", ticket, bytes }, bytes);
    }
    this.stopwatch.afterTransfer();
  }

  private async pull(ticket: Ticket, how: "take" | "receive"): Promise<Uint8Array> {
    if (this.isClosed) throw new Abandoned();
    this.pullCount++;
    const id = this.pullCount;
    this.stopwatch.beforeTransfer();
    this.post({ kind: "pull", id, ticket, how });
    const bytes = await new Promise<Uint8Array | undefined>((settle) => this.pulls.set(id, settle));
    this.pulls.delete(id);
    this.stopwatch.afterTransfer(bytes?.length);
    if (!bytes) throw new Abandoned();
    return countedByGc(bytes);
  }

  private post(message: FromExchange, bytes?: Uint8Array): void {
    if ("ticket" in message) this.usedUntil = Math.max(this.usedUntil, message.ticket.superstep);
    this.port.postMessage(message, transferOf(bytes));
  }
}
