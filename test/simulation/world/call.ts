// One call over a simulated connection, of any of the four kinds. Its messages are really serialized and parsed. The
// server's side follows grpc-listener.ts, and the checks watch it all through `CallObserver`.
import { LockstepError, messageOf } from "../../../base/errors.js";
import type { ClientMethod, IncomingCall, Route } from "../../../cluster/rpc/transport.js";
import type { Socket } from "./network.js";
import type { SimulatedProcess } from "./process.js";
import { describeMessage, type Transcript } from "./transcript.js";

/** What a check wants to know of one call. It is told of a message before the process that gets it. */
export interface CallObserver<Request = never, Response = never> {
  requestSent?(request: Request): void;
  requestArrived?(request: Request): void;
  responseSent?(response: Response): void;
  responseArrived?(response: Response): void;
  /** The client has learnt that the call is over, or has ended it. */
  ended?(error: LockstepError | undefined): void;
}

/** Watches the calls of all processes. */
export class Wiretap {
  private readonly observers = new Map<string, ((call: Call) => CallObserver<unknown, unknown>)[]>();

  constructor(readonly transcript: Transcript) {}

  /** `observe` is called at the start of each call of `method`. */
  on<Request, Response>(
    method: { path: string; requestDeserialize(bytes: Buffer): Request; responseDeserialize(bytes: Buffer): Response },
    observe: (call: Call) => CallObserver<Request, Response>,
  ): void {
    this.observers.set(method.path, [...(this.observers.get(method.path) ?? []), observe]);
  }

  observersOf(call: Call): CallObserver<unknown, unknown>[] {
    return this.observers.get(call.method.path)?.map((observe) => observe(call)) ?? [];
  }
}

/** What answers at a service's port. */
export interface Server {
  readonly routes: Map<string, Route>;
  readonly maxMessageBytes: number;
}

export interface ClientSide {
  /** Who is at the other end, for messages. */
  readonly peer: string;
  readonly headers: Record<string, string>;
  received(response: unknown): void;
  /** It is not called after `cancel`. */
  ended(error: LockstepError | undefined): void;
}

/** As much of an AbortSignal as a route uses. Node's own would take a twentieth of a sweep's time. */
class CallSignal {
  aborted = false;
  private readonly listeners = new Set<() => void>();

  addEventListener(_event: "abort", listener: () => void): void {
    this.listeners.add(listener);
  }

  removeEventListener(_event: "abort", listener: () => void): void {
    this.listeners.delete(listener);
  }

  throwIfAborted(): void {
    if (this.aborted) throw new DOMException("The call is over.", "AbortError");
  }

  abort(): void {
    if (this.aborted) return;
    this.aborted = true;
    for (const listener of this.listeners) listener();
  }
}

/** Hands the items that are pushed to one reader. */
export class Queue<Item> {
  private readonly items: Item[] = [];
  private ending: { error: unknown } | undefined;
  private wake: (() => void) | undefined;

  push(item: Item): void {
    this.items.push(item);
    this.wake?.();
  }

  /** With an error, the reader gets that after the items. */
  end(error?: unknown): void {
    this.ending ??= { error };
    this.wake?.();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Item> {
    for (;;) {
      if (this.items.length > 0) yield this.items.shift();
      else if (this.ending?.error) throw this.ending.error;
      else if (this.ending) return;
      else await new Promise<void>((resolve) => (this.wake = resolve));
    }
  }
}

export class Call {
  readonly client: SimulatedProcess;
  readonly server: SimulatedProcess;
  private readonly route: Route | undefined;
  private readonly observers: CallObserver<unknown, unknown>[];
  private isOpenAtClient = true;
  /** Set once the server has heard of the call. */
  private serving: CallSignal | undefined;
  private takeRequest: ((request: unknown) => void) | undefined;
  private uploaded: Queue<unknown> | undefined;
  /** The last line of each direction, so that the transcript leaves out heartbeats that say nothing new. */
  private readonly lastLines = { request: "", response: "" };

  constructor(
    private readonly wiretap: Wiretap,
    readonly socket: Socket,
    readonly method: ClientMethod<unknown, unknown>,
    private readonly side: ClientSide,
  ) {
    this.client = socket.process;
    this.server = socket.peer.process;
    this.route = (socket.port.server as Server).routes.get(method.path);
    this.observers = wiretap.observersOf(this);
    socket.closeListeners.add(this.loseServer);
    if (this.route?.kind !== "unary" && this.route?.kind !== "stream") socket.send(() => this.serve(undefined));
  }

  /** True while both ends are alive, and neither takes the call for over. */
  get isOpen(): boolean {
    return this.isOpenAtClient && !this.serving?.aborted && this.client.isAlive && this.server.isAlive;
  }

  header(name: string): string | undefined {
    return this.side.headers[name];
  }

