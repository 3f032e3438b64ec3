// Connections between processes, as TCP with keepalives gives them: what is sent arrives once and in order, or the
// connection breaks. transport.ts carries calls over them, and byte-sockets.ts the containers' pulls.
import type { SimulatedProcess } from "./process.js";
import type { SeededRandom } from "./random.js";
import { leaseMs, type Timeline } from "./timeline.js";
import type { Transcript } from "./transcript.js";

/** Picks pairs of processes. The order of the two does not matter to those who use it. */
export type Between = (a: SimulatedProcess, b: SimulatedProcess) => boolean;

export interface Port<Server = unknown> {
  readonly process: SimulatedProcess;
  /** What answers there. */
  readonly server: Server;
}

/** One end of a connection. */
export class Socket {
  peer: Socket;
  isOpen = true;
  /** True once nothing more gets through, whether or not either end knows. */
  isSevered = false;
  /** False for an end that expects no heartbeats, and so never gives up on a silent peer. */
  noticesSilence = true;
  /** Each is called in this end's process when it closes. */
  readonly closeListeners = new Set<(cause: string) => void>();
  private lastArrivalMs = 0;

  constructor(
    private readonly network: Network,
    readonly process: SimulatedProcess,
    /** The port that was dialled. */
    readonly port: Port,
    readonly isFramed: boolean,
  ) {}

  /** Runs `action` in the peer's process, after all that was sent before, unless the connection breaks first. */
  send(action: () => void): void {
    const { network, peer } = this;
    if (!this.isOpen || !this.process.isAlive) return;
    this.transmit(() => peer.isOpen && action());
    network.disturb(this);
  }

  /** Call it in this end's process. What was sent before still arrives. */
  close(cause: string): void {
    if (!this.isOpen) return;
    this.hangUp();
    for (const listener of this.closeListeners) listener(cause);
  }

  /** Closes this end as the kernel does for a process that has died. */
  hangUp(): void {
    this.isOpen = false;
    this.network.sockets.delete(this);
    this.transmit(() => this.peer.close("it closed the connection"));
  }

  private transmit(action: () => void): void {
    const { network, peer } = this;
    this.lastArrivalMs = Math.max(this.lastArrivalMs, network.arrivalMs(this.process, peer.process));
    network.timeline.at(this.lastArrivalMs, () => {
      if (!this.isSevered) peer.process.receive(action);
    });
  }
}

export class Network {
  /** The open ends of all connections. */
  readonly sockets = new Set<Socket>();
  /** By `host:port`. */
  private readonly ports = new Map<string, Port>();
  private readonly cuts = new Set<{ between: Between; untilMs: number }>();
  private readonly watched = new WeakSet<SimulatedProcess>();
  private noisyUntilMs = 0;

  constructor(
    readonly timeline: Timeline,
    private readonly random: SeededRandom,
    private readonly transcript: Transcript,
  ) {}

  /** Returns the function that stops listening and ends the port's connections. */
  listen(address: string, port: Port): () => void {
    if (this.ports.get(address)?.process.isAlive) throw new Error(`${address} is in use.`);
    this.ports.set(address, port);
    return () => {
      this.ports.delete(address);
      for (const socket of this.sockets) {
        if (socket.port === port && socket.process === port.process) socket.close("it is stopping");
      }
    };
  }

  /** Resolves to the caller's end, or to the reason for which there is none after half a lease at most. */
  dial(client: SimulatedProcess, address: string, { isFramed = false } = {}): Promise<Socket | string> {
    return new Promise((resolve) => {
      const port = this.ports.get(address);
      const timedOut = "it does not answer";
      if (port?.process.hasVanished) return client.deliver(leaseMs / 2, () => resolve(timedOut));
      if (!port?.process.isAlive) {
        return client.deliver(this.random.between(1, 3), () => resolve("the connection was refused"));
      }
      const near = this.open(client, port, isFramed);
      const cancelTimeout = client.clock.after(leaseMs / 2, () => near.close(timedOut));
      const far = this.open(port.process, port, isFramed);
      far.noticesSilence = !isFramed;
      near.peer = far;
      far.peer = near;
      const settle = (outcome: Socket | string): void => {
        cancelTimeout();
        resolve(outcome);
      };
      near.closeListeners.add(settle);
      near.send(() => far.send(() => settle(near)));
    });
  }

