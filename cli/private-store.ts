import { randomBytes } from "node:crypto";
import { pino } from "pino";
import { openStore } from "../services/sync-barrier/store/open-store.js";
import type { Store } from "../services/sync-barrier/store/store.js";
import { retry, systemTimers } from "../base/retry.js";

export const newSecret = (): string => randomBytes(24).toString("hex");

export const newNamespace = (): string => `lockstep-${randomBytes(6).toString("hex")}`;

const open = (redis: string, namespace: string, keyExpiryMs?: number): Promise<Store> =>
  openStore({ redis, namespace, keyExpiryMs, log: pino({ enabled: false }) });

/** A service waits for a Redis that is away. A person who starts a cluster wants to be told. */
export async function checkRedis(redis: string, namespace: string, keyExpiryMs?: number): Promise<void> {
  const store = await open(redis, namespace, keyExpiryMs);
  await store.get("/").finally(() => store.close());
}

/** Rejects if Redis stays away for `patienceMs`. */
export async function removeNamespace(redis: string, namespace: string, patienceMs = 0): Promise<void> {
  await retry(systemTimers, async () => (await open(redis, namespace)).destroy(), { forMs: patienceMs });
}
