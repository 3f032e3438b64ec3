import { storeLimits } from "../limits.js";
import type { Lane } from "../requests.js";
import type { Outcome, Znode } from "../store.js";

/** One change of state. The journal stores these as they are, so changing one changes its format. */
export type Edit =
  | { kind: "put"; path: string; data: Buffer; version: number; lease?: string }
  | { kind: "remove"; path: string }
  | { kind: "grant"; lease: string; ttlMs: number }
  | { kind: "revoke"; lease: string }
  | { kind: "sequence"; next: number }
  | { kind: "receipt"; lane: Lane; id: string; outcome: Outcome };

export const parentOf = (path: string): string => path.slice(0, path.lastIndexOf("/")) || "/";

const root: Znode = { data: Buffer.alloc(0), version: 0 };

/** All that the embedded store must not forget. It applies edits and checks nothing. */
export class Tree {
  private readonly nodes = new Map<string, Znode>();
  private readonly childPaths = new Map<string, Set<string>>();
  private readonly leases = new Map<string, { ttlMs: number; paths: Set<string> }>();
  private readonly receipts: Record<Lane, Map<string, Outcome>> = { overwrites: new Map(), others: new Map() };
  private sequence = 0;

  get nextSequence(): number {
    return this.sequence;
  }

  node(path: string): Znode | undefined {
    return path === "/" ? root : this.nodes.get(path);
  }

  /** Whole paths, in no particular order. */
  childrenOf(path: string): Iterable<string> {
    return this.childPaths.get(path) ?? [];
  }

  lease(id: string): { readonly ttlMs: number; readonly paths: ReadonlySet<string> } | undefined {
    return this.leases.get(id);
  }

  *leaseTtls(): Generator<[lease: string, ttlMs: number]> {
    for (const [lease, { ttlMs }] of this.leases) yield [lease, ttlMs];
  }

  receipt(id: string): Outcome | undefined {
    return this.receipts.overwrites.get(id) ?? this.receipts.others.get(id);
  }

  apply(edit: Edit): void {
    switch (edit.kind) {
      case "put":
        return this.put(edit);
      case "remove":
        return this.remove(edit.path);
      case "grant":
        this.leases.set(edit.lease, { ttlMs: edit.ttlMs, paths: this.leases.get(edit.lease)?.paths ?? new Set() });
        return;
      case "revoke":
        this.leases.delete(edit.lease);
        return;
      case "sequence":
        this.sequence = edit.next;
        return;
      case "receipt": {
        const lane = this.receipts[edit.lane].set(edit.id, edit.outcome);
        if (lane.size > storeLimits.receipts) lane.delete(lane.keys().next().value!);
      }
    }
  }

  /** The edits that make an empty tree equal to this one. */
  *snapshot(): Generator<Edit> {
    yield { kind: "sequence", next: this.sequence };
    for (const [lease, ttlMs] of this.leaseTtls()) yield { kind: "grant", lease, ttlMs };
    for (const [path, node] of this.nodes) yield { kind: "put", path, ...node };
    for (const lane of ["overwrites", "others"] as const) {
      for (const [id, outcome] of this.receipts[lane]) yield { kind: "receipt", lane, id, outcome };
    }
  }

  /** A tree with the same content, which later edits of this one leave alone. */
  copy(): Tree {
    const copy = new Tree();
    for (const edit of this.snapshot()) copy.apply(edit);
    return copy;
  }

  private put({ path, data, version, lease }: Edit & { kind: "put" }): void {
    this.nodes.set(path, lease === undefined ? { data, version } : { data, version, lease });
    const parent = parentOf(path);
    this.childPaths.set(parent, (this.childPaths.get(parent) ?? new Set<string>()).add(path));
    if (lease !== undefined) this.leases.get(lease)?.paths.add(path);
  }

  private remove(path: string): void {
    const lease = this.nodes.get(path)?.lease;
    if (lease !== undefined) this.leases.get(lease)?.paths.delete(path);
    this.nodes.delete(path);
    this.childPaths.delete(path);
    this.childPaths.get(parentOf(path))?.delete(path);
  }
}