  arrivalMs(from: SimulatedProcess, to: SimulatedProcess): number {
    const isLate = this.timeline.nowMs < this.noisyUntilMs && this.random.chance(0.1);
    if (isLate) this.transcript.reach("late message");
    return this.healsAtMs(from, to) + this.random.between(1, isLate ? leaseMs / 10 : 3);
  }

  /** The time from which the two can reach each other, which is now unless they are cut apart. */
  healsAtMs(a: SimulatedProcess, b: SimulatedProcess): number {
    let atMs = this.timeline.nowMs;
    if (this.cuts.size === 0) return atMs;
    for (const { between, untilMs } of this.cuts) {
      if (between(a.main, b.main) || between(b.main, a.main)) atMs = Math.max(atMs, untilMs);
    }
    return atMs;
  }

  /** For `forMs`, any message may be late, or may break its connection. */
  makeNoise(forMs: number): void {
    this.noisyUntilMs = Math.max(this.noisyUntilMs, this.timeline.nowMs + forMs);
  }

  disturb(sender: Socket): void {
    if (this.timeline.nowMs >= this.noisyUntilMs || !this.random.chance(0.03)) return;
    this.transcript.reach("lost message");
    const noticeMs = (): number => this.random.between(1, this.random.chance(0.2) ? leaseMs / 5 : 10);
    this.timeline.after(this.random.between(0, 4), () => this.sever(sender, noticeMs(), noticeMs()));
  }

  /** Loses all that is on its way. The two ends learn of it after the given times, which may be Infinity. */
  sever(socket: Socket, noticeMs: number, peerNoticeMs: number): void {
    this.transcript.say?.(socket.process.name, `loses a connection with ${socket.peer.process.name}`);
    socket.isSevered = true;
    socket.peer.isSevered = true;
    this.closeAfter(socket, noticeMs, "the connection was reset");
    this.closeAfter(socket.peer, peerNoticeMs, "the connection was reset");
  }

  /** Holds back what these pairs send each other. It arrives afterwards, on the connections that have lasted. */
  cut(between: Between, forMs: number): void {
    const cut = { between, untilMs: this.timeline.nowMs + forMs };
    this.cuts.add(cut);
    this.timeline.after(forMs, () => this.cuts.delete(cut));
    this.silence((a, b) => between(a, b) || between(b, a), forMs);
  }

  freeze(process: SimulatedProcess, forMs: number): void {
    process.freeze(forMs);
    this.silence((_listener, speaker) => speaker === process, forMs);
  }

  /** How long a keepalive takes to notice a silent peer. */
  keepaliveMs(): number {
    return this.random.between(leaseMs / 2, (3 * leaseMs) / 4);
  }

  /** The first of each pair hears nothing from the second, and hangs up if that outlasts its keepalive. */
  private silence(between: Between, forMs: number): void {
    for (const socket of this.sockets) {
      if (!socket.noticesSilence || !between(socket.process.main, socket.peer.process.main)) continue;
      const noticeMs = this.keepaliveMs();
      if (noticeMs < forMs) this.closeAfter(socket, noticeMs, "it is silent");
    }
  }

  private closeAfter(socket: Socket, delayMs: number, cause: string): void {
    if (delayMs < Infinity) socket.process.deliver(delayMs, () => socket.close(cause));
  }

  private open(process: SimulatedProcess, port: Port, isFramed: boolean): Socket {
    const socket = new Socket(this, process, port, isFramed);
    this.sockets.add(socket);
    if (!this.watched.has(process)) process.onEnd(() => this.closeSocketsOf(process));
    this.watched.add(process);
    return socket;
  }

  private closeSocketsOf(process: SimulatedProcess): void {
    for (const socket of this.sockets) {
      if (socket.process !== process) continue;
      socket.isSevered ||= process.hasVanished;
      socket.hangUp();
      if (process.hasVanished && socket.peer.noticesSilence)
        this.closeAfter(socket.peer, this.keepaliveMs(), "it is silent");
    }
  }
}
