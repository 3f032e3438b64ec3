// The secrets and the Redis namespace that `lockstep run` and `lockstep cluster` make for themselves, and the reaper
// that removes what a `lockstep run` leaves behind when it is killed, or crashes.
import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { pino } from "pino";
import { programPath } from "../base/package-files.js";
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

/** Does nothing without Redis, and rejects if it stays away for `retryForMs`. */
export async function removeNamespace({ redis, namespace }: Leftovers, retryForMs = 0): Promise<void> {
  if (redis === undefined) return;
  await retry(systemTimers, async () => (await open(redis, namespace)).destroy(), { forMs: retryForMs });
}

export interface Leftovers {
  readonly folder: string;
  readonly redis: string | undefined;
  readonly namespace: string;
}

/** It goes by a variable, since a Redis URL may hold a password. */
export const leftoversVariable = "LOCKSTEP_LEFTOVERS";

/**
 * A shell waits on a pipe from this process, and starts Node only if the pipe closes without a line. The kernel closes
 * it when this process dies, and never while it is only frozen. The shell is an orphan in a session of its own, so that
 * whatever kills this process with its group or its children spares it.
 */
const script = '{ read -r line <&3 || exec "$0" "$1"; } &';

/** Returns the way to call the reaper off, once this process has cleaned up by itself. */
export function startReaper(leftovers: Leftovers): () => void {
  const shell = spawn("/bin/sh", ["-c", script, process.execPath, programPath("reaper")], {
    cwd: "/",
    env: { ...process.env, NODE_OPTIONS: "", [leftoversVariable]: JSON.stringify(leftovers) },
    detached: true,
    stdio: ["ignore", "ignore", "ignore", "pipe"],
  });
  // Without a reaper, the next run removes the folder and the keys expire.
  shell.on("error", () => undefined).unref();
  const pipe = shell.stdio?.[3] as Socket | undefined;
  pipe?.on("error", () => undefined).unref();
  return () => pipe?.end("\n");
}
