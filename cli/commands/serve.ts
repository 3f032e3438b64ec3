// `lockstep serve`: runs one service until it is told to stop. Only the code of that service is loaded.
import { hostname, networkInterfaces, type NetworkInterfaceInfo } from "node:os";
import { LockstepError, messageOf } from "../../base/errors.js";
import { readSecret } from "../../base/secret.js";
import { compileSooner } from "../../cluster/compile-sooner.js";
import { openStorageFolder } from "../../cluster/private-folder.js";
import { hostOf, isWildcard } from "../../cluster/rpc/transport.js";
import type { ServiceName } from "../../cluster/service-names.js";
import type { Service, ServiceOptions } from "../../cluster/service.js";
import { createLogger } from "../../cluster/telemetry/logging.js";
import { startMetrics } from "../../cluster/telemetry/metrics.js";
import { startTracer } from "../../cluster/telemetry/tracer.js";
import { systemWorld } from "../../cluster/world.js";
import { isS3Url } from "../../io/storage/location.js";
import { checkStorageAccess } from "../../io/storage/open-storage.js";
import { s3Settings } from "../../io/storage/s3-client.js";
import { isInMemory } from "../../io/temp-folder.js";
import { machineMemoryBytes, machineShareBytes } from "../machine-size.js";
import type { ServiceFlags } from "../service-flags.js";
import { containerTlsFrom, securityFrom, teamsFrom } from "../service-security.js";
import { stopSignal } from "../stop-signals.js";

type Interface = Pick<NetworkInterfaceInfo, "address" | "family" | "internal">;

/** What a service calls itself without --advertise. One that listens everywhere takes the machine's only address. */
export function advertisedHost(
  service: ServiceName,
  listen: string,
  interfaces: readonly Interface[] = Object.values(networkInterfaces()).flatMap((each) => each ?? []),
): string {
  if (!isWildcard(listen)) return hostOf(listen);
  const outer = interfaces.filter(({ address, internal }) => !internal && !/^fe[89ab].:/i.test(address));
  const v4 = outer.filter(({ family }) => family === "IPv4").map(({ address }) => address);
  const v6 = outer.filter(({ family }) => family === "IPv6").map(({ address }) => `[${address}]`);
  const hosts = v4.length > 0 || hostOf(listen) === "0.0.0.0" ? v4 : v6;
  if (hosts.length === 1) return hosts[0]!;
  // Nobody dials a resource-manager's advertised address. It only has to tell the replicas apart.
  if (service === "resource-manager") return hostname();
  const has = hosts.length === 0 ? "no address beyond loopback" : `several addresses: ${hosts.join(", ")}`;
  throw new LockstepError("invalid", `This machine has ${has}. Set --advertise to the one at which others reach it.`);
}

/** A pooled container takes about 50 MB. The extra one is for a recovery, since starting it then would slow the job. */
const defaultPoolSize = (cores: number): number => Math.min(cores, 4) + 1;

async function start(service: ServiceName, flags: ServiceFlags, common: ServiceOptions): Promise<Service> {
  const { retention: retentionMs, syncBarrier: syncBarriers, resourceManager: resourceManagers } = flags;
  const options = { ...flags, ...common, retentionMs, syncBarriers, resourceManagers };
  switch (service) {
    case "sync-barrier": {
      const { redis = readSecret("LOCKSTEP_REDIS"), namespace, data: journalFolder } = flags;
      if (redis === undefined && journalFolder === undefined) {
        throw new LockstepError("invalid", "A sync-barrier needs --redis URL, or --data DIR for its embedded store.");
      }
      const { startSyncBarrier } = await import("../../services/sync-barrier/start.js");
      return startSyncBarrier({ ...common, redis, namespace, journalFolder, afterQuickSuperstep: compileSooner });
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
      const teams = await teamsFrom(flags, () => [...common.serviceTokens(), ...common.clientTokens!()], common.log);
      return (await import("../../services/resource-manager/start.js")).startResourceManager({
        ...options,
        pods,
        teams,
      });
    }
    case "application-master":
      await checkStorageAccess(flags.storage);
      return (await import("../../services/application-master/start.js")).startApplicationMaster(options);
    case "worker": {
      const { cores, memory, pool: poolSize = defaultPoolSize(cores), workDir: workFolder } = flags;
      await checkStorageAccess(flags.storage);
      if (isInMemory(workFolder)) {
        common.log.warn(`${workFolder} is in memory, so what jobs spill there saves none. Put --work-dir on a disk.`);
      }
      const { startWorker } = await import("../../services/worker/start.js");
      const containerTls = containerTlsFrom(flags, common.credentials.tls);
      return startWorker({
        ...options,
        memoryBytes: memory ?? machineMemoryBytes(),
        sharePool: { cores, memoryBytes: memory ?? machineShareBytes(flags.machineWorkers) },
        poolSize,
        containerTls,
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
