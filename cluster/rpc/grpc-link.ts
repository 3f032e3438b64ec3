// Calls over gRPC: connecting, choosing among a service's replicas, and the four kinds of call.
import * as grpc from "@grpc/grpc-js";
import { randomInt } from "node:crypto";
import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { systemClock } from "../../base/clock.js";
import { hasCode, LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { version } from "../../base/package-files.js";
import { channelOptions, clientOptions, fromStatus, isFromService, type CallStatus } from "./grpc-conventions.js";
import {
  endpointOf,
  lostTouch,
  versionHeader,
  type CallOptions,
  type ClientMethod,
  type Link,
  type LinkOptions,
  type SessionHandlers,
} from "./transport.js";

/**
 * Why a channel has failed, or nothing if simply nobody has answered. grpc-js tells that only to a call on the channel,
 * which it then refuses at once.
 */
async function whyFailed(client: grpc.Client): Promise<string> {
  const same = (bytes: Buffer): Buffer => bytes;
  const options = { deadline: Date.now() + 100 };
  const error = await new Promise<grpc.ServiceError | null>((resolve) =>
    client.makeUnaryRequest("/grpc.health.v1.Health/Check", same, same, Buffer.alloc(0), options, resolve),
  );
  const cause = /Last error: (?:Error: )?(.*?)\.? *(?:Resolution note|$)/s.exec(error?.details ?? "")?.[1]?.trim();
  if (!cause || /ECONNREFUSED|E(HOST|NET)UNREACH/.test(cause)) return "";
  const detail = /SSL routines:\w*:([^:]+)/.exec(cause)?.[1] ?? cause;
  return `the connection failed (${detail}). Check that both ends agree on TLS and its certificates`;
}

/** Undefined once the channel is ready. Otherwise what went wrong, which is empty if simply nobody answered. */
async function connect(client: grpc.Client, deadline: number): Promise<string | undefined> {
  const channel = client.getChannel();
  for (;;) {
    const state = channel.getConnectivityState(true);
    if (state === grpc.connectivityState.READY) return undefined;
    if (state === grpc.connectivityState.SHUTDOWN) return "";
    if (state === grpc.connectivityState.TRANSIENT_FAILURE) return whyFailed(client);
    const timedOut = await new Promise((resolve) => channel.watchConnectivityState(state, deadline, resolve));
    if (timedOut) return "";
  }
}

const pemBytes = (text: string | undefined): Buffer | null => (text === undefined ? null : Buffer.from(text));

interface Replica {
  readonly client: grpc.Client;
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
class Replicas {
  private turn = 0;
  private current: Promise<grpc.Client> | undefined;
  /** How many callers each channel has. To close one would end their calls at its next keepalive. */
  private readonly users = new Map<Promise<grpc.Client>, number>();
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
    const where = addresses.join(" or ");
    throw new LockstepError("unavailable", `Cannot reach ${peer} at ${where}${cause && `: ${cause}`}.`);
  }

  close(): void {
    this.isClosed = true;
    for (const channel of this.users.keys()) void channel.then((client) => client.close());
  }

  private release(channel: Promise<grpc.Client>, wasUnavailable: boolean): void {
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

  private async open(address: string): Promise<grpc.Client> {
    const { leaseMs, credentials } = this.options;
    const target = await rotatedTarget(address, leaseMs / 4);
    const { tls } = credentials;
    const options = { ...channelOptions(leaseMs, limits.internalMessageBytes), ...clientOptions };
    if (!tls) return new grpc.Client(target ?? address, grpc.credentials.createInsecure(), options);
    const serverName = tls.serverName ?? (target && endpointOf(address).host);
    if (serverName !== undefined) options["grpc.ssl_target_name_override"] = serverName;
    const security = grpc.credentials.createSsl(pemBytes(tls.ca), pemBytes(tls.key), pemBytes(tls.cert));
    return new grpc.Client(target ?? address, security, options);
  }
}

async function useReplica<Response>(
  replica: Replica,
  use: (client: grpc.Client) => Promise<Response>,
): Promise<Response> {
  const response = await use(replica.client).catch((error: unknown) => {
    replica.release(hasCode(error, "unavailable"));
    throw error;
  });
  replica.release(false);
  return response;
}

/** The first arguments of each of grpc-js's calls. */
const signatureOf = <Request, Response>(
  method: ClientMethod<Request, Response>,
): [string, grpc.serialize<Request>, grpc.deserialize<Response>] => [
  method.path,
  method.requestSerialize,
  method.responseDeserialize,
];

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
            ...signatureOf(method),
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
    return this.onAnyReplica(
      (client) =>
        new Promise((resolve, reject) => {
          const source = Readable.from(requests());
          const call = client.makeClientStreamRequest(...signatureOf(method), this.metadata(), (error, response) => {
            source.destroy();
            if (error) reject(this.explain(error));
            else resolve(response!);
          });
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
    const call = replica.client.makeServerStreamRequest(...signatureOf(method), request, this.metadata());
    const cancel = (): void => call.cancel();
    signal?.addEventListener("abort", cancel);
    call.on("error", () => undefined);
    let failure: LockstepError | undefined;
    try {
      yield* call as AsyncIterable<Response>;
    } catch (error) {
      if (signal?.aborted) return;
      failure = this.explain(error as grpc.StatusObject);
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
    return useReplica(await this.replicas.reach(), async (client) => {
      if (signal.aborted) return;
      const call = client.makeBidiStreamRequest(...signatureOf(method), this.metadata());
      let isOpen = true;
      const cancel = (): void => call.cancel();
      signal.addEventListener("abort", cancel);
      try {
        await new Promise<void>((resolve, reject) => {
          call.on("error", () => undefined);
          call.on("status", (status: grpc.StatusObject) => {
            isOpen = false;
            if (signal.aborted) return resolve();
            const closed = { code: grpc.status.UNAVAILABLE, details: "it closed the stream" };
            reject(this.explain(status.code === grpc.status.OK ? closed : status));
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

  private async onAnyReplica<Response>(attempt: (client: grpc.Client) => Promise<Response>): Promise<Response> {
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
  private explain(status: CallStatus): LockstepError {
    const error = fromStatus(status);
    if (error.code !== "unavailable" || isFromService(status)) return error;
    return lostTouch(this.options.peer, error.message);
  }

  private metadata({ headers = {} }: CallOptions = {}): grpc.Metadata {
    const metadata = new grpc.Metadata();
    metadata.set("authorization", `Bearer ${this.options.credentials.token}`);
    metadata.set(versionHeader, version);
    for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
    return metadata;
  }
}
