import type { Logger } from "pino";
import { messageOf } from "../../../../sdk/errors.js";
import { leaseTimes, storeLimits } from "../limits.js";
import {
  checkGrant,
  checkId,
  checkPath,
  checkTransaction,
  checkWatch,
  dataOf,
  laneOf,
  type WatchRequest,
} from "../requests.js";
import type { Outcome, Store, Transaction, WatchEvent, Znode } from "../store.js";
import { ChangeFeed } from "./change-feed.js";
import { Connection, type ConnectionOptions } from "./connection.js";
import { allKeys } from "./keys.js";
import { systemClock } from "../../../../base/clock.js";

function split(data: Buffer): Buffer[] {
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
    this.feed = new ChangeFeed(this.connection, options);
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
      const pieces = data && split(data);
      chunks.push(...(pieces ?? []));
      return { ...operation, data: undefined, chunks: pieces?.length };
    });
    const request = JSON.stringify({
      id: transaction.id,
      lease: transaction.lease,
      lane: laneOf(transaction),
      operations,
    });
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
    this.feed.close();
    await removal.finally(() => this.close());
  }

  close(): Promise<void> {
    this.scope.abort();
    this.feed.close();
    this.connection.close();
    return Promise.resolve();
  }

  /** Being the one regular write, the sweep is also what notices an outage, and logs it. */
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
