// The side of the data plane that pulls.
import type { OnReadOpts, Socket } from "node:net";
import { LockstepError, messageOf } from "../../base/errors.js";
import { formatDuration } from "../../base/quantities.js";
import { frame } from "../../cluster/rpc/framed-session.js";
import { maxEncodedBytes } from "../../engine/values/format.js";
import type { Peer } from "../task.js";
import type { OpenPullNetwork } from "./data-plane.js";
import {
  authTokenFor,
  declineFrame,
  decodeReply,
  receiptFrame,
  Reply,
  replyBytes,
  requestFrame,
  tlsKeyFor,
  type PullRequest,
} from "./pull-protocol.js";
import { servePulls } from "./pull-server.js";
import { MemoryFile, pathTo, type FileAddress } from "./shared-files.js";
import { connectUnix, systemSockets, type Endpoint } from "./sockets.js";
import { gone, type HeldValue } from "./value-store.js";

export interface Source extends Endpoint {
  readonly authToken: Buffer;
  /** A connection that is silent for this long is closed, whether or not it is in use. */
  readonly silenceMs: number;
}

interface Pull {
  readonly request: PullRequest;
  readonly held: HeldValue;
  readonly isShared: boolean;
  readonly settle: (error?: LockstepError) => void;
  isInBody: boolean;
}

const unavailable = (cause: string): LockstepError => new LockstepError("unavailable", cause);

const notThatContainer = "what answered there is not that container";

/** One connection to another container. It carries one pull at a time, and reads each value into its final place. */
export class PullConnection {
  private socket!: Socket;
  private readonly reply = Buffer.alloc(replyBytes);
  private replyFilled = 0;
  private acceptsFile = false;
  private current: Pull | undefined;
  /** Set until the token has been answered. */
  private greeting:
    { resolve(unixSocket: FileAddress | undefined): void; reject(error: LockstepError): void } | undefined;

  /** Dials over TCP, and moves to the source's Unix socket if that can be reached from here. Rejects as "unavailable". */
  static async open(source: Source, sockets = systemSockets): Promise<PullConnection> {
    const remote = new PullConnection();
    const unixSocket = await remote.connect(source, (onread) => sockets.connectTcp(source, onread));
    const path = source.usesUnixSocket && unixSocket ? pathTo(unixSocket) : undefined;
    if (path === undefined) return remote;
    const local = new PullConnection();
    try {
      await local.connect(source, (onread) => connectUnix(path, onread));
    } catch {
      // On another machine the same numbers may lead to another container's socket, which refuses the token.
      return remote;
    }
    local.acceptsFile = true;
    remote.close(gone());
    return local;
  }

  /** Resolves once the token has been accepted, to the source's Unix socket if it has one. */
  private connect(
    { authToken, silenceMs }: Source,
    dial: (onread: OnReadOpts) => Socket,
  ): Promise<FileAddress | undefined> {
    const callback = (length: number): boolean => {
      this.read(length);
      return true;
    };
    return new Promise((resolve, reject) => {
      this.greeting = { resolve, reject };
      this.socket = dial({ buffer: () => this.room(), callback });
      this.socket
        .setTimeout(silenceMs, () => this.close(unavailable(`it was silent for ${formatDuration(silenceMs)}`)))
        .on("error", (error) => this.close(unavailable(messageOf(error))))
        .on("close", () => this.close(unavailable("it closed the connection")))
        .write(frame(authToken));
    });
  }

  get isOpen(): boolean {
    return !this.socket.destroyed;
  }

