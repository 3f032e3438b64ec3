import type { Socket } from "node:net";
import { limits } from "../../sdk/limits.js";
import { startService, type Service, type ServiceOptions } from "../common/service.js";
import { serveBarriers } from "./barrier-service.js";
import { openStore } from "./store/open-store.js";
import { serveZnodes } from "./znode-service.js";

export interface SyncBarrierOptions extends ServiceOptions {
  /** Without it, the store is embedded. */
  readonly redis?: string;
  /** Keeps clusters that share one Redis apart. */
  readonly namespace: string;
  /** Where the embedded store keeps its journal. Without it, the store lives in memory alone. */
  readonly journalFolder?: string;
  /** How long Redis keeps the keys of a sync-barrier that has gone. @default for ever */
  readonly keyExpiryMs?: number;
}

export async function startSyncBarrier(options: SyncBarrierOptions): Promise<Service> {
  const { redis, namespace, journalFolder, keyExpiryMs, log, leaseMs } = options;
  const store = await openStore({
    redis,
    namespace,
    journalFolder,
    keyExpiryMs,
    log,
    commandTimeoutMs: Math.ceil(leaseMs / 2),
  });
  try {
    let takeSyncLine: (socket: Socket) => void;
    const kind = {
      maxMessageBytes: limits.internalMessageBytes,
      takeSyncLine: (socket: Socket) => takeSyncLine(socket),
    };
    return await startService(options, kind, (context) => {
      serveZnodes(context.server, store);
      takeSyncLine = serveBarriers(context, store, options);
      return { obstacle: () => store.get("/").then(() => undefined), windDown: () => store.close() };
    });
  } catch (error) {
    await store.close();
    throw error;
  }
}
