import { Client, Metadata, status, type StatusObject } from "@grpc/grpc-js";
import type { MethodDefinition } from "@grpc/proto-loader";
import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { hasCode, LockstepError } from "../errors.js";
import { limits } from "../limits.js";
import { version } from "../package-files.js";
import { channelOptions, clientOptions, versionHeader } from "./channel-options.js";
import { connect } from "./connect.js";
import { channelSecurity, type Credentials } from "./credentials.js";
import { fromStatus } from "./status.js";

/** A method that takes `Request` and gives `Response`, seen from the client. */
export type Method<Request, Response> = Pick<
  MethodDefinition<Request, never, unknown, Response>,
  "path" | "requestSerialize" | "responseDeserialize"
>;

export interface LinkOptions {
  /** Who is at the other end, for messages: "the sync-barrier". */
  readonly peer: string;
  /** Replicas, tried in turn. */
  readonly addresses: readonly string[];
  readonly credentials: Credentials;
  readonly leaseMs: number;
}

export interface CallOptions {
  /** @default one lease */
  readonly timeoutMs?: number;
  readonly headers?: Record<string, string>;
  readonly signal?: AbortSignal;
}

export interface SessionHandlers<Request, Response> {
  /** `send` is valid until the session ends, and does nothing afterwards. */
  opened(send: (request: Request) => void): void;
  received(response: Response): void;
  closed?(): void;
}

/**
 * The client end of a connection to whichever replica of a service answers. Every failure is a LockstepError.
 * A channel that failed is dropped, so the next attempt waits out neither gRPC's backoff nor its DNS cache, and
 * may reach another replica behind the same address.
 */
export class Link {
  private readonly clients = new Map<string, Client>();
  private turn = 0;
  private isClosed = false;

  constructor(private readonly options: LinkOptions) {}

  /** Tries each replica once, so the request must be safe to repeat. */
  call<Request, Response>(
    method: Method<Request, Response>,
    request: NoInfer<Request>,
    options: CallOptions = {},
  ): Promise<Response> {
    const { path, requestSerialize, responseDeserialize } = method;
    return this.onAnyReplica(
      (client) =>
        new Promise((resolve, reject) => {
          const { signal, timeoutMs = this.options.leaseMs } = options;
          signal?.throwIfAborted();
          const cancel = (): void => (reject(signal!.reason as Error), call.cancel());
          const call = client.makeUnaryRequest(
            path,
            requestSerialize,
            responseDeserialize,
            request,
            this.metadata(options),
            { deadline: Date.now() + timeoutMs },
            (error, response) => {
              signal?.removeEventListener("abort", cancel);
              if (error) reject(this.explain(error));
              else resolve(response!);
            },
          );
          signal?.addEventListener("abort", cancel);
        }),
    );
  }

  /** A client-streaming call. `requests` is asked again for each replica that is tried. */
  upload<Request, Response>(
    method: Method<Request, Response>,
    requests: () => Iterable<NoInfer<Request>> | AsyncIterable<NoInfer<Request>>,
  ): Promise<Response> {
    const { path, requestSerialize, responseDeserialize } = method;
    return this.onAnyReplica(
      (client) =>
        new Promise((resolve, reject) => {
          const source = Readable.from(requests());
          const call = client.makeClientStreamRequest(
            path,
            requestSerialize,
            responseDeserialize,
            this.metadata(),
            (error, response) => {
              source.destroy();
              if (error) reject(this.explain(error));
              else resolve(response!);
            },
          );
          // Cancelled, the call cannot be taken for a whole upload.
          source.on("error", (error) => (reject(error), call.cancel()));
          pipeline(source, call as Writable).catch(() => undefined);
        }),
    );
  }

  /** A server-streaming call, with backpressure. It ends quietly when `signal` aborts. */
  async *stream<Request, Response>(
    method: Method<Request, Response>,
    request: NoInfer<Request>,
    signal?: AbortSignal,
  ): AsyncGenerator<Response> {
    const turn = await this.reachable();
    if (signal?.aborted) return;
    const { path, requestSerialize, responseDeserialize } = method;
    const call = this.clientAt(turn).makeServerStreamRequest(
      path,
      requestSerialize,
      responseDeserialize,
      request,
      this.metadata(),
    );
    const cancel = (): void => call.cancel();
    signal?.addEventListener("abort", cancel);
    call.on("error", () => undefined);
    try {
      yield* call as AsyncIterable<Response>;
    } catch (error) {
      if (!signal?.aborted) throw this.failed(turn, this.explain(error as StatusObject));
    } finally {
      signal?.removeEventListener("abort", cancel);
      cancel();
    }
  }

