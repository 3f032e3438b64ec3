// One process's `Transport`. It keeps to the rules of link.ts, replicas.ts and framed-session.ts.
import { hasCode, LockstepError } from "../../../base/errors.js";
import { version } from "../../../base/package-files.js";
import { versionHeader, type Link, type LinkOptions, type Transport } from "../../../cluster/rpc/transport.js";
import { Call, Queue, type ClientSide, type Wiretap } from "./call.js";
import type { Network, Socket } from "./network.js";
import type { SimulatedProcess } from "./process.js";

export interface Wires {
  readonly network: Network;
  readonly wiretap: Wiretap;
  /** False where a proxy that speaks only HTTP/2 stands before the services. */
  readonly passesFrames: boolean;
}

const headersOf = ({ credentials }: Pick<LinkOptions, "credentials">, more = {}): Record<string, string> => ({
  authorization: `Bearer ${credentials.token}`,
  [versionHeader]: version,
  ...more,
});

/** Runs a two-way stream until `signal` aborts, and rejects if it ends in any other way. */
function runSession(wiretap: Wiretap, socket: Socket, target, method, signal: AbortSignal, handlers): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve, reject) => {
    const close = (error?: LockstepError): void => {
      signal.removeEventListener("abort", cancel);
      if (error) reject(error);
      else resolve();
    };
    const call = new Call(wiretap, socket, method, {
      peer: target.peer,
      headers: headersOf(target),
      received: (response) => handlers.received(response),
      ended: close,
    });
    const cancel = (): void => {
      call.cancel();
      close();
    };
    signal.addEventListener("abort", cancel);
    handlers.opened((request) => call.send(request));
  }).finally(() => handlers.closed?.()) as Promise<void>;
}

/** A connection to one replica, which all of a link's calls share until one of them finds it unavailable. */
interface Channel {
  readonly dialled: Promise<Socket | string>;
  socket?: Socket;
  users: number;
}

class SimulatedLink implements Link {
  private turn = 0;
  private current: Channel | undefined;
  private readonly channels = new Set<Channel>();
  private isClosed = false;

  constructor(
    private readonly wires: Wires,
    private readonly process: SimulatedProcess,
    private readonly options: LinkOptions,
  ) {}

  call(method, request, { signal, timeoutMs = this.options.leaseMs, headers } = {}) {
    return this.onAnyReplica((socket) => {
      signal?.throwIfAborted();
      return new Promise((resolve, reject) => {
        const cleanUp = (): void => {
          cancelDeadline();
          signal?.removeEventListener("abort", cancel);
        };
        const call = this.start(socket, method, headers, resolve, (error) => {
          cleanUp();
          if (error) reject(error);
        });
        const cancel = (): void => {
          cleanUp();
          call.cancel();
          reject(signal.reason);
        };
        const cancelDeadline = this.process.clock.after(timeoutMs, () => call.loseServer("Deadline exceeded"));
        signal?.addEventListener("abort", cancel);
        call.send(request);
      });
    });
  }

  upload(method, requests) {
    return this.onAnyReplica(async (socket) => {
      const responses = new Queue();
      const call = this.startQueued(socket, method, responses);
      for await (const request of requests()) call.send(request);
      call.endRequests();
      for await (const response of responses) return response;
    });
  }

  async *stream(method, request, signal?: AbortSignal) {
    const channel = await this.reach();
    if (signal?.aborted) return this.release(channel, false);
    const responses = new Queue();
    const call = this.startQueued(channel.socket, method, responses);
    const cancel = (): void => {
      call.cancel();
      responses.end();
    };
    signal?.addEventListener("abort", cancel);
    call.send(request);
    let failure: unknown;
    try {
      yield* responses;
    } catch (error) {
      if (signal?.aborted) return;
      failure = error;
      throw error;
    } finally {
      signal?.removeEventListener("abort", cancel);
      cancel();
      this.release(channel, hasCode(failure, "unavailable"));
    }
  }

  async session(method, signal: AbortSignal, handlers): Promise<void> {
    const { wires, options } = this;
    await this.use(await this.reach(), (socket) =>
      runSession(wires.wiretap, socket, options, method, signal, handlers),
    );
  }

