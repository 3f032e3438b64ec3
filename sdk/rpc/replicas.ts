import { Client, credentials as grpcCredentials, type ChannelCredentials, type ChannelOptions } from "@grpc/grpc-js";
import { randomInt } from "node:crypto";
import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { LockstepError } from "../errors.js";
import { limits } from "../limits.js";
import { endpointOf } from "./addresses.js";
import { channelOptions, clientOptions } from "./channel-options.js";
import { connect } from "./connect.js";
import type { LinkOptions } from "./transport.js";
import { systemClock } from "../../base/clock.js";
import type { TlsOptions } from "./credentials.js";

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
