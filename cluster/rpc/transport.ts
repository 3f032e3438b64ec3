// How processes exchange whole protobuf messages. The product's transport is gRPC, and the simulator brings its own.
import type { MethodDefinition } from "@grpc/proto-loader";
import { LockstepError } from "../../base/errors.js";
import type { Credentials, TlsOptions } from "../credentials.js";

export interface Transport {
  link(options: LinkOptions): Link;
  /**
   * As `Link.session`, to one address, on a connection that carries only this stream's messages, each in a plain frame.
   * That costs half the processor time of gRPC. No HTTP/2 proxy passes it, so the caller must be able to do without.
   * The server sends heartbeats and expects none, so the caller's thread may block for as long as it likes.
   */
  framedSession<Request, Response>(
    target: Omit<LinkOptions, "addresses"> & { readonly address: string },
    method: ClientMethod<Request, Response>,
    signal: AbortSignal,
    handlers: NoInfer<SessionHandlers<Request, Response>>,
  ): Promise<void>;
  listen(options: ListenOptions): Promise<Listener>;
}

/** A method that takes `Request` and gives `Response`, seen from the client. */
export type ClientMethod<Request, Response> = Pick<
  MethodDefinition<Request, never, unknown, Response>,
  "path" | "requestSerialize" | "responseDeserialize"
>;

export interface LinkOptions {
  /** Who is at the other end, for messages: "the sync-barrier". */
  readonly peer: string;
  /** Replicas, tried in turn. One name may stand for several. */
  readonly addresses: readonly string[];
  readonly credentials: Credentials;
  /** A peer that is frozen or out of reach is noticed within three quarters of this. */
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
 * Calls to whichever replica of a service answers. Every failure is a LockstepError, and one of the network has the code
 * "unavailable". After such a failure the next call goes to the next replica.
 */
export interface Link {
  /** Tries each replica once, so the request must be safe to repeat. */
  call<Request, Response>(
    method: ClientMethod<Request, Response>,
    request: NoInfer<Request>,
    options?: CallOptions,
  ): Promise<Response>;
  /** A client-streaming call. `requests` is asked again for each replica that is tried. */
  upload<Request, Response>(
    method: ClientMethod<Request, Response>,
    requests: () => Iterable<NoInfer<Request>> | AsyncIterable<NoInfer<Request>>,
  ): Promise<Response>;
  /** A server-streaming call, with backpressure. It ends quietly when `signal` aborts. */
  stream<Request, Response>(
    method: ClientMethod<Request, Response>,
    request: NoInfer<Request>,
    signal?: AbortSignal,
  ): AsyncGenerator<Response>;
  /** A long-lived two-way stream. It resolves when `signal` aborts, and rejects when it ends in any other way. */
  session<Request, Response>(
    method: ClientMethod<Request, Response>,
    signal: AbortSignal,
    handlers: NoInfer<SessionHandlers<Request, Response>>,
  ): Promise<void>;
  close(): void;
}

export const lostTouch = (peer: string, cause: string): LockstepError =>
  new LockstepError("unavailable", `Lost touch with ${peer}: ${cause.replace(/\.$/, "")}.`);

/** Every call says which Lockstep makes it. */
export const versionHeader = "lockstep-version";

/** A method that takes `Request` and gives `Response`, seen from the server. */
export type ServerMethod<Request, Response> = MethodDefinition<never, Response, Request, unknown>;

export interface ListenOptions {
  /** `host:port`. With port 0 the system picks one. */
  readonly address: string;
  readonly tls: TlsOptions | undefined;
  /** Callers must show a certificate too. */
  readonly isMutualTls: boolean;
  readonly leaseMs: number;
  readonly maxMessageBytes: number;
}

/** One call, as the transport hands it to a route. */
export interface IncomingCall {
  header(name: string): string | undefined;
  /** Aborts when the call is over, for whatever reason. */
  readonly signal: AbortSignal;
  /** Ends the call with this error, unless it is over. */
  readonly fail: (error: unknown) => void;
}

/** A method with its handler. An error that a handler throws ends its call. */
export type Route<Request = unknown, Response = unknown> = { readonly method: ServerMethod<Request, Response> } & (
  | { readonly kind: "unary"; handle(request: Request, call: IncomingCall): Promise<Response> }
  | { readonly kind: "upload"; handle(requests: AsyncIterable<Request>, call: IncomingCall): Promise<Response> }
  /** The handler is not asked for more while the client is behind. */
  | { readonly kind: "stream"; handle(request: Request, call: IncomingCall): AsyncIterable<Response> }
  /** The handler returns the function that takes the stream's messages. */
  | {
      readonly kind: "session";
      /** True if `framedSession` may reach it too. */
      readonly takesFrames: boolean;
      handle(send: (response: Response) => void, call: IncomingCall): (request: Request) => void;
    }
);

export interface Listener {
  readonly port: number;
  add<Request, Response>(route: Route<Request, Response>): void;
  /** Lets tools such as grpcurl learn these services. `admit` throws for a caller that may not. */
  addReflection(services: readonly string[], admit: (call: IncomingCall) => void): void;
  /** Ends every connection. */
  close(): void;
}

/** An IPv6 host keeps its brackets. */
export const hostOf = (address: string): string => address.replace(/:\d+$/, "");

/** `host:port` as Node's sockets take it. */
export const endpointOf = (address: string): { host: string; port: number } => ({
  host: hostOf(address).replace(/^\[|\]$/g, ""),
  port: Number(address.slice(hostOf(address).length + 1)),
});

/** Without a host, Node listens on IPv4 and, where the machine has it, on IPv6. */
export const isWildcard = (address: string): boolean => ["", "0.0.0.0", "[::]"].includes(hostOf(address));

export interface Advertised {
  /** An IPv6 host has its brackets. */
  readonly host: string;
  /** @default the port on which it listens */
  readonly port?: number;
}
