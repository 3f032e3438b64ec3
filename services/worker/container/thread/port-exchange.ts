import type { MessagePort } from "node:worker_threads";
import type { Exchange, Ticket } from "../../../../sdk/engine/exchange.js";
import { Abandoned } from "../../../../sdk/engine/roles.js";
import { transferOf, weighed } from "../data-plane/memory.js";
import type { FromExchange, ToExchange } from "./protocol.js";
import { setbackOf } from "./setback.js";

/**
 * One epoch's data plane, which the container's main thread runs so that a busy thread holds up nobody's pull. A pull
 * that cannot be served throws `Abandoned`: the main thread has then reported why, if anyone needs to know.
 */
export class PortExchange implements Exchange {
  private readonly pulls = new Map<number, (bytes: Uint8Array | undefined) => void>();
  private pullCount = 0;
  private isClosed = false;

  constructor(
    private readonly port: MessagePort,
    private readonly homes: ReadonlyMap<number, number>,
    make: (ticket: Ticket) => Promise<void> | undefined,
  ) {
    port.on("message", (message: ToExchange) => {
      if (message.kind === "pulled") this.pulls.get(message.id)!(message.bytes);
      else make(message.ticket)?.catch((thrown: unknown) => this.post({ kind: "threw", setback: setbackOf(thrown) }));
    });
    port.on("close", () => {
      this.isClosed = true;
      for (const settle of this.pulls.values()) settle(undefined);
    });
  }

  homeOf(holder: number): number {
    return this.homes.get(holder)!;
  }

  offer(ticket: Ticket, bytes: Uint8Array): void {
    this.post({ kind: "put", ticket, bytes }, bytes);
  }

  publish(ticket: Ticket, bytes: Uint8Array): void {
    this.offer(ticket, bytes);
  }

  take(ticket: Ticket): Promise<Uint8Array> {
    return this.pull(ticket, "take");
  }

  receive(ticket: Ticket): Promise<Uint8Array> {
    return this.pull(ticket, "receive");
  }

  private async pull(ticket: Ticket, how: "take" | "receive"): Promise<Uint8Array> {
    if (this.isClosed) throw new Abandoned();
    const id = this.pullCount++;
    this.post({ kind: "pull", id, ticket, how });
    const bytes = await new Promise<Uint8Array | undefined>((settle) => this.pulls.set(id, settle));
    this.pulls.delete(id);
    if (!bytes) throw new Abandoned();
    return weighed(bytes);
  }

  private post(message: FromExchange, bytes?: Uint8Array): void {
    this.port.postMessage(message, transferOf(bytes));
  }
}