  /** A long-lived two-way stream. It resolves when `signal` aborts, and rejects when it ends in any other way. */
  async session<Request, Response>(
    method: Method<Request, Response>,
    signal: AbortSignal,
    handlers: NoInfer<SessionHandlers<Request, Response>>,
  ): Promise<void> {
    const turn = await this.reachable();
    if (signal.aborted) return;
    const { path, requestSerialize, responseDeserialize } = method;
    const call = this.clientAt(turn).makeBidiStreamRequest(
      path,
      requestSerialize,
      responseDeserialize,
      this.metadata(),
    );
    let isOpen = true;
    const cancel = (): void => call.cancel();
    signal.addEventListener("abort", cancel);
    try {
      await new Promise<void>((resolve, reject) => {
        call.on("error", () => undefined);
        call.on("status", (ending: StatusObject) => {
          isOpen = false;
          if (signal.aborted) return resolve();
          const closed = { code: status.UNAVAILABLE, details: "it closed the stream" };
          reject(this.failed(turn, this.explain(ending.code === status.OK ? closed : ending)));
        });
        call.on("data", (response: Response) => isOpen && !signal.aborted && handlers.received(response));
        handlers.opened((request) => isOpen && call.write(request));
      });
    } finally {
      signal.removeEventListener("abort", cancel);
      handlers.closed?.();
    }
  }

  close(): void {
    this.isClosed = true;
    for (const client of this.clients.values()) client.close();
    this.clients.clear();
  }

  private async onAnyReplica<Response>(attempt: (client: Client) => Promise<Response>): Promise<Response> {
    for (let left = this.options.addresses.length; ; left--) {
      const turn = await this.reachable();
      try {
        return await attempt(this.clientAt(turn));
      } catch (error) {
        if (!hasCode(error, "unavailable")) throw error;
        this.failed(turn, error);
        if (left === 1) throw error;
      }
    }
  }

  /** The turn of the first replica, from the current one on, that takes a connection. */
  private async reachable(): Promise<number> {
    const { addresses, peer, leaseMs } = this.options;
    const first = this.turn;
    let cause = "";
    for (let turn = first; turn < first + addresses.length; turn++) {
      const client = this.clientAt(turn);
      const failure = await connect(client, Date.now() + leaseMs / 2);
      if (failure === undefined) return (this.turn = turn);
      cause ||= failure;
      this.drop(client);
    }
    throw new LockstepError(
      "unavailable",
      `Cannot reach ${peer} at ${addresses.join(" or ")}${cause && `: ${cause}`}.`,
    );
  }

  private clientAt(turn: number): Client {
    const { addresses, leaseMs, peer, credentials } = this.options;
    if (this.isClosed) throw new LockstepError("unavailable", `The link to ${peer} is closed.`);
    const address = addresses[turn % addresses.length]!;
    let client = this.clients.get(address);
    if (client === undefined) {
      const [security, naming] = channelSecurity(credentials.tls);
      const options = { ...channelOptions(leaseMs, limits.internalMessageBytes), ...clientOptions, ...naming };
      this.clients.set(address, (client = new Client(address, security, options)));
    }
    return client;
  }

  private failed(turn: number, error: LockstepError): LockstepError {
    if (error.code !== "unavailable" || this.turn !== turn) return error;
    const { addresses } = this.options;
    this.drop(this.clients.get(addresses[this.turn++ % addresses.length]!));
    return error;
  }

  /** Calls that are under way on it go on. */
  private drop(client: Client | undefined): void {
    for (const [address, kept] of this.clients) if (kept === client) this.clients.delete(address);
    client?.close();
  }

  /** Lockstep's own messages are sentences. Those of the transport need to be told whom they are about. */
  private explain(ending: Pick<StatusObject, "code" | "details">): LockstepError {
    const error = fromStatus(ending);
    if (error.code !== "unavailable" || error.message.endsWith(".")) return error;
    return new LockstepError("unavailable", `Lost touch with ${this.options.peer}: ${error.message}.`);
  }

  private metadata({ headers = {} }: CallOptions = {}): Metadata {
    const metadata = new Metadata();
    metadata.set("authorization", `Bearer ${this.options.credentials.token}`);
    metadata.set(versionHeader, version);
    for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
    return metadata;
  }
}
