// The store in Redis: its calls, the sweep of its leases, and the feed of its changes.
import type { Logger } from "pino";
import { systemClock } from "../../../../base/clock.js";
import { messageOf } from "../../../../base/errors.js";
import { keepTrying, retry, systemTimers } from "../../../../base/retry.js";
import { onAbort } from "../../../../base/scope.js";
import { ChangeLog, type Change } from "../change-log.js";
import {
  checkGrant,
  checkId,
  checkPath,
  checkTransaction,
  checkWatch,
  dataOf,
  laneOf,
  leaseTimes,
  storeLimits,
  type Outcome,
  type Store,
  type Transaction,
  type WatchEvent,
  type WatchRequest,
  type Znode,
} from "../store.js";
import { Connection, type ConnectionOptions } from "./connection.js";
import { allKeys, keyOf } from "./scripts.js";

function chunksOf(data: Buffer): Buffer[] {
  const { chunkBytes } = storeLimits;
  return Array.from({ length: Math.ceil(data.length / chunkBytes) }, (_, index) =>
    data.subarray(index * chunkBytes, (index + 1) * chunkBytes),
  );
}

/** The znode tree in Redis, which any number of sync-barriers may share. Each call is one script. */
export class RedisStore implements Store {
  private readonly scope = new AbortController();
  private readonly connection: Connection;
  private readonly feed: ChangeFeed;

  private constructor(private readonly options: ConnectionOptions) {
    this.connection = new Connection(options);
    this.feed = new ChangeFeed(this.connection, options, this.scope.signal);
  }

  static async open(options: ConnectionOptions, log: Logger): Promise<RedisStore> {
    const store = new RedisStore(options);
    const [failure] = await Promise.all([store.connection.start(), store.feed.start()]);
    if (failure && failure.code !== "unavailable") {
      await store.close();
      throw failure;
    }
    void store.keepSweeping(log);
    return store;
  }

  async get(path: string): Promise<Znode | undefined> {
    checkPath(path);
    const reply = await this.connection.run("get", path);
    if (!reply) return undefined;
    const [version, lease, chunks] = reply;
    return { data: Buffer.concat(chunks), version, ...(lease && { lease: lease.toString() }) };
  }

  async children(path: string): Promise<string[] | undefined> {
    checkPath(path);
    return (await this.connection.run("children", path))?.map(String).sort();
  }

  async transact(transaction: Transaction): Promise<Outcome> {
    checkTransaction(transaction);
    const chunks: Buffer[] = [];
    const operations = transaction.operations.map((operation) => {
      const data = dataOf(operation);
      const pieces = data && chunksOf(data);
      chunks.push(...(pieces ?? []));
      return { ...operation, data: undefined, chunks: pieces?.length };
    });
    const request = JSON.stringify({ ...transaction, lane: laneOf(transaction), operations });
    return JSON.parse(String(await this.connection.run("transact", request, ...chunks))) as Outcome;
  }

  async grantLease(lease: string, ttlMs: number): Promise<void> {
    checkGrant(lease, ttlMs);
    await this.connection.run("grant-lease", lease, ttlMs);
  }

  async renewLease(lease: string): Promise<boolean> {
    checkId("lease", lease);
    return (await this.connection.run("renew-lease", lease)) === 1;
  }

  async revokeLease(lease: string): Promise<void> {
    checkId("lease", lease);
    await this.connection.run("revoke-lease", lease);
  }

  async *watch(request: WatchRequest, signal: AbortSignal): AsyncIterable<WatchEvent> {
    checkWatch(request);
    yield* this.feed.watch(request, signal);
  }

  async destroy(): Promise<void> {
    const removal = this.connection.use(({ client }) => client.del(allKeys(this.options.namespace)));
    // Whatever ran after the removal would find the keys gone, and open the store again.
    this.scope.abort();
    await removal.finally(() => this.close());
  }

  close(): Promise<void> {
    this.scope.abort();
    this.connection.close();
    return Promise.resolve();
  }

  /** Ends the leases that have run out. The sweep is the only regular write, so it also notices and logs an outage. */
  private async keepSweeping(log: Logger): Promise<void> {
    const { signal } = this.scope;
    const reasons = new Set<string>();
    while (!signal.aborted) {
      try {
        await this.connection.run("sweep-leases");
        if (reasons.size > 0) log.info(`${this.options.target.label} is available.`);
        reasons.clear();
      } catch (error) {
        if (!signal.aborted && !reasons.has(messageOf(error))) log.warn(messageOf(error));
        reasons.add(messageOf(error));
      }
      await systemClock.sleep(leaseTimes.sweepMs, signal);
    }
  }
}

/** A blocked read returns at once on a change. This bound only lets a dead connection show itself. */
const blockMs = 1_000;

/** Copies Redis's change log into memory over one connection, however many watches read it. */
class ChangeFeed {
  private readonly log = new ChangeLog();
  private readonly blocking: Connection;
  private readonly streamKey: string;

  constructor(
    private readonly commands: Connection,
    options: ConnectionOptions,
    private readonly closed: AbortSignal,
  ) {
    this.blocking = new Connection({ ...options, timeoutMs: options.timeoutMs + blockMs });
    this.streamKey = keyOf(options.namespace, "changes");
    onAbort(closed, () => {
      this.blocking.close();
      this.log.close();
    });
  }

  async start(): Promise<void> {
    await this.blocking.start();
    // The lease sweep meets the same outages, and logs them.
    const ignoreFailure = (): void => undefined;
    void keepTrying(systemTimers, this.closed, () => this.follow(), ignoreFailure);
  }

  async *watch(request: WatchRequest, signal: AbortSignal): AsyncGenerator<WatchEvent> {
    // The cursor may come from a replica that is further on, and a first reset must not lie before earlier writes.
    const catchUp = async (): Promise<void> => {
      if (!this.closed.aborted) await this.pull(this.commands);
    };
    await retry(systemTimers, catchUp, { signal }).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
    yield* this.log.watch(request, signal);
  }

  private async follow(): Promise<never> {
    await this.pull(this.blocking);
    for (;;) {
      const after = `0-${this.log.head.position}`;
      // Redis holds the pull until the read before it returns, so a change costs no further round trip.
      await Promise.all([
        this.blocking.use(({ client }) => client.xread("COUNT", 1, "BLOCK", blockMs, "STREAMS", this.streamKey, after)),
        this.pull(this.blocking),
      ]);
    }
  }

  /** Pulls may overlap, and their answers may come in any order. */
  private async pull(connection: Connection): Promise<void> {
    const asked = this.log.head;
    const [name, after, changes] = await connection.run("read-changes", asked.generation, asked.position);
    const generation = name.toString();
    const { head } = this.log;
    // Another pull has brought a third generation, and only Redis knows which is the later.
    if (head.generation !== asked.generation && head.generation !== generation) return this.pull(connection);
    if (generation !== head.generation || after > head.position) this.log.restart({ generation, position: after });
    for (const [kind, path] of changes.slice(this.log.head.position - after)) {
      this.log.append({ kind: kind.toString() as Change["kind"], path: path.toString() });
    }
  }
}
