import { Metadata, status, type Client, type StatusObject } from "@grpc/grpc-js";
import type { MethodDefinition } from "@grpc/proto-loader";
import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { hasCode, LockstepError } from "../errors.js";
import { version } from "../version.js";
import { versionHeader } from "./channel-options.js";
import { Replicas, type Replica, type ReplicaOptions } from "./replicas.js";
import { fromStatus, isFromService, type CallStatus } from "./status.js";

/** A method that takes `Request` and gives `Response`, seen from the client. */
export type Method<Request, Response> = Pick<
  MethodDefinition<Request, never, unknown, Response>,
  "path" | "requestSerialize" | "responseDeserialize"
>;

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

async function useReplica<Response>(replica: Replica, use: (client: Client) => Promise<Response>): Promise<Response> {
  const response = await use(replica.client).catch((error: unknown) => {
    replica.release(hasCode(error, "unavailable"));
    throw error;
  });
  replica.release(false);
  return response;
}

/** Calls to whichever replica of a service answers. Every failure is a LockstepError. */
export class Link {
  private readonly replicas: Replicas;

  constructor(private readonly options: ReplicaOptions) {
    this.replicas = new Replicas(options);
  }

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
    const replica = await this.replicas.reach();
    if (signal?.aborted) return replica.release(false);
    const { path, requestSerialize, responseDeserialize } = method;
    const call = replica.client.makeServerStreamRequest(
      path,
      requestSerialize,
      responseDeserialize,
      request,
      this.metadata(),
    );
    const cancel = (): void => call.cancel();
    signal?.addEventListener("abort", cancel);
    call.on("error", () => undefined);
    let failure: LockstepError | undefined;
    try {
      yield* call as AsyncIterable<Response>;
    } catch (error) {
      if (!signal?.aborted) throw (failure = this.explain(error as StatusObject));
    } finally {
      signal?.removeEventListener("abort", cancel);
      cancel();
      replica.release(hasCode(failure, "unavailable"));
    }
  }

  /** A long-lived two-way stream. It resolves when `signal` aborts, and rejects when it ends in any other way. */
  async session<Request, Response>(
    method: Method<Request, Response>,
    signal: AbortSignal,
    handlers: NoInfer<SessionHandlers<Request, Response>>,
  ): Promise<void> {
    const { path, requestSerialize, responseDeserialize } = method;
    return useReplica(await this.replicas.reach(), async (client) => {
      if (signal.aborted) return;
      const call = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize, this.metadata());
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
            reject(this.explain(ending.code === status.OK ? closed : ending));
          });
          call.on("data", (response: Response) => isOpen && !signal.aborted && handlers.received(response));
          handlers.opened((request) => isOpen && call.write(request));
        });
      } finally {
        signal.removeEventListener("abort", cancel);
        handlers.closed?.();
      }
    });
  }

  close(): void {
    this.replicas.close();
  }

  private async onAnyReplica<Response>(attempt: (client: Client) => Promise<Response>): Promise<Response> {
    for (let left = this.options.addresses.length; ; left--) {
      const replica = await this.replicas.reach();
      try {
        return await useReplica(replica, attempt);
      } catch (error) {
        if (left === 1 || !hasCode(error, "unavailable")) throw error;
      }
    }
  }

  /** Lockstep's own messages are sentences. Those of the transport need to be told whom they are about. */
  private explain(ending: CallStatus): LockstepError {
    const error = fromStatus(ending);
    if (error.code !== "unavailable" || isFromService(ending)) return error;
    return new LockstepError(
      "unavailable",
      `Lost touch with ${this.options.peer}: ${error.message.replace(/\.$/, "")}.`,
    );
  }

  private metadata({ headers = {} }: CallOptions = {}): Metadata {
    const metadata = new Metadata();
    metadata.set("authorization", `Bearer ${this.options.credentials.token}`);
    metadata.set(versionHeader, version);
    for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
    return metadata;
  }
}
