import type { MessagePort } from "node:worker_threads";
import { isPart, masterHolder, type Exchange, type Ticket } from "../../../../sdk/engine/exchange.js";
import { Abandoned } from "../../../../sdk/engine/roles.js";
import { joined, type Encoded } from "../../../../sdk/values/pieces.js";
import { free, transferOf, weighed } from "../data-plane/memory.js";
import { Spool } from "../data-plane/spool.js";
import type { FromExchange, ThreadTask, ToExchange } from "./protocol.js";
import { failureOf } from "./failure-of.js";
import type { Stopwatch } from "./stopwatch.js";

/**
 * One epoch's data plane, which the container's main thread runs so that a busy thread holds up nobody's pull. A pull
 * that cannot be served throws `Abandoned`: the main thread has then reported why, if anyone needs to know.
 */
export class PortExchange implements Exchange {
  private readonly pulls = new Map<number, (bytes: Uint8Array | undefined) => void>();
  readonly isNear: boolean;
  private readonly spool: Spool | undefined;
  private pullCount = 0;
  /** The latest superstep of which the main thread may hold a value. */
  private usedUntil = -Infinity;
  private superstep = -1;
  private isClosed = false;

  constructor(
    private readonly port: MessagePort,
    private readonly task: Pick<ThreadTask, "homes" | "usesFiles">,
    private readonly stopwatch: Pick<Stopwatch, "beforeTransfer" | "afterTransfer">,
    make: (ticket: Ticket) => Promise<void> | undefined,
  ) {
    this.isNear = task.usesFiles;
    this.spool = task.usesFiles ? new Spool() : undefined;
    port.on("message", (message: ToExchange) => {
      if (message.kind === "pulled") this.pulls.get(message.id)!(message.bytes);
      else if (message.kind === "relaying") this.noteRelay(message.superstep);
      else make(message.ticket)?.catch((thrown: unknown) => this.post({ kind: "threw", failure: failureOf(thrown) }));
    });
    port.on("close", () => {
      this.isClosed = true;
      this.spool?.close();
      for (const settle of this.pulls.values()) settle(undefined);
    });
  }

  /** Called once `superstep` has started. */
  advance(superstep: number): void {
    this.superstep = superstep;
    this.spool?.advance(superstep);
    // Behind a direct line the main thread sees no releases. A job with only small values need not wake it.
    if (superstep <= this.usedUntil + 1) this.post({ kind: "advance", superstep });
  }

  homeOf(holder: number): number {
    return this.task.homes.get(holder)!;
  }

  offer(ticket: Ticket, encoded: Encoded): void {
    const staysHere = isPart(ticket) && this.homeOf(ticket.holder) === this.homeOf(masterHolder);
    this.putUp(ticket, encoded, staysHere ? undefined : this.spool);
  }

  publish(ticket: Ticket, encoded: Encoded): void {
    this.putUp(ticket, encoded, this.spool);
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

  private putUp(ticket: Ticket, encoded: Encoded, spool: Spool | undefined): void {
    this.stopwatch.beforeTransfer();
    const address = spool?.write(ticket.superstep, encoded);
    if (address) {
      this.post({ kind: "spooled", ticket, address });
      if (encoded instanceof Uint8Array) free(encoded);
    } else {
      const bytes = joined(encoded);
      this.post({ kind: "put", ticket, bytes }, bytes);
    }
    this.stopwatch.afterTransfer();
  }

  private async pull(ticket: Ticket, how: "take" | "receive"): Promise<Uint8Array> {
    if (this.isClosed) throw new Abandoned();
    const id = this.pullCount++;
    this.stopwatch.beforeTransfer();
    this.post({ kind: "pull", id, ticket, how });
    const bytes = await new Promise<Uint8Array | undefined>((settle) => this.pulls.set(id, settle));
    this.pulls.delete(id);
    this.stopwatch.afterTransfer(bytes?.length);
    if (!bytes) throw new Abandoned();
    return weighed(bytes);
  }

  private post(message: FromExchange, bytes?: Uint8Array): void {
    if ("ticket" in message) this.usedUntil = Math.max(this.usedUntil, message.ticket.superstep);
    this.port.postMessage(message, transferOf(bytes));
  }
}
