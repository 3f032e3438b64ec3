import { randomBytes } from "node:crypto";
import { pino } from "pino";
import { openStore } from "../services/sync-barrier/store/open-store.js";
import type { Store } from "../services/sync-barrier/store/store.js";

export const newSecret = (): string => randomBytes(24).toString("hex");

export const newNamespace = (): string => `lockstep-${randomBytes(6).toString("hex")}`;

const open = (redis: string, namespace: string): Promise<Store> =>
  openStore({ redis, namespace, log: pino({ enabled: false }) });

/** A service waits for a Redis that is away. A person who starts a cluster wants to be told. */
export async function checkRedis(redis: string, namespace: string): Promise<void> {
  const store = await open(redis, namespace);
  await store.get("/").finally(() => store.close());
}

export async function removeNamespace(redis: string, namespace: string): Promise<void> {
  await (
    await open(redis, namespace)
  )
    .destroy()
    .catch(() => process.stderr.write(`Redis is away, so its keys of ${namespace} remain.\n`));
}
