import { LockstepError } from "../base/errors.js";
import { keepTrying } from "../base/retry.js";
import type { OperationInit, TransactResponse, WatchZnodesResponse, Znode } from "../proto/generated/index.js";
import { znodeService } from "../proto/schema.js";
import type { Link, LinkOptions } from "./rpc/transport.js";
import type { World } from "./world.js";

/** The znode tree, through any sync-barrier. A call rejects as "unavailable" while none can serve it. */
export class ZnodeClient {
  private readonly link: Link;

  constructor(
    private readonly world: World,
    options: Omit<LinkOptions, "peer">,
  ) {
    this.link = world.transport.link({ ...options, peer: "the sync-barrier" });
  }

  async get(path: string): Promise<Znode | undefined> {
    return (await this.link.call(znodeService.GetZnode, { path })).znode ?? undefined;
  }

  async children(path: string): Promise<string[]> {
    return (await this.link.call(znodeService.ListChildren, { path })).names;
  }

  transact(operations: OperationInit[], lease?: string): Promise<TransactResponse> {
    return this.link.call(znodeService.Transact, { id: this.world.random.hex(16), lease, operations });
  }

  /** Creates a node, unless it exists. It returns false if the node's parent is missing. */
  async ensure(path: string): Promise<boolean> {
    const { refusal } = await this.transact([{ kind: "OPERATION_KIND_CREATE", path }]);
    return refusal === "" || refusal === "node-exists";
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
      throw new LockstepError("unavailable", "The sync-barrier has ended a watch.");
    };
    void keepTrying(this.world, signal, follow, failed);
  }

  close(): void {
    this.link.close();
  }
}
