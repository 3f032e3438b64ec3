import { randomUUID } from "node:crypto";
import type { OperationInit, TransactResponse, WatchZnodesResponse, Znode } from "../../proto/generated/index.js";
import { znodeService } from "../../proto/schema.js";
import { Link } from "../../sdk/rpc/link.js";
import type { ReplicaOptions } from "../../sdk/rpc/replicas.js";
import { keepRunning } from "../../sdk/rpc/retry.js";

/** The znode tree, through any sync-barrier. A call rejects as "unavailable" while none can serve it. */
export class ZnodeClient {
  private readonly link: Link;

  constructor(options: Omit<ReplicaOptions, "peer">) {
    this.link = new Link({ ...options, peer: "the sync-barrier" });
  }

  async get(path: string): Promise<Znode | undefined> {
    return (await this.link.call(znodeService.GetZnode, { path })).znode ?? undefined;
  }

  async children(path: string): Promise<string[]> {
    return (await this.link.call(znodeService.ListChildren, { path })).names;
  }

  transact(operations: OperationInit[], lease?: string): Promise<TransactResponse> {
    return this.link.call(znodeService.Transact, { id: randomUUID(), lease, operations });
  }

  /** Creates a node, unless it exists. */
  async ensure(path: string): Promise<void> {
    await this.transact([{ kind: "OPERATION_KIND_CREATE", path }]);
  }

  /** Deletes a node and its descendants, if it exists. */
  async remove(path: string): Promise<void> {
    await this.transact([{ kind: "OPERATION_KIND_DELETE", path, recursive: true }]);
  }

  async grantLease(lease: string, ttlMs: number): Promise<void> {
    await this.link.call(znodeService.GrantLease, { lease, ttlMs });
  }

  async renewLease(lease: string, timeoutMs: number): Promise<boolean> {
    return (await this.link.call(znodeService.RenewLease, { lease }, { timeoutMs })).isAlive;
  }

  async revokeLease(lease: string): Promise<void> {
    await this.link.call(znodeService.RevokeLease, { lease });
  }

  /** Reports every change until `signal` aborts, going on from its cursor after each reconnection. */
  watch(
    request: { path: string; depth: number },
    signal: AbortSignal,
    changed: (change: WatchZnodesResponse) => void,
    failed: (error: unknown) => void,
  ): void {
    let cursor: string | undefined;
    const follow = async (): Promise<void> => {
      for await (const change of this.link.stream(znodeService.WatchZnodes, { ...request, cursor }, signal)) {
        cursor = change.cursor;
        changed(change);
      }
    };
    void keepRunning(signal, follow, failed);
  }

  close(): void {
    this.link.close();
  }
}