  close(): void {
    this.isClosed = true;
    for (const channel of this.channels) this.closeChannel(channel);
  }

  private start(socket: Socket, method, headers, received: ClientSide["received"], ended: ClientSide["ended"]): Call {
    const side = { peer: this.options.peer, headers: headersOf(this.options, headers), received, ended };
    return new Call(this.wires.wiretap, socket, method, side);
  }

  private startQueued(socket: Socket, method, responses: Queue<unknown>): Call {
    return this.start(
      socket,
      method,
      undefined,
      (response) => responses.push(response),
      (error) => responses.end(error),
    );
  }

  private async onAnyReplica(attempt: (socket: Socket) => Promise<unknown>) {
    for (let left = this.options.addresses.length; ; left--) {
      const channel = await this.reach();
      try {
        return await this.use(channel, attempt);
      } catch (error) {
        if (left === 1 || !hasCode(error, "unavailable")) throw error;
      }
    }
  }

  private async use(channel: Channel, attempt: (socket: Socket) => Promise<unknown>) {
    let wasUnavailable = false;
    try {
      if (!channel.socket.isOpen) throw new LockstepError("unavailable", `The link to ${this.options.peer} is closed.`);
      return await attempt(channel.socket);
    } catch (error) {
      wasUnavailable = hasCode(error, "unavailable");
      throw error;
    } finally {
      this.release(channel, wasUnavailable);
    }
  }

  /** The first replica, from the current one on, that takes a connection. */
  private async reach(): Promise<Channel> {
    const { addresses, peer } = this.options;
    let cause = "";
    for (let left = addresses.length; left > 0; left--) {
      if (this.isClosed) throw new LockstepError("unavailable", `The link to ${peer} is closed.`);
      // gRPC dials the same replica again if its connection has closed between two calls.
      if (this.current?.socket?.isOpen === false) this.current = undefined;
      this.current ??= this.open(addresses[this.turn % addresses.length]);
      const channel = this.current;
      channel.users++;
      const outcome = channel.socket ?? (await channel.dialled);
      if (typeof outcome !== "string") {
        channel.socket = outcome;
        return channel;
      }
      cause ||= outcome;
      this.release(channel, true);
    }
    throw new LockstepError("unavailable", `Cannot reach ${peer} at ${addresses.join(" or ")}: ${cause}.`);
  }

  private open(address: string): Channel {
    const channel = { dialled: this.wires.network.dial(this.process, address), users: 0 };
    this.channels.add(channel);
    return channel;
  }

  private release(channel: Channel, wasUnavailable: boolean): void {
    channel.users--;
    if (wasUnavailable && channel === this.current) {
      this.current = undefined;
      this.turn++;
    }
    if (channel.users === 0 && channel !== this.current) this.closeChannel(channel);
  }

  private closeChannel(channel: Channel): void {
    this.channels.delete(channel);
    void channel.dialled.then((socket) => typeof socket !== "string" && socket.close("the link is closed"));
  }
}

export function transportOf(wires: Wires, process: SimulatedProcess): Transport {
  const { network, wiretap } = wires;
  return {
    link: (options) => new SimulatedLink(wires, process, options),

    async framedSession(target, method, signal, handlers) {
      const socket = await network.dial(process, target.address, { isFramed: true });
      const lost = (cause: string) => new LockstepError("unavailable", `Lost touch with ${target.peer}: ${cause}.`);
      if (typeof socket === "string") {
        if (signal.aborted) return;
        throw lost(socket);
      }
      try {
        if (wires.passesFrames) return await runSession(wiretap, socket, target, method, signal, handlers);
        if (signal.aborted) return;
        // A proxy takes the connection, and hangs up when it reads the first frame.
        handlers.opened(() => undefined);
        await process.clock.sleep(2, signal);
        handlers.closed?.();
        if (!signal.aborted) throw lost("what answered there does not speak in frames");
      } finally {
        socket.close("the session is over");
      }
    },

    async listen({ address, maxMessageBytes }) {
      const routes = new Map();
      return {
        port: Number(address.split(":")[1]),
        add: (route) => void routes.set(route.method.path, route),
        addReflection: () => undefined,
        close: network.listen(address, { process, server: { routes, maxMessageBytes } }),
      };
    },
  };
}
