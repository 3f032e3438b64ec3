import { randomBytes } from "node:crypto";
import type { Redis } from "ioredis";
import { LockstepError } from "../../../../sdk/errors.js";
import type { RunScript } from "./scripts.js";

/** Checks that a server is fit to hold the store, and opens the store there. An unfit one is a LockstepError. */
export async function handshake(client: Redis, run: RunScript, label: string): Promise<void> {
  const info = await client.info();
  const field = (name: string): string => new RegExp(`^${name}:(.*)$`, "m").exec(info)?.[1] ?? "";

  if (field("redis_mode") === "sentinel" || field("server_mode") === "sentinel") {
    throw new LockstepError("invalid", `${label} is a Sentinel. Write its URL as redis+sentinel://HOST:PORT/GROUP.`);
  }
  if (field("cluster_enabled") === "1") {
    throw new LockstepError("invalid", `${label} is part of a Redis Cluster. Use a single server, or Sentinel.`);
  }
  // The volatile policies evict only keys that expire, and the store has none.
  const policy = field("maxmemory_policy");
  if (policy.startsWith("allkeys")) {
    throw new LockstepError(
      "invalid",
      `${label} has maxmemory-policy ${policy}, so it may evict the cluster's state. Set it to noeviction.`,
    );
  }

  // `run_id` changes at each start, and `master_replid` at each promotion.
  const history = `${field("run_id")}/${field("master_replid")}`;
  const [found, supported] = await run("open", history, randomBytes(8).toString("hex"));
  if (found !== supported) {
    throw new LockstepError(
      "conflict",
      `${label} holds this namespace in format ${found}, and this Lockstep reads format ${supported}. ` +
        "Upgrade Lockstep, or use another namespace.",
    );
  }
}
