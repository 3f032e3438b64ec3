// The Redis keys of one namespace.

/** These stay until `destroy`, and each has a bounded size. */
const lasting = ["meta", "changes", "receipts", "receipts:overwrites", "receipts:others"] as const;
/** Redis removes each of these when its last node or lease goes. */
const transient = ["nodes", "chunks", "children", "leases", "deadlines", "ephemerals"] as const;

export function keyOf(namespace: string, name: (typeof lasting | typeof transient)[number]): string {
  return `lockstep:{${namespace}}:${name}`;
}

/** The only keys that may be left once every node and lease is gone. */
export const lastingKeys = (namespace: string): string[] => lasting.map((name) => keyOf(namespace, name));

/** In the order in which lua/parts/keys.lua names them. */
export const allKeys = (namespace: string): string[] =>
  [...lasting, ...transient].map((name) => keyOf(namespace, name));
