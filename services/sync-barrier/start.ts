import { limits } from "../../base/limits.js";
import { startService, type Service, type ServiceOptions } from "../../cluster/service.js";
import { serveBarriers } from "./barrier-service.js";
import { openStore, type StoreOptions } from "./store/open-store.js";
import type { Store } from "./store/store.js";
import { serveZnodes } from "./znode-service.js";

export type SyncBarrierOptions = ServiceOptions & Omit<StoreOptions, "commandTimeoutMs">;

/** Serves the barrier and the znode tree from `store`, which it closes when it stops. */
export function serveStore(options: ServiceOptions, store: Store): Promise<Service> {
  return startService(options, { maxMessageBytes: limits.internalMessageBytes }, (context) => {
    serveZnodes(context.server, store);
    serveBarriers(context, store, options);
    return { notReadyReason: () => store.get("/").then(() => undefined), windDown: () => store.close() };
  });
}

export async function startSyncBarrier(options: SyncBarrierOptions): Promise<Service> {
  const store = await openStore({ ...options, commandTimeoutMs: Math.ceil(options.leaseMs / 2) });
  return serveStore(options, store).catch(async (error: unknown) => {
    await store.close();
    throw error;
  });
}
