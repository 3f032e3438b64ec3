// The sockets of a container's data plane: as much of Node's as pull-client.ts and pull-server.ts use. A large write
// arrives in two pieces, so that a container may pass on a value that is still arriving, and a pull may break off halfway.
import { EventEmitter } from "node:events";
import type { Sockets } from "../../../container/data-plane/sockets.js";
import type { Cluster } from "../cluster.js";
import { Queue } from "./call.js";
import type { Socket } from "./network.js";
import type { SimulatedProcess } from "./process.js";

const largeWriteBytes = 1024;

/** Node's way of reading into the caller's own memory. */
interface OnRead {
  buffer(): Uint8Array;
  callback(length: number): void;
}

class ByteSocket extends EventEmitter {
  destroyed = false;
  private connection: { socket: Socket; peer: ByteSocket } | undefined;
  /** What was written before the connection was made. */
  private readonly early: Buffer[] = [];
  private readonly chunks = new Queue<Buffer>();
  /** Where the next bytes go. As in Node, it is asked for ahead of them. */
  private room: Uint8Array | undefined;
  private idle: { ms: number; action: () => void; cancel?: () => void } | undefined;

  /** Without `onread`, the bytes are read by iterating over the socket. */
  constructor(
    private readonly cluster: Cluster,
    private readonly process: SimulatedProcess,
    private readonly onread?: OnRead,
  ) {
    super();
    this.room = onread?.buffer();
  }

  async connect(address: string): Promise<void> {
    const socket = await this.cluster.network.dial(this.process, address);
    if (typeof socket === "string") return void this.emit("error", new Error(socket));
    if (this.destroyed) return socket.close("it was destroyed");
    const peer = new ByteSocket(this.cluster, socket.peer.process);
    this.attach(socket, peer);
    peer.attach(socket.peer, this);
    socket.send(() => socket.port.server(peer));
    for (const bytes of this.early.splice(0)) this.write(bytes);
  }

  setTimeout(ms: number, action: () => void): this {
    this.idle = { ms, action };
    this.noteActivity();
    return this;
  }

  write(bytes: Uint8Array, written?: (error?: Error) => void): void {
    const error = this.destroyed ? new Error("The socket is closed.") : undefined;
    if (written) this.process.clock.soon(() => written(error));
    if (error) return;
    const copy = Buffer.from(bytes);
    if (!this.connection) return void this.early.push(copy);
    this.noteActivity();
    const { socket, peer } = this.connection;
    const half = copy.length >> 1;
    const pieces = copy.length < largeWriteBytes ? [copy] : [copy.subarray(0, half), copy.subarray(half)];
    for (const piece of pieces) socket.send(() => peer.receive(piece));
  }

  destroy(): void {
    if (this.destroyed) return;
    this.destroyed = true;
    this.idle?.cancel();
    this.connection?.socket.close("it was destroyed");
    this.chunks.end();
    this.process.clock.soon(() => this.emit("close"));
  }

  [Symbol.asyncIterator](): AsyncGenerator<Buffer> {
    return this.chunks[Symbol.asyncIterator]();
  }

  private attach(socket: Socket, peer: ByteSocket): void {
    this.connection = { socket, peer };
    // The protocol has heartbeats and timeouts of its own.
    socket.noticesSilence = false;
    socket.closeListeners.add(() => this.destroy());
  }

  private receive(bytes: Buffer): void {
    this.noteActivity();
    if (!this.onread) return this.chunks.push(bytes);
    if (bytes.length >= largeWriteBytes) this.cluster.transcript.reach("large value pulled");
    for (let at = 0; at < bytes.length && !this.destroyed;) {
      const length = bytes.copy(this.room, 0, at);
      at += length;
      this.onread.callback(length);
      this.room = this.onread.buffer();
    }
  }

  private noteActivity(): void {
    const { idle } = this;
    idle?.cancel?.();
    if (idle) idle.cancel = this.process.clock.after(idle.ms, idle.action);
  }
}

export function socketsOf(cluster: Cluster, process: SimulatedProcess, port: number): Sockets {
  return {
    clock: process.clock,
    connectTcp({ address }, onread) {
      const socket = new ByteSocket(cluster, process, onread);
      void socket.connect(address);
      return socket;
    },
    async listen(host, _endpoint, accept) {
      const close = cluster.network.listen(`${host}:${port}`, { process, server: accept });
      return { port, unixSocket: undefined, close };
    },
  };
}
