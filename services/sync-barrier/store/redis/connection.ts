// One connection to Redis: how it is made, what is checked before it is used, and how its failures are worded.
import { Redis, type RedisOptions } from "ioredis";
import { isIP } from "node:net";
import { LockstepError, messageOf } from "../../../../base/errors.js";
import { keepTrying, systemTimers } from "../../../../base/retry.js";
import { closedError } from "../store.js";
import type { RedisTarget } from "./redis-url.js";
import { scriptRunner, type Argument, type Replies, type RunScript } from "./scripts.js";

export interface ConnectionOptions {
  readonly target: RedisTarget;
  readonly namespace: string;
  readonly keyExpiryMs?: number;
  readonly timeoutMs: number;
}

/** A socket that has passed the handshake. */
interface Session {
  readonly client: Redis;
  readonly run: RunScript;
}

/** A connection that comes back by itself. While it is down, every call rejects at once, with the reason. */
export class Connection {
  private readonly scope = new AbortController();
  /** The open session, or why there is none. */
  private state: Session | LockstepError = closedError();
  /** Ends the current attempt. */
  private drop: (error: unknown) => void = () => undefined;
  private attempts = 0;

  constructor(private readonly options: ConnectionOptions) {}

  /** Resolves after the first attempt, with its failure if it had one. */
  start(): Promise<LockstepError | undefined> {
    return new Promise((resolve) => {
      const failed = (error: unknown): void => {
        this.state = toLockstepError(error, this.options.target);
        resolve(this.state);
      };
      void keepTrying(systemTimers, this.scope.signal, () => this.attempt(() => resolve(undefined)), failed);
    });
  }

  run<Name extends keyof Replies>(name: Name, ...args: Argument[]): Promise<Replies[Name]> {
    return this.use((session) => session.run(name, ...args));
  }

  /** Calls `send` at once, so commands reach Redis in the order of these calls. */
  async use<Value>(send: (session: Session) => Promise<Value>): Promise<Value> {
    const session = this.state;
    if (session instanceof LockstepError) throw new LockstepError("unavailable", session.message);
    try {
      return await send(session);
    } catch (error) {
      if (session === this.state && needsNewConnection(error)) this.drop(error);
      throw new LockstepError("unavailable", toLockstepError(error, this.options.target).message);
    }
  }

  close(): void {
    this.scope.abort();
    this.state = closedError();
    this.drop(this.state);
  }

  /** Connects, and rejects when the connection is lost. */
  private async attempt(opened: () => void): Promise<void> {
    const { target, namespace, keyExpiryMs, timeoutMs } = this.options;
    const client = new Redis(clientOptions(target, timeoutMs, this.attempts++));
    const lost = new Promise<never>((_, reject) => {
      this.drop = reject;
    });
    // A refused SELECT shows only as this event, after which ioredis would carry on in database 0.
    client.on("error", this.drop);
    client.once("end", this.drop.bind(undefined, new Error("Connection is closed")));
    try {
      await Promise.race([lost, client.connect()]);
      const { history, evictsExpiringKeys } = await Promise.race([lost, checkServer(client, target.label)]);
      // The store survives the loss of all its keys, but not of a few.
      const run = scriptRunner(client, namespace, evictsExpiringKeys ? undefined : keyExpiryMs);
      await Promise.race([lost, openNamespace(run, history, target.label)]);
      this.scope.signal.throwIfAborted();
      this.state = { client, run };
      opened();
      await lost;
    } finally {
      client.disconnect();
    }
  }
}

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
function clientOptions(target: RedisTarget, timeoutMs: number, attempt: number): RedisOptions {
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

interface ServerFacts {
  /** Identifies this run of this server as the primary. */
  readonly history: string;
  readonly evictsExpiringKeys: boolean;
}

/** Checks that a server is fit to hold the store. An unfit one is a LockstepError. */
async function checkServer(client: Redis, label: string): Promise<ServerFacts> {
  const info = await client.info();
  const field = (name: string): string => new RegExp(`^${name}:(.*)$`, "m").exec(info)?.[1] ?? "";

  if (field("redis_mode") === "sentinel" || field("server_mode") === "sentinel") {
    throw new LockstepError("invalid", `${label} is a Sentinel. Write its URL as redis+sentinel://HOST:PORT/GROUP.`);
  }
  if (field("cluster_enabled") === "1") {
    throw new LockstepError("invalid", `${label} is part of a Redis Cluster. Use a single server, or Sentinel.`);
  }
  // The volatile policies evict only keys that expire, and under them the store has none.
  const policy = field("maxmemory_policy");
  if (policy.startsWith("allkeys")) {
    throw new LockstepError(
      "invalid",
      `${label} has maxmemory-policy ${policy}, so it may evict the cluster's state. Set it to noeviction.`,
    );
  }

  // `run_id` changes at each start, and `master_replid` at each promotion.
  const history = `${field("run_id")}/${field("master_replid")}`;
  return { history, evictsExpiringKeys: policy.startsWith("volatile") && field("maxmemory") !== "0" };
}

async function openNamespace(run: RunScript, history: string, label: string): Promise<void> {
  const [found, supported] = await run("open", history, systemTimers.random.hex(8));
  if (found !== supported) {
    throw new LockstepError(
      "conflict",
      `${label} holds this namespace in format ${found}, and this Lockstep reads format ${supported}. ` +
        "Upgrade Lockstep, or use another namespace.",
    );
  }
}

const isReply = (error: unknown): boolean => error instanceof Error && error.name === "ReplyError";

/** Whether the next command needs a new connection. A reply such as OOM or BUSY leaves the old one as good as any. */
function needsNewConnection(error: unknown): boolean {
  return !isReply(error) || /\b(READONLY|MASTERDOWN|UNOPENED|NOAUTH)\b/.test(messageOf(error));
}

function reasonOf(error: unknown, { password, sentinel }: RedisTarget): string {
  // A host with several addresses fails with one error for each, and no message.
  let reason = messageOf(error instanceof AggregateError ? error.errors[0] : error);
  for (const secret of [password, sentinel?.password]) if (secret) reason = reason.replaceAll(secret, "***");
  return reason
    .replace(/^All sentinels are unreachable and retry is disabled\./, "No Sentinel names a primary.")
    .replace(/^Stream isn't writeable.*/, "Connection is closed")
    .replace(/ script: [0-9a-f]{40}.*/, "")
    .replace(/[.\s]+$/, "");
}

/** An error for the user. The original is not kept as its cause, because ioredis attaches the command's arguments. */
function toLockstepError(error: unknown, target: RedisTarget): LockstepError {
  if (error instanceof LockstepError) return error;
  const reason = reasonOf(error, target);
  return isReply(error) && /^(WRONGPASS|NOAUTH|NOPERM|ERR DB index)/.test(reason)
    ? new LockstepError("invalid", `${target.label} refuses the URL's user, password or database (${reason}).`)
    : new LockstepError("unavailable", `${target.label} is unavailable (${reason}).`);
}
