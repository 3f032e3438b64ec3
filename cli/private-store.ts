// The secrets and the Redis namespace that `lockstep run` and `lockstep cluster` make for themselves.
import { pino } from "pino";
import { systemRandom } from "../base/random.js";
import { retry, systemTimers } from "../base/retry.js";
import { openStore } from "../services/sync-barrier/store/open-store.js";
import type { Store } from "../services/sync-barrier/store/store.js";

export const newSecret = (): string => systemRandom.hex(24);

export const newNamespace = (): string => `lockstep-${systemRandom.hex(6)}`;

const open = (redis: string, namespace: string, keyExpiryMs?: number): Promise<Store> =>
  openStore({ redis, namespace, keyExpiryMs, log: pino({ enabled: false }) });

/** Rejects if Redis is away. A service would wait for it, but a person who starts a cluster wants to be told. */
export async function checkRedis(redis: string, namespace: string, keyExpiryMs?: number): Promise<void> {
  const store = await open(redis, namespace, keyExpiryMs);
  await store.get("/").finally(() => store.close());
}

/** Rejects if Redis stays away for `retryForMs`. */
export async function removeNamespace(redis: string, namespace: string, retryForMs = 0): Promise<void> {
  await retry(systemTimers, async () => (await open(redis, namespace)).destroy(), { forMs: retryForMs });
}
