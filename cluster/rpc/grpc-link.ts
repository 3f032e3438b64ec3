// Calls over gRPC: connecting, choosing among a service's replicas, and the four kinds of call.
import {
  Client,
  connectivityState,
  credentials as grpcCredentials,
  Metadata,
  status,
  type ChannelCredentials,
  type ChannelOptions,
  type StatusObject,
} from "@grpc/grpc-js";
import { randomInt } from "node:crypto";
import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { systemClock } from "../../base/clock.js";
import { hasCode, LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { version } from "../../base/package-files.js";
import type { TlsOptions } from "../credentials.js";
import { channelOptions, clientOptions, fromStatus, isFromService, type CallStatus } from "./grpc-conventions.js";
import {
  endpointOf,
  versionHeader,
  type CallOptions,
  type ClientMethod,
  type Link,
  type LinkOptions,
  type SessionHandlers,
} from "./transport.js";

/** grpc-js tells why a channel has failed only to a call on it, which it then refuses at once. */
function whyFailed(client: Client): Promise<string> {
  const same = (bytes: Buffer): Buffer => bytes;
  return new Promise((resolve) =>
    client.makeUnaryRequest(
      "/grpc.health.v1.Health/Check",
      same,
      same,
      Buffer.alloc(0),
      { deadline: Date.now() + 100 },
      (error) =>
        resolve(
          /Last error: (?:Error: )?(.*?)\.? *(?:Resolution note|$)/s.exec(error?.details ?? "")?.[1]?.trim() ?? "",
        ),
    ),
  );
}

function explain(cause: string): string {
  if (cause === "" || /ECONNREFUSED|E(HOST|NET)UNREACH/.test(cause)) return "";
  const detail = /SSL routines:\w*:([^:]+)/.exec(cause)?.[1] ?? cause;
  return `the connection failed (${detail}). Check that both ends agree on TLS and its certificates`;
}

/** Undefined once the channel is ready. Otherwise what went wrong, which is empty if simply nobody answered. */
export async function connect(client: Client, deadline: number): Promise<string | undefined> {
  const channel = client.getChannel();
  for (;;) {
    const state = channel.getConnectivityState(true);
    if (state === connectivityState.READY) return undefined;
    if (state === connectivityState.SHUTDOWN) return "";
    if (state === connectivityState.TRANSIENT_FAILURE) return explain(await whyFailed(client));
    const timedOut = await new Promise((resolve) => channel.watchConnectivityState(state, deadline, resolve));
    if (timedOut) return "";
  }
}

const pemBytes = (text: string | undefined): Buffer | null => (text === undefined ? null : Buffer.from(text));

function channelSecurity(tls: TlsOptions | undefined): [ChannelCredentials, ChannelOptions] {
  if (!tls) return [grpcCredentials.createInsecure(), {}];
  return [
    grpcCredentials.createSsl(pemBytes(tls.ca), pemBytes(tls.key), pemBytes(tls.cert)),
    tls.serverName === undefined ? {} : { "grpc.ssl_target_name_override": tls.serverName },
  ];
}

export interface Replica {
  readonly client: Client;
  /** Must be called once the call is over. After one that found it unavailable, the next goes to another replica. */
  release(wasUnavailable: boolean): void;
}

/**
 * Of a name's addresses gRPC takes the first that answers, which may always be a standby, and its own shuffle never
 * swaps two. So it gets them as a list that starts anywhere. Undefined where there is no choice.
 */
async function rotatedTarget(address: string, patienceMs: number): Promise<string | undefined> {
  const { host, port } = endpointOf(address);
  if (isIP(host)) return undefined;
  let found: { address: string; family: number }[] = [];
  // gRPC's own lookup reports a failure.
  const looking = lookup(host, { all: true }).then(
    (all) => (found = all),
    () => undefined,
  );
  await systemClock.waitAtMost(patienceMs, looking);
  const family = found[0]?.family;
  const hosts = found.flatMap((each) => (each.family === family ? each.address : []));
  if (hosts.length < 2) return undefined;
  hosts.push(...hosts.splice(0, randomInt(hosts.length)));
  return `ipv${family}:${hosts.map((each) => `${family === 6 ? `[${each}]` : each}:${port}`).join()}`;
}

/**
 * A channel to whichever replica of a service answers. One that has failed is dropped, so the next attempt waits out
 * neither gRPC's backoff nor its DNS cache, and may reach another replica behind the same address.
 */
export class Replicas {
  private turn = 0;
  private current: Promise<Client> | undefined;
  /** How many callers each channel has. To close one would end their calls at its next keepalive. */
  private readonly users = new Map<Promise<Client>, number>();
  private isClosed = false;

  constructor(private readonly options: LinkOptions) {}

  /** The first replica, from the current one on, that takes a connection. */
  async reach(): Promise<Replica> {
    const { addresses, peer, leaseMs } = this.options;
    let cause = "";
    for (let left = addresses.length; left > 0; left--) {
      if (this.isClosed) throw new LockstepError("unavailable", `The link to ${peer} is closed.`);
      this.current ??= this.open(addresses[this.turn % addresses.length]!);
      const channel = this.current;
      this.users.set(channel, (this.users.get(channel) ?? 0) + 1);
      const client = await channel;
      const failure = await connect(client, Date.now() + leaseMs / 2);
      if (failure === undefined) return { client, release: (wasUnavailable) => this.release(channel, wasUnavailable) };
      cause ||= failure;
      this.release(channel, true);
    }
    throw new LockstepError(
      "unavailable",
      `Cannot reach ${peer} at ${addresses.join(" or ")}${cause && `: ${cause}`}.`,
    );
  }

  close(): void {
    this.isClosed = true;
    for (const channel of this.users.keys()) void channel.then((client) => client.close());
  }

  private release(channel: Promise<Client>, wasUnavailable: boolean): void {
    const users = this.users.get(channel)! - 1;
    this.users.set(channel, users);
    if (wasUnavailable && channel === this.current) {
      this.current = undefined;
      this.turn++;
    }
    if (users > 0 || channel === this.current) return;
    this.users.delete(channel);
    void channel.then((client) => client.close());
  }

  private async open(address: string): Promise<Client> {
    const { leaseMs, credentials } = this.options;
    const target = await rotatedTarget(address, leaseMs / 4);
    const { tls } = credentials;
    const named = tls && target ? { ...tls, serverName: tls.serverName ?? endpointOf(address).host } : tls;
    const [security, naming] = channelSecurity(named);
    const options = { ...channelOptions(leaseMs, limits.internalMessageBytes), ...clientOptions, ...naming };
    return new Client(target ?? address, security, options);
  }
}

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
