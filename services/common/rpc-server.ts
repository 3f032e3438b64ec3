import * as grpc from "@grpc/grpc-js";
import type { MethodDefinition } from "@grpc/proto-loader";
import { once, type EventEmitter } from "node:events";
import type { Socket } from "node:net";
import type { Logger } from "pino";
import { LockstepError, messageOf } from "../../sdk/errors.js";
import { version } from "../../sdk/version.js";
import { channelOptions, versionHeader } from "../../sdk/rpc/channel-options.js";
import { toStatus } from "../../sdk/rpc/status.js";
import type { ServiceHost } from "./deferred-service.js";
import type { OpenStreams } from "./open-streams.js";
import { admitCaller, bearerOf, type Caller, type Tokens } from "./tokens.js";

/** A method that takes `Request` and gives `Response`, seen from the server. */
type Method<Request, Response> = MethodDefinition<never, Response, Request, unknown>;

export interface Call<Kind extends Caller["kind"]> {
  readonly caller: Extract<Caller, { kind: Kind }>;
  /** Aborts when the call is over, for whatever reason. */
  readonly signal: AbortSignal;
  header(name: string): string | undefined;
}

export interface Session<Kind extends Caller["kind"], Response> extends Call<Kind> {
  readonly send: (response: Response) => void;
  readonly end: (error: unknown) => void;
}

export interface RpcServerOptions {
  readonly tokens: Tokens;
  readonly streams: OpenStreams;
  readonly leaseMs: number;
  readonly maxMessageBytes: number;
  readonly log: Logger;
}

type RawCall = Pick<grpc.ServerUnaryCall<unknown, unknown>, "metadata" | "getPath"> & EventEmitter;

const headerOf = (raw: RawCall, name: string): string | undefined => raw.metadata.get(name)[0]?.toString();

/** Only the public API holds across versions. The refusal is one to wait out, since it ends when an upgrade does. */
function checkVersion(theirs: string, kind: Caller["kind"]): void {
  if (theirs === version) return;
  throw new LockstepError(
    "unavailable",
    `This ${kind} is Lockstep ${theirs}, and the service that it calls is ${version}. A cluster must have one version.`,
  );
}

/** A gRPC server on which every method checks its caller's token, and every error becomes a status. */
export class RpcServer {
  readonly raw: grpc.Server;
  private readonly injector: grpc.ConnectionInjector;

  constructor(private readonly options: RpcServerOptions) {
    this.raw = new grpc.Server(channelOptions(options.leaseMs, options.maxMessageBytes));
    this.injector = this.raw.createConnectionInjector(grpc.ServerCredentials.createInsecure());
  }

  /** Serves a connection whose TLS, if any, has been settled. */
  take(socket: Socket): void {
    this.injector.injectConnection(socket);
  }

  /** Puts the methods of a library's service, such as reflection, behind a token. They must be two-way streams. */
  guarded(allowed: Caller["kind"]): ServiceHost {
    const guard =
      (handle: grpc.UntypedHandleCall) =>
      (raw: grpc.ServerDuplexStream<unknown, unknown>): void => {
        try {
          this.admit(raw, allowed);
          (handle as grpc.handleBidiStreamingCall<unknown, unknown>)(raw);
        } catch (error) {
          this.fail(raw, error);
        }
      };
    return {
      addService: (service, handlers) =>
        this.raw.addService(
          service,
          Object.fromEntries(Object.entries(handlers).map(([name, handle]) => [name, guard(handle)])),
        ),
    };
  }

  unary<Request, Response, Kind extends Caller["kind"]>(
    method: Method<Request, Response>,
    allowed: Kind,
    handle: (request: Request, call: Call<Kind>) => NoInfer<Response> | Promise<NoInfer<Response>>,
  ): void {
    this.add(method, (raw: grpc.ServerUnaryCall<Request, Response>, respond: grpc.sendUnaryData<Response>) =>
      this.respond(raw, respond, async () => handle(raw.request, this.admit(raw, allowed))),
    );
  }