  /** Fills the rest of `held`. Rejects as "not-found" if the value is gone at either end, or else as "unavailable". */
  pull(request: PullRequest, held: HeldValue, isShared: boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      if (held.signal.aborted) return reject(gone());
      if (!this.isOpen) return reject(unavailable("it closed the connection"));
      const abandon = (): void => this.close(gone());
      const settle = (error?: LockstepError): void => {
        this.current = undefined;
        held.signal.removeEventListener("abort", abandon);
        if (error) reject(error);
        else resolve();
      };
      held.signal.addEventListener("abort", abandon);
      this.current = { request, held, isShared, settle, isInBody: false };
      this.ask(this.current);
    });
  }

  close(error: LockstepError): void {
    this.socket.destroy();
    this.greeting?.reject(error);
    this.current?.settle(error);
  }

  private ask({ request, held }: Pull): void {
    this.socket.write(requestFrame({ ...request, acceptsFile: this.acceptsFile && !held.bytes, offset: held.filled }));
  }

  private finish(pull: Pull): void {
    this.socket.write(receiptFrame);
    pull.settle();
  }

  /** Where the next bytes go. */
  private room(): Uint8Array {
    const { current } = this;
    return current?.isInBody
      ? current.held.bytes!.subarray(current.held.filled)
      : this.reply.subarray(this.replyFilled);
  }

  private read(length: number): void {
    const { current } = this;
    if (!current && !this.greeting) return void this.socket.destroy();
    if (current?.isInBody) {
      current.held.grow(length);
      return current.held.isWhole ? this.finish(current) : undefined;
    }
    this.replyFilled = (this.replyFilled + length) % replyBytes;
    if (this.replyFilled > 0) return;
    if (current) this.takeReply(decodeReply(this.reply), current);
    else this.greet(decodeReply(this.reply));
  }

  private greet(reply: Reply): void {
    if (reply === Reply.refused) return this.close(unavailable("it refused this job's token"));
    if (typeof reply === "number" && reply !== Reply.welcome) return this.close(unavailable(notThatContainer));
    this.greeting!.resolve(typeof reply === "number" ? undefined : reply);
    this.greeting = undefined;
  }

  private takeReply(reply: Reply, pull: Pull): void {
    if (typeof reply !== "number" && this.acceptsFile) return this.openFile(reply, pull);
    if (reply === Reply.waiting) return;
    if (reply === Reply.gone) return pull.settle(gone());
    const isSize = typeof reply === "number" && Number.isInteger(reply) && reply > 0 && reply <= maxEncodedBytes;
    if (!isSize || reply !== (pull.held.bytes?.length ?? reply)) {
      return this.close(unavailable(notThatContainer));
    }
    pull.held.expect(reply, pull.isShared);
    pull.isInBody = true;
  }

  private openFile(address: FileAddress, pull: Pull): void {
    const file = MemoryFile.open(address);
    if (file) {
      pull.held.putFile(file);
      return this.finish(pull);
    }
    this.acceptsFile = false;
    this.socket.write(declineFrame);
    this.ask(pull);
  }
}

/** A server, and connections to the job's other containers, which outlast epochs. */
export async function openPullNetwork(
  { containerId, leaseMs, dataPlane }: Parameters<OpenPullNetwork>[0],
  find: Parameters<OpenPullNetwork>[1],
  sockets = systemSockets,
): ReturnType<OpenPullNetwork> {
  const { jobKey, transport, usesTls, listenHost, advertiseHost } = dataPlane;
  /** By container. There are as many as there have been pulls at once. */
  const idle = new Map<string, PullConnection[]>();
  const endpointOf = (id: string): Omit<Endpoint, "address"> => ({
    usesUnixSocket: transport !== "tcp",
    tlsKey: usesTls ? tlsKeyFor(jobKey, id) : undefined,
  });
  const context = {
    authToken: authTokenFor(jobKey, containerId),
    clock: sockets.clock,
    leaseMs,
    unixSocket: () => listening.unixSocket,
    find,
  };
  const listening = await sockets.listen(
    listenHost,
    endpointOf(containerId),
    (socket) => void servePulls(socket, context),
  );

  function connectionTo({ containerId: id, dataAddress: address }: Peer): PullConnection | Promise<PullConnection> {
    const connections = idle.get(id)?.filter(({ isOpen }) => isOpen) ?? [];
    idle.set(id, connections);
    const reused = connections.pop();
    if (reused) return reused;
    const source = { address, ...endpointOf(id), authToken: authTokenFor(jobKey, id), silenceMs: leaseMs / 2 };
    return PullConnection.open(source, sockets);
  }

  return {
    address: `${advertiseHost}:${listening.port}`,
    async pull(from, request, held, isShared) {
      const connection = await connectionTo(from);
      try {
        await connection.pull(request, held, isShared);
      } finally {
        if (connection.isOpen) idle.get(from.containerId)?.push(connection);
      }
    },
    disconnect() {
      for (const [id, connections] of idle) {
        for (const connection of connections) connection.close(gone());
        idle.delete(id);
      }
    },
    close: () => listening.close(),
  };
}
