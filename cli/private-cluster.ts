// The cluster that `lockstep run` starts inside its own process.
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Logger } from "pino";
import type { JobOptions } from "../client/job-options.js";
import { credentialsOf, fixedTokens } from "../cluster/credentials.js";
import { makeScratchFolder } from "../cluster/private-folder.js";
import type { ServiceName } from "../cluster/service-names.js";
import type { Service, ServiceOptions } from "../cluster/service.js";
import { Metrics } from "../cluster/telemetry/metrics.js";
import { startTracer } from "../cluster/telemetry/tracer.js";
import { systemWorld } from "../cluster/world.js";
import type { CommandGroupInit } from "../proto/generated/index.js";
import { startApplicationMaster } from "../services/application-master/start.js";
import { startResourceManager } from "../services/resource-manager/start.js";
import { startSyncBarrier } from "../services/sync-barrier/start.js";
import { startWorker } from "../services/worker/start.js";
import { machineCores, machineMemoryBytes } from "./machine-size.js";
import { checkRedis, newNamespace, newSecret, removeNamespace } from "./private-store.js";
import { startReaper } from "./reaper.js";

interface PrivateClusterOptions {
  readonly job: JobOptions;
  /** Undefined unless the job is one of command groups. */
  readonly groups?: readonly CommandGroupInit[];
  readonly redis: string | undefined;
  readonly leaseMs: number;
  readonly packageFolders: readonly string[];
  readonly loggerFor: (service: ServiceName) => Logger;
}

/**
 * Redis drops the keys of a run that has been silent for this long, as when its machine has died with its reaper. A run
 * that was only asleep then finds Redis empty, and goes on from what is in its storage.
 */
const keyExpiryMs = 10 * 60_000;

/** The partitions of a job without a large input. */
const likelyPartitions = 8;

type WorkerSize = Record<"cores" | "memoryBytes" | "poolSize" | "initialPoolSize", number>;

/** The worker offers whatever the job asks for, since `run` refuses no job for its size. */
function workerSize(job: JobOptions): WorkerSize {
  const { threads = 1, memoryBytes = 0, minContainers = 1, partitions = likelyPartitions } = job;
  const asked = job.containers ?? minContainers;
  const containers = job.containers ?? Math.max(asked, Math.floor(machineCores() / threads));
  const canUsePool = Object.keys(job.env ?? {}).length + (job.secrets?.length ?? 0) === 0;
  return {
    cores: Math.min(containers * threads, 2 ** 31),
    memoryBytes: Math.min(Math.max(machineMemoryBytes(), asked * memoryBytes), Number.MAX_SAFE_INTEGER),
    poolSize: canUsePool ? 1 : 0,
    initialPoolSize: canUsePool ? Math.min(containers, partitions, 2 * likelyPartitions) : 0,
  };
}

function workerSizeForGroups(groups: readonly CommandGroupInit[]): WorkerSize {
  const total = (kind: "cores" | "memoryBytes"): number =>
    groups.reduce((sum, group) => sum + Number(group.instances) * Number(group[kind]), 0);
  const memoryBytes = Math.min(Math.max(machineMemoryBytes(), total("memoryBytes")), Number.MAX_SAFE_INTEGER);
  return { cores: total("cores"), memoryBytes, poolSize: 0, initialPoolSize: 0 };
}

/** The four services in this process, on loopback, for one job. Nothing of it outlasts `stop`, or this process. */
export async function startPrivateCluster(options: PrivateClusterOptions): Promise<Service & { token: string }> {
  const { redis, leaseMs, packageFolders } = options;
  const namespace = newNamespace();
  const serviceTokens = fixedTokens(newSecret());
  const clientToken = newSecret();
  if (redis !== undefined) await checkRedis(redis, namespace, keyExpiryMs);
  const scratch = await makeScratchFolder(tmpdir(), "run");
  const folder = scratch.path;
  const dismissReaper = startReaper({ folder, redis, namespace });
  const storage = join(folder, "storage");
  const started: Service[] = [];
  const flushes: (() => Promise<void>)[] = [];

  async function start(name: ServiceName, starter: (common: ServiceOptions) => Promise<Service>): Promise<string[]> {
    const tracer = await startTracer(name);
    // All are flushed together at the end, so that a collector that is down is waited for once.
    flushes.push(() => tracer.close());
    const service = await starter({
      world: systemWorld,
      listen: "127.0.0.1:0",
      serviceTokens,
      credentials: credentialsOf(serviceTokens, undefined),
      leaseMs,
      log: options.loggerFor(name),
      metrics: new Metrics(),
      tracer: { ...tracer, close: () => Promise.resolve() },
    });
    started.unshift(service);
    return [service.address];
  }

  async function stop(): Promise<void> {
    for (const service of started) await service.stop();
    const removals = [scratch.remove()];
    if (redis !== undefined) removals.push(removeNamespace(redis, namespace));
    // What cannot be removed now, as while Redis is away, is left to the reaper.
    const cleaned = Promise.all(removals).then(dismissReaper, () => undefined);
    await Promise.all([...flushes.map((flush) => flush()), cleaned]);
  }

  try {
    const syncBarriers = await start("sync-barrier", (common) =>
      startSyncBarrier({ ...common, redis, namespace, keyExpiryMs }),
    );
    const clientTokens = fixedTokens(clientToken);
    const resourceManagers = await start("resource-manager", (common) =>
      startResourceManager({ ...common, clientTokens, retentionMs: Infinity, storage, syncBarriers }),
    );
    const peers = { storage, syncBarriers, resourceManagers };
    await start("application-master", (common) => startApplicationMaster({ ...common, ...peers }));
    const size = options.groups ? workerSizeForGroups(options.groups) : workerSize(options.job);
    const worker = { name: "local", workFolder: folder, packageFolders, ...size };
    await start("worker", (common) => startWorker({ ...common, ...peers, ...worker }));
    return { address: resourceManagers[0]!, token: clientToken, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
