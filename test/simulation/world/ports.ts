// Channels between the threads of a container. As with Node's MessagePort, messages are cloned, buffers that are
// transferred are detached, and messages wait until their port has a listener.
import type { SimulatedProcess } from "./process.js";
import type { SeededRandom } from "./random.js";
import type { Timeline } from "./timeline.js";

const closing = Symbol("closing");

export class SimulatedPort {
  private peer: SimulatedPort;
  /** The thread that listens. */
  private owner: SimulatedProcess | undefined;
  private readonly inbox: unknown[] = [];
  private readonly listeners = { message: [], close: [] };
  private isClosed = false;

  static pair(timeline: Timeline, random: SeededRandom): [SimulatedPort, SimulatedPort] {
    const one = new SimulatedPort(timeline, random);
    const other = new SimulatedPort(timeline, random);
    one.peer = other;
    other.peer = one;
    return [one, other];
  }

  private constructor(
    private readonly timeline: Timeline,
    private readonly random: SeededRandom,
  ) {}

  /** A port can be sent as a field of the message itself, and no deeper. */
  postMessage(message: object, transfer: readonly object[] = []): void {
    if (this.isClosed || !this.timeline.running.isAlive) return;
    const field = Object.keys(message).find((name) => message[name] instanceof SimulatedPort);
    if (!field) return this.peer.enqueue(structuredClone(message, { transfer: transfer as ArrayBuffer[] }));
    this.peer.enqueue({ ...structuredClone({ ...message, [field]: undefined }), [field]: message[field] });
  }

  on(event: "message" | "close", listener: (message: never) => void): void {
    this.listeners[event].push(listener);
    if (this.owner || event !== "message") return;
    this.owner = this.timeline.running;
    for (let left = this.inbox.length; left > 0; left--) this.wake();
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.enqueue(closing);
    this.peer.enqueue(closing);
  }

  private enqueue(message: unknown): void {
    this.inbox.push(message);
    if (this.owner) this.wake();
  }

  private wake(): void {
    this.owner.deliver(this.random.between(0, 1), () => {
      if (this.inbox.length === 0) return;
      const message = this.inbox.shift();
      if (message !== closing) return this.listeners.message.forEach((listener) => listener(message));
      this.isClosed = true;
      this.listeners.message = [];
      for (const listener of this.listeners.close.splice(0)) listener();
    });
  }
}
