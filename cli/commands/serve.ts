import { LockstepError, messageOf } from "../../sdk/errors.js";
import { readSecret } from "../../sdk/rpc/token-list.js";
import { s3Settings } from "../../sdk/s3/settings.js";
import { isS3Url } from "../../sdk/s3/url.js";
import { checkStorageAccess } from "../../sdk/storage/open-storage.js";
import { hostOf } from "../../sdk/rpc/addresses.js";
import { createLogger } from "../../services/common/logging.js";
import { startMetrics } from "../../services/common/metrics.js";
import { openStorageFolder } from "../../services/common/private-folder.js";
import type { ServiceName } from "../../services/common/service-names.js";
import type { Service, ServiceOptions } from "../../services/common/service.js";
import { startTracer } from "../../services/common/tracer.js";
import { advertisedHost } from "../advertised-host.js";
import type { ServiceFlags } from "../service-flags.js";
import { containerTlsFrom, securityFrom } from "../service-security.js";
import { stopSignal } from "../stop-signals.js";
import { systemWorld } from "../../services/common/world.js";

/** Each takes about 50 MB. The last is for a recovery: to start it beside a job would slow the job. */
const defaultPoolSize = (cores: number): number => Math.min(cores, 4) + 1;

async function start(service: ServiceName, flags: ServiceFlags, common: ServiceOptions): Promise<Service> {
  const options = {
    ...common,
    storage: flags.storage,
    retentionMs: flags.retention,
    pageUrl: flags.pageUrl,
    traceUrl: flags.traceUrl,
    syncBarriers: flags.syncBarrier,
    resourceManagers: flags.resourceManager,
  };
  switch (service) {
    case "sync-barrier": {
      const { redis = readSecret("LOCKSTEP_REDIS"), namespace, data: journalFolder } = flags;
      if (redis === undefined && journalFolder === undefined) {
        throw new LockstepError("invalid", "A sync-barrier needs --redis URL, or --data DIR for its embedded store.");
      }
      const { startSyncBarrier } = await import("../../services/sync-barrier/start.js");
      return startSyncBarrier({ ...common, redis, namespace, journalFolder });
    }
    case "resource-manager": {
      const { podNamespace: namespace, defaultPodTemplate: defaultTemplate, podTimeout: timeoutMs } = flags;
      if (defaultTemplate !== undefined && namespace === undefined) {
        throw new LockstepError("invalid", "--default-pod-template needs --pod-namespace.");
      }
      if (!isS3Url(flags.storage)) {
        await openStorageFolder(flags.storage).catch((error: unknown) => {
          throw new LockstepError("invalid", `--storage cannot be used: ${messageOf(error)}`, { cause: error });
        });
      }
      const pods = namespace === undefined ? undefined : { namespace, defaultTemplate, timeoutMs };
      return (await import("../../services/resource-manager/start.js")).startResourceManager({ ...options, pods });
    }
    case "application-master":
      await checkStorageAccess(flags.storage);
      return (await import("../../services/application-master/start.js")).startApplicationMaster(options);
    case "worker": {
      const { name, cores, memory: memoryBytes, pool: poolSize = defaultPoolSize(cores), workDir: workFolder } = flags;
      await checkStorageAccess(flags.storage);
      const { startWorker } = await import("../../services/worker/start.js");
      return startWorker({
        ...options,
        name,
        cores,
        memoryBytes,
        poolSize,
        podOfJob: flags.podOfJob,
        transport: flags.transport,
        containerTls: containerTlsFrom(flags, common.credentials.tls),
        workFolder,
        packageFolders: [process.cwd()],
      });
    }
  }
}

export async function serve(service: ServiceName, flags: ServiceFlags): Promise<void> {
  const { listen, lease: leaseMs } = flags;
  const httpListen = flags.httpListen ?? (service === "resource-manager" ? `${hostOf(listen)}:0` : undefined);
  const advertise = flags.advertise ?? { host: advertisedHost(service, listen) };
  if (service !== "sync-barrier") s3Settings();
  const log = createLogger(service, flags.logLevel);
  const security = securityFrom(service, flags, log);
  // A service that `lockstep cluster` started ends with it.
  const orphaned = new Promise<void>((resolve) =>
    process.send && !process.connected ? resolve() : process.once("disconnect", resolve),
  );
  const stopped = Promise.race([stopSignal(), orphaned]);
  try {
    const running = await start(service, flags, {
      world: systemWorld,
      listen,
      advertise,
      httpListen,
      leaseMs,
      ...security,
      log,
      tracer: await startTracer(service),
      metrics: await startMetrics(service, httpListen !== undefined),
    });
    if (process.connected) process.send!({ address: running.address }, () => undefined);
    if ((await Promise.race([stopped, running.finished ?? stopped])) === "SIGTERM")
      await Promise.race([running.drain?.(), orphaned]);
    await running.stop();
  } finally {
    if (process.connected) process.disconnect();
  }
}