  upload<Request, Response, Kind extends Caller["kind"]>(
    method: Method<Request, Response>,
    allowed: Kind,
    handle: (requests: AsyncIterable<Request>, call: Call<Kind>) => Promise<NoInfer<Response>>,
  ): void {
    this.add(method, (raw: grpc.ServerReadableStream<Request, Response>, respond: grpc.sendUnaryData<Response>) =>
      this.respond(raw, respond, async () => handle(raw, this.admit(raw, allowed))),
    );
  }

  /** The generator is not asked for more while the client is behind. */
  stream<Request, Response, Kind extends Caller["kind"]>(
    method: Method<Request, Response>,
    allowed: Kind,
    handle: (request: Request, call: Call<Kind>) => AsyncIterable<NoInfer<Response>>,
  ): void {
    const pump = async (raw: grpc.ServerWritableStream<Request, Response>): Promise<void> => {
      const over = new AbortController();
      const call = this.admit(raw, allowed, over);
      this.track(raw, over, (error) => (this.fail(raw, error), over.abort()));
      try {
        for await (const response of handle(raw.request, call)) {
          call.signal.throwIfAborted();
          if (!raw.write(response)) await once(raw, "drain", { signal: call.signal });
        }
      } catch (error) {
        if (!call.signal.aborted) throw error;
      }
      if (!call.signal.aborted) raw.end();
    };
    this.add(method, (raw: grpc.ServerWritableStream<Request, Response>) => {
      pump(raw).catch((error: unknown) => this.fail(raw, error));
    });
  }

  /** A long-lived two-way stream. `open` returns the function that takes its messages, which may throw to end it. */
  session<Request, Response, Kind extends Caller["kind"]>(
    method: Method<Request, Response>,
    allowed: Kind,
    open: (session: Session<Kind, NoInfer<Response>>) => (request: Request) => void,
  ): void {
    this.add(method, (raw: grpc.ServerDuplexStream<Request, Response>) => {
      const over = new AbortController();
      const end = (error: unknown): void => {
        if (over.signal.aborted) return;
        this.fail(raw, error);
        over.abort();
      };
      try {
        const send = (response: Response): void => void (over.signal.aborted || raw.write(response));
        const call = this.admit(raw, allowed, over);
        this.track(raw, over, end);
        const receive = open({ ...call, send, end });
        raw.on("end", () => end(new LockstepError("unavailable", "The client closed the stream.")));
        raw.on("data", (request: Request) => {
          try {
            if (!over.signal.aborted) receive(request);
          } catch (error) {
            end(error);
          }
        });
      } catch (error) {
        end(error);
      }
    });
  }

  private add<Request, Response>(method: Method<Request, Response>, handler: grpc.UntypedHandleCall): void {
    this.raw.addService({ method: method as unknown as grpc.MethodDefinition<unknown, unknown> }, { method: handler });
  }

  private track(raw: RawCall, over: AbortController, end: (error: LockstepError) => void): void {
    this.options.streams.add(bearerOf(headerOf(raw, "authorization"))!, over.signal, end);
  }

  private admit<Kind extends Caller["kind"]>(raw: RawCall, allowed: Kind, over = new AbortController()): Call<Kind> {
    const caller = admitCaller(headerOf(raw, "authorization"), this.options.tokens, allowed, raw.getPath());
    if (caller.kind !== "client") checkVersion(headerOf(raw, versionHeader) ?? version, caller.kind);
    raw.once("cancelled", () => over.abort());
    return { caller: caller as Call<Kind>["caller"], signal: over.signal, header: (name) => headerOf(raw, name) };
  }

  private respond<Response>(
    raw: RawCall,
    respond: grpc.sendUnaryData<Response>,
    handle: () => Promise<Response>,
  ): void {
    handle().then(
      (response) => respond(null, response),
      (error: unknown) => respond(this.statusOf(raw, error)),
    );
  }

  private fail(raw: RawCall, error: unknown): void {
    raw.emit("error", this.statusOf(raw, error));
  }

  private statusOf(raw: RawCall, error: unknown): ReturnType<typeof toStatus> {
    if (!(error instanceof LockstepError)) {
      this.options.log.error({ err: error, method: raw.getPath() }, `A call failed: ${messageOf(error)}`);
    }
    return toStatus(error);
  }
}
