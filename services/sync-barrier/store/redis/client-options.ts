import { isIP } from "node:net";
import type { RedisOptions } from "ioredis";
import type { RedisTarget } from "./redis-url.js";

/** A Sentinel that has not answered by now is passed over for the next one. */
const sentinelTimeoutMs = 1_000;

function addressOptions({ endpoints, sentinel, tls }: RedisTarget, attempt: number): RedisOptions {
  if (!sentinel) {
    const { host, port } = endpoints[0]!;
    return { host, port, tls: tls ? { servername: isIP(host) ? undefined : host } : undefined };
  }
  return {
    // Each attempt asks another Sentinel first, so that one with a stale view cannot hold the store back.
    sentinels: endpoints.map((_, index) => ({ ...endpoints[(index + attempt) % endpoints.length]! })),
    name: sentinel.group,
    sentinelUsername: sentinel.username,
    sentinelPassword: sentinel.password,
    sentinelCommandTimeout: sentinelTimeoutMs,
    sentinelRetryStrategy: () => null,
    sentinelReconnectStrategy: () => sentinelTimeoutMs,
    failoverDetector: true,
    ...(tls && { tls: {}, sentinelTLS: {}, enableTLSForSentinelMode: true }),
  };
}

/**
 * For a client that makes one connection, and neither queues nor resends. Left to reconnect by itself, ioredis could
 * send a write to a rolled-back server before open.lua had run there.
 */
export function clientOptions(target: RedisTarget, timeoutMs: number, attempt: number): RedisOptions {
  return {
    ...addressOptions(target, attempt),
    username: target.username,
    password: target.password,
    db: target.db,
    connectionName: "lockstep",
    protocol: 2,
    maintNotifications: "disabled",
    lazyConnect: true,
    retryStrategy: () => null,
    enableOfflineQueue: false,
    autoResendUnfulfilledCommands: false,
    // The check would wait in silence while Redis loads. open.lua fails with the reason instead.
    enableReadyCheck: false,
    connectTimeout: timeoutMs,
    commandTimeout: timeoutMs,
    disconnectTimeout: 0,
  };
}
