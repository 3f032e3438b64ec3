// The URLs that name a Redis server or a Sentinel group.
import { LockstepError } from "../../../../base/errors.js";

interface Endpoint {
  readonly host: string;
  readonly port: number;
}

export interface RedisTarget {
  /** What messages call the server. It holds no password. */
  readonly label: string;
  /** The server, or its Sentinels. */
  readonly endpoints: readonly Endpoint[];
  readonly tls: boolean;
  readonly db: number;
  readonly username?: string;
  readonly password?: string;
  readonly sentinel?: { readonly group: string; readonly username?: string; readonly password?: string };
}

const urlPattern = /^redis(s?)(\+sentinel)?:\/\/(?:([^/?#]*)@)?([^/?#@]*)(?:\/([^?#]*))?(?:\?([^#]*))?$/i;
const endpointPattern = /^(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;

/** The URL may hold a password in any place, so no part of it is repeated. */
function refuse(fault: string): never {
  throw new LockstepError(
    "invalid",
    `The Redis URL ${fault}. Write redis://[USER:PASSWORD@]HOST[:PORT][/DB] or ` +
      "redis+sentinel://[USER:PASSWORD@]HOST[:PORT],.../GROUP[/DB], with rediss for TLS, and percent-encode the password.",
  );
}

function decode(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    return refuse("has a % that starts no escape");
  }
}

function parseEndpoint(text: string, defaultPort: number): Endpoint {
  const [, ipv6, name, digits] = endpointPattern.exec(text) ?? refuse("has a missing or malformed host or port");
  const port = Number(digits ?? defaultPort);
  if (port < 1 || port > 65_535) refuse("has a port outside 1 to 65535");
  return { host: (ipv6 ?? name)!, port };
}

function parseSentinel(group: string | undefined, query: string): RedisTarget["sentinel"] {
  const options = new Map<string, string | undefined>();
  for (const pair of query.split("&").filter(Boolean)) {
    const [, name, value] =
      /^sentinel(Username|Password)=(.*)$/.exec(pair) ??
      refuse("has an option other than sentinelUsername and sentinelPassword");
    options.set(name!, decode(value));
  }
  return {
    group: decode(group) ?? refuse("names no Sentinel group"),
    username: options.get("Username"),
    password: options.get("Password"),
  };
}

export function parseRedisUrl(url: string): RedisTarget {
  const [, tls, viaSentinel, credentials = "", hosts = "", path = "", query = ""] =
    urlPattern.exec(url) ?? refuse("is not in a known form");
  const steps = path.replace(/\/$/, "").split("/");
  const sentinel = viaSentinel ? parseSentinel(steps.shift(), query) : undefined;
  const endpoints = hosts.split(",").map((host) => parseEndpoint(host, sentinel ? 26_379 : 6_379));
  if (!sentinel && endpoints.length > 1) refuse("has several hosts, which only Sentinel allows");
  if (!sentinel && query) refuse("has options, which only Sentinel allows");
  const db = steps.join("/");
  if (!/^\d{0,9}$/.test(db)) refuse("has a database that is not a number");
  const [username, ...password] = credentials.split(":");
  return {
    label: sentinel ? `Redis group "${sentinel.group}" (Sentinels at ${hosts})` : `Redis at ${hosts}`,
    endpoints,
    tls: Boolean(tls),
    db: Number(db),
    username: decode(username),
    password: decode(password.join(":")),
    sentinel,
  };
}
