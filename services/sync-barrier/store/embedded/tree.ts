// The embedded store's znode tree, and the edits that a transaction or the end of a lease makes to it.
import {
  sequenceDigits,
  storeLimits,
  type Lane,
  type Operation,
  type Outcome,
  type Refusal,
  type Transaction,
  type Znode,
} from "../store.js";

/** One change of state. The journal stores these as they are, so changing one changes its format. */
export type Edit =
  | { kind: "put"; path: string; data: Buffer; version: number; lease?: string }
  | { kind: "remove"; path: string }
  | { kind: "grant"; lease: string; ttlMs: number }
  | { kind: "revoke"; lease: string }
  | { kind: "sequence"; next: number }
  | { kind: "receipt"; lane: Lane; id: string; outcome: Outcome };

const parentOf = (path: string): string => path.slice(0, path.lastIndexOf("/")) || "/";

const root: Znode = { data: Buffer.alloc(0), version: 0 };

/** All that the embedded store must not forget. It applies edits and checks nothing. */
export class Tree {
  private readonly nodes = new Map<string, Znode>();
  private readonly childPaths = new Map<string, Set<string>>();
  private readonly leases = new Map<string, { ttlMs: number; paths: Set<string> }>();
  private readonly receipts: Record<Lane, Map<string, Outcome>> = { overwrites: new Map(), others: new Map() };
  /** The number that the next sequential create tries first. */
  nextSequence = 0;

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
        this.nextSequence = edit.next;
        return;
      case "receipt": {
        const lane = this.receipts[edit.lane].set(edit.id, edit.outcome);
        if (lane.size > storeLimits.receipts) lane.delete(lane.keys().next().value!);
      }
    }
  }

  /** The edits that make an empty tree equal to this one. */
  *snapshot(): Generator<Edit> {
    yield { kind: "sequence", next: this.nextSequence };
    for (const [lease, ttlMs] of this.leaseTtls()) yield { kind: "grant", lease, ttlMs };
    for (const [path, node] of this.nodes) yield { kind: "put", path, ...node };
    for (const lane of ["overwrites", "others"] as const) {
      for (const [id, outcome] of this.receipts[lane]) yield { kind: "receipt", lane, id, outcome };
    }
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

/** The tree as it would be after some edits. */
class Draft {
  readonly edits: Edit[] = [];
  private readonly touched = new Map<string, Znode | undefined>();
  private sequence: number;

  constructor(readonly tree: Tree) {
    this.sequence = tree.nextSequence;
  }

  node(path: string): Znode | undefined {
    return this.touched.has(path) ? this.touched.get(path) : this.tree.node(path);
  }

  childrenOf(path: string): string[] {
    const touched = [...this.touched].filter(([other, node]) => node && parentOf(other) === path);
    const untouched = [...this.tree.childrenOf(path)].filter((child) => !this.touched.has(child));
    return [...touched.map(([child]) => child), ...untouched];
  }

  put(path: string, node: Znode): void {
    this.touched.set(path, node);
    // A copy, because the caller may reuse its buffer, or it may be a view that keeps a larger one alive.
    this.edits.push({ kind: "put", path, ...node, data: Buffer.from(node.data) });
  }

  /** Children go before their parent. */
  removeAll(path: string): void {
    for (const child of this.childrenOf(path)) this.removeAll(child);
    this.touched.set(path, undefined);
    this.edits.push({ kind: "remove", path });
  }

  numbered(prefix: string): string {
    let path: string;
    do {
      path = prefix + String(this.sequence).padStart(sequenceDigits, "0");
      this.sequence++;
    } while (this.node(path));
    this.edits.push({ kind: "sequence", next: this.sequence });
    return path;
  }
}

type Result = { path: string; version: number };

function planCreate(draft: Draft, operation: Operation & { kind: "create" }): Result | Refusal {
  const { data, lease } = operation;
  const parent = draft.node(parentOf(operation.path));
  if (!parent) return "no-parent";
  if (parent.lease !== undefined) return "ephemeral-parent";
  if (lease !== undefined && !draft.tree.lease(lease)) return "no-lease";
  const path = operation.sequential ? draft.numbered(operation.path) : operation.path;
  if (draft.node(path)) return "node-exists";
  draft.put(path, { data, version: 0, lease });
  return { path, version: 0 };
}

function planOperation(draft: Draft, operation: Operation): Result | Refusal {
  if (operation.kind === "create") return planCreate(draft, operation);
  const { path, version } = operation;
  const node = draft.node(path);
  if (!node) return "no-node";
  if (version !== undefined && version !== node.version) return "wrong-version";
  switch (operation.kind) {
    case "check":
      return operation.data?.equals(node.data) === false ? "wrong-data" : { path, version: node.version };
    case "set":
      draft.put(path, { ...node, data: operation.data, version: node.version + 1 });
      return { path, version: node.version + 1 };
    case "delete":
      if (!operation.recursive && draft.childrenOf(path).length > 0) return "has-children";
      draft.removeAll(path);
      return { path, version: -1 };
  }
}

/** Decides a transaction without changing the tree. */
export function planTransaction(tree: Tree, { lease, operations }: Transaction): { outcome: Outcome; edits: Edit[] } {
  if (lease !== undefined && !tree.lease(lease)) {
    return { outcome: { applied: false, index: -1, refusal: "no-lease" }, edits: [] };
  }
  const draft = new Draft(tree);
  const results: Result[] = [];
  for (const [index, operation] of operations.entries()) {
    const result = planOperation(draft, operation);
    if (typeof result === "string") return { outcome: { applied: false, index, refusal: result }, edits: [] };
    results.push(result);
  }
  return { outcome: { applied: true, results }, edits: draft.edits };
}

export function planRevocation(tree: Tree, lease: string): Edit[] {
  const paths = tree.lease(lease)?.paths;
  if (!paths) return [];
  return [...Array.from(paths, (path): Edit => ({ kind: "remove", path })), { kind: "revoke", lease }];
}
