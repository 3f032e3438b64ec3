import type { Network } from "./network.js";
import type { Process } from "./process.js";

export type Refusal = "unavailable" | "not-found" | "conflict" | "already-exists";

/** One end of a gRPC stream. Messages keep their order, and are lost only where the stream breaks. */
export class StreamEnd<Sent, Received> {
  peer!: StreamEnd<Received, Sent>;
  isOpen = true;
  /** What this end sends no longer arrives, though it may not know yet. */
  isSevered = false;
  received: (message: Received) => void = () => undefined;
  /** Called once, whoever ends the stream. */
  ended: (refusal: Refusal) => void = () => undefined;
  private lastArrivalMs = 0;

  constructor(
    private readonly network: Network,
    readonly process: Process,
  ) {}

  send(message: Sent): void {
    if (!this.isOpen) return;
    const { peer, network } = this;
    const deliver = (): void => void (peer.isOpen && !this.isSevered && peer.received(message));
    this.transmit(deliver);
    if (network.isNoisy) network.disturb(this, () => this.transmit(deliver));
  }

  /** The peer learns of it after all that was sent before. */
  end(refusal: Refusal = "unavailable"): void {
    if (!this.isOpen) return;
    this.hangUp(refusal);
    this.close(refusal);
  }

  hangUp(refusal: Refusal): void {
    this.transmit(() => this.isSevered || this.peer.close(refusal));
  }

  close(refusal: Refusal): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.network.ends.delete(this);
    this.ended(refusal);
  }

  private transmit(action: () => void): void {
    this.lastArrivalMs = Math.max(this.lastArrivalMs, this.network.arrivalMs(this.process, this.peer.process));
    this.network.timeline.at(this.lastArrivalMs, action, this.peer.process);
  }
}
