// The Redis keys of one namespace, and the Lua scripts in lua/ that work on them.
import type { Redis } from "ioredis";
import { readFileSync } from "node:fs";
import { leaseTimes, sequenceDigits, storeLimits } from "../store.js";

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

/** What each file in lua/ returns. */
export interface Replies {
  open: [found: number, supported: number];
  get: [version: number, lease: Buffer | null, chunks: Buffer[]] | null;
  children: Buffer[] | null;
  transact: Buffer;
  "grant-lease": null;
  "renew-lease": 0 | 1;
  "revoke-lease": null;
  "sweep-leases": null;
  "read-changes": [generation: Buffer, after: number, changes: [kind: Buffer, path: Buffer][]];
}

export type Argument = string | number | Buffer;
export type RunScript = <Name extends keyof Replies>(name: Name, ...args: Argument[]) => Promise<Replies[Name]>;

/** The scripts see these as the table `settings`. */
const settings = { ...leaseTimes, changes: storeLimits.changes, receipts: storeLimits.receipts, sequenceDigits };

/** Replaces each line `-- @include NAME` with lua/parts/NAME.lua, the first time that it is asked for. */
function expand(file: string, included: Set<string>): string {
  const source = readFileSync(new URL(`lua/${file}.lua`, import.meta.url), "utf8");
  return source.replace(/^-- @include (\S+)/gm, (_line, part: string) =>
    included.has(part) ? "" : expand(`parts/${part}`, included.add(part)),
  );
}

/**
 * Makes a script give every key the same end, in the same atomic step in which it may have made some. The keys thus
 * expire all together or not at all.
 */
const withExpiry = (script: string, expiryMs: number): string => `local reply = (function()
${script}
end)()
local end_seconds = redis.call("TIME")[1] + ${Math.ceil(expiryMs / 1_000)}
for _, key in ipairs(KEYS) do
  redis.call("EXPIREAT", key, end_seconds)
end
return reply`;

function sourceOf(name: keyof Replies, expiryMs: number | undefined): string {
  const fields = Object.entries(settings).map(([field, value]) => `${field} = ${value}`);
  const script = `local settings = { ${fields.join(", ")} }\n${expand(name, new Set())}`;
  return expiryMs === undefined ? script : withExpiry(script, expiryMs);
}

/** ioredis sends a script's text once on each connection, and its hash from then on. */
export function scriptRunner(client: Redis, namespace: string, expiryMs?: number): RunScript {
  const keys = allKeys(namespace);
  const commands = client as unknown as Record<string, ((...args: Argument[]) => Promise<never>) | undefined>;
  return (name, ...args) => {
    const command = `lockstep-${name}`;
    if (!commands[command]) client.defineCommand(command, { lua: sourceOf(name, expiryMs), numberOfKeys: keys.length });
    return commands[`${command}Buffer`]!(...keys, ...args);
  };
}
