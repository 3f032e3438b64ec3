// The sync-barrier serves the epochs' barriers to containers, and the znode tree to the other services.
import { LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import type { RpcServer } from "../../cluster/rpc/server.js";
import { startService, type Service } from "../../cluster/service.js";
import type * as Proto from "../../proto/generated/index.js";
import { znodeService } from "../../proto/schema.js";
import { serveBarriers, type BarrierOptions } from "./barrier-service.js";
import { openStore, type StoreOptions } from "./store/open-store.js";
import type { Operation, Store } from "./store/store.js";

export type SyncBarrierOptions = BarrierOptions & Omit<StoreOptions, "commandTimeoutMs">;

const changeKinds = {
  created: "CHANGE_KIND_CREATED",
  changed: "CHANGE_KIND_CHANGED",
  deleted: "CHANGE_KIND_DELETED",
  reset: "CHANGE_KIND_RESET",
} as const;

function operationOf({ kind, path, data, version, lease, sequential, recursive }: Proto.Operation): Operation {
  switch (kind) {
    case "OPERATION_KIND_CREATE":
      return { kind: "create", path, data: data ?? Buffer.alloc(0), lease, sequential };
    case "OPERATION_KIND_SET":
      return { kind: "set", path, data: data ?? Buffer.alloc(0), version };
    case "OPERATION_KIND_DELETE":
      return { kind: "delete", path, version, recursive };
    case "OPERATION_KIND_CHECK":
      return { kind: "check", path, version, data };
    default:
      throw new LockstepError("invalid", `The operation on ${path} has no kind.`);
  }
}

function serveZnodes(server: RpcServer, store: Store): void {
  server.unary(znodeService.GetZnode, "service", async ({ path }) => ({ znode: await store.get(path) }));

  server.unary(znodeService.ListChildren, "service", async ({ path }) => ({ names: await store.children(path) }));

  server.unary(znodeService.Transact, "service", async ({ id, lease, operations }) => {
    const outcome = await store.transact({ id, lease, operations: operations.map(operationOf) });
    return outcome.applied ? { results: outcome.results } : { refusal: outcome.refusal, refusedIndex: outcome.index };
  });

  server.unary(znodeService.GrantLease, "service", ({ lease, ttlMs }) =>
    store.grantLease(lease, ttlMs).then(() => ({})),
  );

  server.unary(znodeService.RenewLease, "service", async ({ lease }) => ({ isAlive: await store.renewLease(lease) }));

  server.unary(znodeService.RevokeLease, "service", ({ lease }) => store.revokeLease(lease).then(() => ({})));

  server.stream(znodeService.WatchZnodes, "service", async function* ({ path, depth, cursor }, { signal }) {
    for await (const event of store.watch({ path, depth, cursor }, signal)) {
      yield { ...event, kind: changeKinds[event.kind] };
    }
  });
}

/** Serves the barrier and the znode tree from `store`, which it closes when it stops. */
export function serveStore(options: BarrierOptions, store: Store): Promise<Service> {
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
