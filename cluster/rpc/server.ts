// What a service does for every call, on any transport: it checks the caller's token and version, logs the errors that
// nobody meant to throw and each refusal of a client, and ends the streams of a token that has been withdrawn.
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { LockstepError, messageOf } from "../../base/errors.js";
import { version } from "../../base/package-files.js";
import { onAbort } from "../../base/scope.js";
import { shortened } from "../../base/wording.js";
import { admitCaller, bearerOf, callerName, identify, type Caller, type Tokens } from "../tokens.js";
import { versionHeader, type IncomingCall, type Listener, type ServerMethod } from "./transport.js";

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

const loggedErrorLength = 500;

/** Only the public API holds across versions. The refusal is one to wait out, since it ends when an upgrade does. */
function checkVersion(theirs: string, kind: Caller["kind"]): void {
  if (theirs === version) return;
  throw new LockstepError(
    "unavailable",
    `This ${kind} is Lockstep ${theirs}, and the service that it calls is ${version}. A cluster must have one version.`,
  );
}

/** "unavailable" is no refusal: the client tries again. `caller` is undefined if its token is not known. */
export function logRefusal(log: Logger, method: string, caller: Caller | undefined, error: LockstepError): void {
  if (error.code === "unavailable") return;
  const by = caller?.kind === "client" ? callerName(caller.team) : caller?.kind;
  log.info({ method, by, code: error.code, error: shortened(error.message, loggedErrorLength) }, "Refused a call.");
}

export class RpcServer {
  private readonly streams = new Map<IncomingCall, Caller>();

  constructor(
    private readonly listener: Listener,
    private readonly tokens: Tokens,
    private readonly log: Logger,
  ) {}

  unary<Request, Response, Kind extends Caller["kind"]>(
    method: ServerMethod<Request, Response>,
    allowed: Kind,
    handle: (request: Request, call: Call<Kind>) => NoInfer<Response> | Promise<NoInfer<Response>>,
  ): void {
    this.listener.add({ kind: "unary", method, handle: this.guarded(method.path, allowed, handle) });
  }

  upload<Request, Response, Kind extends Caller["kind"]>(
    method: ServerMethod<Request, Response>,
    allowed: Kind,
    handle: (requests: AsyncIterable<Request>, call: Call<Kind>) => Promise<NoInfer<Response>>,
  ): void {
    this.listener.add({ kind: "upload", method, handle: this.guarded(method.path, allowed, handle) });
  }

  /** The handler is not asked for more while the client is behind. */
  stream<Request, Response, Kind extends Caller["kind"]>(
    method: ServerMethod<Request, Response>,
    allowed: Kind,
    handle: (request: Request, call: Call<Kind>) => AsyncIterable<NoInfer<Response>>,
  ): void {
    const responses = async function* (this: RpcServer, request: Request, call: IncomingCall): AsyncIterable<Response> {
      try {
        for await (const response of handle(request, this.admitStream(call, allowed, method.path))) yield response;
      } catch (error) {
        if (!call.signal.aborted) this.rethrow(error, method.path, allowed, call);
      }
    };
    this.listener.add<Request, Response>({ kind: "stream", method, handle: responses.bind(this) });
  }

  /**
   * A long-lived two-way stream. `open` returns the function that takes its messages, which may throw to end it. With
   * `takesFrames`, the stream can also come as a framed session.
   */
  session<Request, Response, Kind extends Caller["kind"]>(
    method: ServerMethod<Request, Response>,
    allowed: Kind,
    open: (session: Session<Kind, NoInfer<Response>>) => (request: Request) => void,
    { takesFrames = false } = {},
  ): void {
    const handle = (send: (response: Response) => void, call: IncomingCall): ((request: Request) => void) => {
      const end = (error: unknown): void => {
        this.logFailure(error, method.path, allowed, call);
        call.fail(error);
      };
      let receive: (request: Request) => void;
      try {
        receive = open({ ...this.admitStream(call, allowed, method.path), send, end });
      } catch (error) {
        this.rethrow(error, method.path, allowed, call);
      }
      return (request) => {
        try {
          receive(request);
        } catch (error) {
          end(error);
        }
      };
    };
    this.listener.add<Request, Response>({ kind: "session", method, takesFrames, handle });
  }

  /** Lets a client's tools, such as grpcurl, learn these services from the server. */
  reflect(services: readonly string[]): void {
    this.listener.addReflection(services, (call) => void this.admit(call, "client", "Reflection"));
  }

  /** Call it when the tokens have changed. Whoever has a newer token opens the stream again. */
  endWithdrawnStreams(): void {
    for (const [call, caller] of this.streams) {
      if (isDeepStrictEqual(this.callerOf(call), caller)) continue;
      call.fail(new LockstepError("unavailable", "The stream's token has been withdrawn."));
    }
  }

  private guarded<Given, Response, Kind extends Caller["kind"]>(
    path: string,
    allowed: Kind,
    handle: (given: Given, call: Call<Kind>) => Response | Promise<Response>,
  ): (given: Given, call: IncomingCall) => Promise<Response> {
    const admitted = async (given: Given, call: IncomingCall): Promise<Response> =>
      handle(given, this.admit(call, allowed, path));
    return (given, call) => admitted(given, call).catch((error: unknown) => this.rethrow(error, path, allowed, call));
  }

  private admit<Kind extends Caller["kind"]>(call: IncomingCall, allowed: Kind, path: string): Call<Kind> {
    const caller = admitCaller(call.header("authorization"), this.tokens, allowed, path);
    if (caller.kind !== "client") checkVersion(call.header(versionHeader) ?? version, caller.kind);
    return { caller: caller as Call<Kind>["caller"], signal: call.signal, header: (name) => call.header(name) };
  }

  private admitStream<Kind extends Caller["kind"]>(call: IncomingCall, allowed: Kind, path: string): Call<Kind> {
    const admitted = this.admit(call, allowed, path);
    this.streams.set(call, admitted.caller);
    onAbort(call.signal, () => this.streams.delete(call));
    return admitted;
  }

  private callerOf(call: IncomingCall): Caller | undefined {
    return identify(bearerOf(call.header("authorization")) ?? "", this.tokens);
  }

  private rethrow(error: unknown, path: string, allowed: Caller["kind"], call: IncomingCall): never {
    this.logFailure(error, path, allowed, call);
    throw error;
  }

  private logFailure(error: unknown, path: string, allowed: Caller["kind"], call: IncomingCall): void {
    if (!(error instanceof LockstepError))
      this.log.error({ err: error, method: path }, `A call failed: ${messageOf(error)}`);
    else if (allowed === "client") logRefusal(this.log, path, this.callerOf(call), error);
  }
}
