import { Metadata, status, type Client, type StatusObject } from "@grpc/grpc-js";
import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { hasCode, LockstepError } from "../errors.js";
import { version } from "../version.js";
import { Replicas, type Replica } from "./replicas.js";
import { fromStatus, isFromService, type CallStatus } from "./status.js";
import {
  versionHeader,
  type CallOptions,
  type ClientMethod,
  type Link,
  type LinkOptions,
  type SessionHandlers,
} from "./transport.js";

async function useReplica<Response>(replica: Replica, use: (client: Client) => Promise<Response>): Promise<Response> {
  const response = await use(replica.client).catch((error: unknown) => {
    replica.release(hasCode(error, "unavailable"));
    throw error;
  });
  replica.release(false);
  return response;
}

/** A link over gRPC. */
export class GrpcLink implements Link {
  private readonly replicas: Replicas;

  constructor(private readonly options: LinkOptions) {
    this.replicas = new Replicas(options);
  }

  call<Request, Response>(
    method: ClientMethod<Request, Response>,
    request: NoInfer<Request>,
    options: CallOptions = {},
  ): Promise<Response> {
    const { path, requestSerialize, responseDeserialize } = method;
    return this.onAnyReplica(
      (client) =>
        new Promise((resolve, reject) => {
          const { signal, timeoutMs = this.options.leaseMs } = options;
          signal?.throwIfAborted();
          const cancel = (): void => {
            reject(signal!.reason as Error);
            call.cancel();
          };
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

  upload<Request, Response>(
    method: ClientMethod<Request, Response>,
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
          source.on("error", (error) => {
            reject(error);
            call.cancel();
          });
          pipeline(source, call as Writable).catch(() => undefined);
        }),
    );
  }

  async *stream<Request, Response>(
    method: ClientMethod<Request, Response>,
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
      if (signal?.aborted) return;
      failure = this.explain(error as StatusObject);
      throw failure;
    } finally {
      signal?.removeEventListener("abort", cancel);
      cancel();
      replica.release(hasCode(failure, "unavailable"));
    }
  }

  async session<Request, Response>(
    method: ClientMethod<Request, Response>,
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
