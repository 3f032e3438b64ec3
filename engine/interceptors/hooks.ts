// The order in which a job's interceptors run, and their hooks on partitions.
import { call } from "../runtime/call.js";
import type { CallSite, Host } from "../runtime/host.js";
import type { Report } from "../runtime/report.js";
import type { LoadedPartition } from "../runtime/roles.js";
import type { HookName, Interceptor } from "./definition.js";

/** One call of a hook that is due. Its host has the interceptor's parameters in place of the job's. */
interface DueHook {
  readonly index: number;
  readonly definition: Interceptor;
  readonly host: Host;
  readonly site: CallSite;
}

/**
 * The interceptors that have a hook for a partition or, without one, for the master. They nest: those that were given
 * first are the first before, and the last after.
 */
export function dueHooks(host: Host, fn: HookName, superstep: number, partition?: number): DueHook[] {
  const side = partition === undefined ? "master" : "partition";
  const due = (host.interceptors ?? []).flatMap(({ definition, params }, index): DueHook[] => {
    if (!definition[side]?.[fn]) return [];
    const site = { fn, superstep, partition, interceptor: { name: definition.name, index } };
    return [{ index, definition, host: { ...host, params }, site }];
  });
  return fn.startsWith("after") ? due.reverse() : due;
}

type Cache = LoadedPartition["cache"];

/** By a partition's own cache, that of each interceptor. */
const hookCaches = new WeakMap<Cache, Cache[]>();

function hookCache(jobCache: Cache, index: number): Cache {
  const caches = hookCaches.get(jobCache) ?? [];
  hookCaches.set(jobCache, caches);
  caches[index] ??= new Map();
  return caches[index];
}

/** Runs one hook of every interceptor for a partition, and returns what they have reported. */
export async function runPartitionHooks(
  jobHost: Host,
  fn: HookName,
  partition: Pick<LoadedPartition, "index" | "cache">,
  superstep: number,
): Promise<Report[]> {
  const reports: Report[] = [];
  for (const { index, definition, host, site } of dueHooks(jobHost, fn, superstep, partition.index)) {
    const cache = hookCache(partition.cache, index);
    const { report } = await call(host, site, { cache }, (ctx) => definition.partition![fn]!(ctx));
    if (report) reports.push(report);
  }
  return reports;
}
