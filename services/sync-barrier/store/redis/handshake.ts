import { randomBytes } from "node:crypto";
import type { Redis } from "ioredis";
import { LockstepError } from "../../../../sdk/errors.js";
import type { RunScript } from "./scripts.js";

export interface ServerFacts {
  /** Identifies this run of this server as the primary. */
  readonly history: string;
  readonly evictsExpiringKeys: boolean;
}

/** Checks that a server is fit to hold the store. An unfit one is a LockstepError. */
export async function checkServer(client: Redis, label: string): Promise<ServerFacts> {
  const info = await client.info();
  const field = (name: string): string => new RegExp(`^${name}:(.*)$`, "m").exec(info)?.[1] ?? "";

  if (field("redis_mode") === "sentinel" || field("server_mode") === "sentinel") {
    throw new LockstepError("invalid", `${label} is a Sentinel. Write its URL as redis+sentinel://HOST:PORT/GROUP.`);
  }
  if (field("cluster_enabled") === "1") {
    throw new LockstepError("invalid", `${label} is part of a Redis Cluster. Use a single server, or Sentinel.`);
  }
  // The volatile policies evict only keys that expire, and under them the store has none.
  const policy = field("maxmemory_policy");
  if (policy.startsWith("allkeys")) {
    throw new LockstepError(
      "invalid",
      `${label} has maxmemory-policy ${policy}, so it may evict the cluster's state. Set it to noeviction.`,
    );
  }

  // `run_id` changes at each start, and `master_replid` at each promotion.
  const history = `${field("run_id")}/${field("master_replid")}`;
  return { history, evictsExpiringKeys: policy.startsWith("volatile") && field("maxmemory") !== "0" };
}

export async function openNamespace(run: RunScript, history: string, label: string): Promise<void> {
  const [found, supported] = await run("open", history, randomBytes(8).toString("hex"));
  if (found !== supported) {
    throw new LockstepError(
      "conflict",
      `${label} holds this namespace in format ${found}, and this Lockstep reads format ${supported}. ` +
        "Upgrade Lockstep, or use another namespace.",
    );
  }
}
