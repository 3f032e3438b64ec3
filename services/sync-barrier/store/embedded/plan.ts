import { sequenceDigits } from "../requests.js";
import type { Operation, Outcome, Refusal, Transaction, Znode } from "../store.js";
import { parentOf, type Edit, type Tree } from "./tree.js";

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
    do path = prefix + String(this.sequence++).padStart(sequenceDigits, "0");
    while (this.node(path));
    this.edits.push({ kind: "sequence", next: this.sequence });
    return path;
  }
}

type Result = { path: string; version: number };

function create(draft: Draft, operation: Operation & { kind: "create" }): Result | Refusal {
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

function step(draft: Draft, operation: Operation): Result | Refusal {
  if (operation.kind === "create") return create(draft, operation);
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
    const result = step(draft, operation);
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
