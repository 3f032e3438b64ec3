import type { Logger } from "pino";
import { systemTimers } from "../../../base/retry.js";
import { EmbeddedStore } from "./embedded/embedded-store.js";
import { Journal } from "./embedded/journal.js";
import { Tree } from "./embedded/tree.js";
import { parseRedisUrl } from "./redis/redis-url.js";
import type { Store } from "./store.js";

export interface StoreOptions {
  /** A URL, as docs/store.md describes. Without one, the store is embedded in this process. */
  readonly redis?: string;
  /** Keeps clusters that share a Redis apart. */
  readonly namespace: string;
  /** Where the embedded store keeps its journal. Without one, it forgets everything when it closes. */
  readonly journalFolder?: string;
  /** For a store that must not outlast its process: Redis drops the keys once no call has come for this long. */
  readonly keyExpiryMs?: number;
  readonly log: Logger;
  /**
   * How long Redis may stay silent before it counts as away.
   * @default 2000
   */
  readonly commandTimeoutMs?: number;
}

/** Resolves even while Redis is away. Rejects if Redis answers and is unfit, or if the journal cannot be used. */
export async function openStore(options: StoreOptions): Promise<Store> {
  const { redis, namespace, journalFolder, keyExpiryMs, log, commandTimeoutMs = 2_000 } = options;
  if (redis !== undefined) {
    const target = parseRedisUrl(redis);
    const { RedisStore } = await import("./redis/redis-store.js");
    return RedisStore.open({ target, namespace, keyExpiryMs, timeoutMs: commandTimeoutMs }, log);
  }
  const tree = new Tree();
  const journal = journalFolder === undefined ? undefined : await Journal.open(journalFolder, tree, log);
  return new EmbeddedStore(systemTimers, tree, journal);
}