  send(init: unknown): void {
    if (!this.isOpenAtClient || !this.route || !this.client.isAlive) return;
    const bytes = this.method.requestSerialize(init);
    if (bytes.length > (this.socket.port.server as Server).maxMessageBytes) {
      const error = new LockstepError("too-large", `A message of ${bytes.length} bytes is too large.`);
      return this.socket.send(() => {
        this.serving ??= new CallSignal();
        this.finish(error);
      });
    }
    const request = this.route.method.requestDeserialize(bytes);
    this.transcribe("request", request);
    for (const observer of this.observers) observer.requestSent?.(request);
    this.socket.send(() => {
      if (this.serving?.aborted) return;
      for (const observer of this.observers) observer.requestArrived?.(request);
      if (this.serving) this.takeRequest(request);
      else this.serve(request);
    });
  }

  /** Says that an upload is whole. */
  endRequests(): void {
    this.socket.send(() => this.uploaded?.end());
  }

  /** Ends the call at the client. The server hears of it after all that was sent before. */
  cancel(error?: LockstepError): void {
    if (!this.isOpenAtClient) return;
    this.closeAtClient(error);
    this.socket.send(this.closeAtServer);
  }

  /** As `cancel`, for a failure of the network, which the caller is told. */
  readonly loseServer = (cause: string): void => {
    if (!this.isOpenAtClient) return;
    const error = new LockstepError("unavailable", `Lost touch with ${this.side.peer}: ${cause}.`);
    this.cancel(error);
    this.side.ended(error);
  };

  private closeAtClient(error: LockstepError | undefined): void {
    this.isOpenAtClient = false;
    this.socket.closeListeners.delete(this.loseServer);
    if (error) this.wiretap.transcript.say?.(this.client.name, `x ${this.server.name} ${this.name}: ${error.message}`);
    for (const observer of this.observers) observer.ended?.(error);
  }

  private readonly closeAtServer = (): void => {
    this.socket.peer.closeListeners.delete(this.closeAtServer);
    this.uploaded?.end(new LockstepError("unavailable", "The upload was cut short."));
    this.serving?.abort();
  };

  /** `request` is given for the kinds of call that have only one. */
  private serve(request: unknown): void {
    const { route, socket } = this;
    this.serving = new CallSignal();
    socket.peer.closeListeners.add(this.closeAtServer);
    const call: IncomingCall = { header: (name) => this.header(name), signal: this.serving, fail: this.fail };
    if (!this.isOpenAtClient) this.wiretap.transcript.reach("request served after its caller gave up");
    if (!route || (socket.isFramed && !(route.kind === "session" && route.takesFrames))) {
      return this.fail(new LockstepError("invalid", `${this.server.name} does not serve ${this.name}.`));
    }
    switch (route.kind) {
      case "unary":
        return void route.handle(request, call).then(this.answer, this.fail);
      case "upload":
        this.uploaded = new Queue();
        this.takeRequest = (piece) => this.uploaded.push(piece);
        return void route.handle(this.uploaded, call).then(this.answer, this.fail);
      case "stream":
        return void this.respondWithAll(route.handle(request, call)).catch(this.fail);
      case "session":
        try {
          this.takeRequest = route.handle((response) => this.respond(response, false), call);
        } catch (error) {
          this.fail(error);
        }
    }
  }

  private async respondWithAll(responses: AsyncIterable<unknown>): Promise<void> {
    for await (const response of responses) {
      if (this.serving.aborted) return;
      this.respond(response, false);
    }
    this.finish(undefined);
  }

  private readonly answer = (response: unknown): void => {
    if (this.serving.aborted || !this.isOpenAtClient) this.wiretap.transcript.reach("lost answer");
    this.respond(response, true);
    this.closeAtServer();
  };

  private readonly fail = (error: unknown): void => {
    this.finish(new LockstepError(error instanceof LockstepError ? error.code : "internal", messageOf(error)));
  };

  private respond(init: unknown, isLast: boolean): void {
    if (this.serving.aborted || !this.server.isAlive) return;
    const response = this.method.responseDeserialize(this.route.method.responseSerialize(init));
    this.transcribe("response", response);
    for (const observer of this.observers) observer.responseSent?.(response);
    this.socket.peer.send(() => {
      if (!this.isOpenAtClient) return;
      for (const observer of this.observers) observer.responseArrived?.(response);
      this.side.received(response);
      if (isLast) this.endAtClient(undefined);
    });
  }

  private finish(error: LockstepError | undefined): void {
    if (this.serving.aborted) return;
    this.socket.peer.send(() => this.endAtClient(error));
    this.closeAtServer();
  }

  private endAtClient(error: LockstepError | undefined): void {
    if (!this.isOpenAtClient) return;
    this.closeAtClient(error);
    this.side.ended(error);
  }

  private get name(): string {
    return this.method.path.split("/").at(-1) + (this.socket.isFramed ? " (framed)" : "");
  }

  private transcribe(direction: "request" | "response", message: unknown): void {
    const { say } = this.wiretap.transcript;
    if (!say || this.name === "RenewLease") return;
    const line = describeMessage(message);
    if (line === this.lastLines[direction]) return;
    this.lastLines[direction] = line;
    if (direction === "request") say(this.client.name, `> ${this.server.name} ${this.name} ${line}`);
    else say(this.server.name, `< ${this.client.name} ${this.name} ${line}`);
  }
}
