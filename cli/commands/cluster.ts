import { join } from "node:path";
import { connect } from "../../sdk/client/client.js";
import { hasCode, LockstepError, messageOf } from "../../sdk/errors.js";
import { formatDuration } from "../../sdk/quantities.js";
import { readSecret } from "../../sdk/rpc/token-list.js";
import { counted } from "../../sdk/wording.js";
import type { ServiceName } from "../../services/common/service-names.js";
import { openClusterRecord, saveClusterRecord, type ClusterRecord } from "../cluster-record.js";
import { takeDataFolder } from "../data-folder.js";
import { checkRedis } from "../private-store.js";
import { print } from "../report.js";
import { requireTokens } from "../service-security.js";
import { stopSignal } from "../stop-signals.js";
import { Supervised } from "../supervisor.js";

export interface ClusterFlags {
  workers: number;
  cores: number;
  port?: number;
  data?: string;
  json?: boolean;
  redis?: string;
  retention: number;
  traceUrl?: string;
  lease: number;
  logLevel: string;
}

/** A resource-manager that has not come to lead by then, beyond the lease of an earlier one, ends the start. */
const leadingPatienceMs = 60_000;
const quietWaitMs = 3_000;

/** Settings that are meant for another cluster, or that only one of the services may know. */
const notPassedOn = /^LOCKSTEP_(.*(TOKEN|TLS|REDIS)|ADVERTISE|HTTP_LISTEN|PAGE_URL|.*POD_)/;

/** Each service's settings. They go by variables, so that no secret is on a command line. */
function settingsOf(
  flags: ClusterFlags,
  folder: string,
  record: ClusterRecord,
  token: string,
): [ServiceName, NodeJS.ProcessEnv][] {
  const at = (service: keyof ClusterRecord["ports"]): string => `127.0.0.1:${record.ports[service]}`;
  const common = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !notPassedOn.test(name))),
    LOCKSTEP_SERVICE_TOKEN: record.serviceToken,
    LOCKSTEP_LEASE: `${flags.lease}ms`,
    LOCKSTEP_RETENTION: `${flags.retention}ms`,
    LOCKSTEP_LOG_LEVEL: flags.logLevel,
    LOCKSTEP_STORAGE: join(folder, "storage"),
    LOCKSTEP_SYNC_BARRIER: at("sync-barrier"),
    LOCKSTEP_RESOURCE_MANAGER: at("resource-manager"),
  };
  const store = {
    LOCKSTEP_REDIS: flags.redis,
    LOCKSTEP_NAMESPACE: record.namespace,
    LOCKSTEP_DATA: join(folder, "store"),
  };
  const page = { LOCKSTEP_HTTP_LISTEN: at("page"), LOCKSTEP_TRACE_URL: flags.traceUrl };
  const worker = {
    LOCKSTEP_LISTEN: "127.0.0.1:0",
    LOCKSTEP_CORES: String(flags.cores),
    LOCKSTEP_WORK_DIR: join(folder, "workers"),
  };
  return [
    ["sync-barrier", { ...common, ...store, LOCKSTEP_LISTEN: at("sync-barrier") }],
    ["resource-manager", { ...common, ...page, LOCKSTEP_TOKEN: token, LOCKSTEP_LISTEN: at("resource-manager") }],
    ["application-master", { ...common, LOCKSTEP_LISTEN: at("application-master") }],
    ...Array.from({ length: flags.workers }, (_, index): [ServiceName, NodeJS.ProcessEnv] => [
      "worker",
      { ...common, ...worker, LOCKSTEP_NAME: `worker-${index + 1}` },
    ]),
  ];
}

/** Only a resource-manager that leads can say that a job does not exist. */
async function untilLeading(address: string, token: string, leaseMs: number, signal: AbortSignal): Promise<void> {
  const patienceMs = leaseMs + leadingPatienceMs;
  const connection = connect({ address, token, tls: false, patienceMs });
  const note = `Waiting for the resource-manager to lead. After a kill, that takes a lease (${formatDuration(leaseMs)}).\n`;
  const slow = setTimeout(() => process.stderr.write(note), quietWaitMs);
  try {
    await connection.status("none", signal);
  } catch (error) {
    if (signal.aborted || hasCode(error, "not-found")) return;
    throw new LockstepError("unavailable", `The cluster did not become ready. ${messageOf(error)}`, { cause: error });
  } finally {
    clearTimeout(slow);
    connection.close();
  }
}

async function supervise(flags: ClusterFlags, folder: string, record: ClusterRecord): Promise<void> {
  const token = readSecret("LOCKSTEP_TOKEN") ? requireTokens("LOCKSTEP_TOKEN")()[0]! : record.token;
  const address = `127.0.0.1:${record.ports["resource-manager"]}`;
  const save = (): void => {
    record.processes = services.map(({ service, pid }) => ({ service, pid }));
    saveClusterRecord(folder, record);
  };
  const services: Supervised[] = settingsOf(flags, folder, record, token).map(
    ([service, env], index) =>
      new Supervised(service, env, (cause) => {
        const msg = `The ${service} ended with ${cause}, and has been restarted.`;
        process.stderr.write(
          `${JSON.stringify({ level: "warn", time: Date.now(), service, pid: services[index]!.pid, msg })}\n`,
        );
        try {
          save();
        } catch {
          // A full disk must not end the cluster: only the process ids are out of date.
        }
      }),
  );
  const stopping = new AbortController();
  const stopped = stopSignal().then(() => {
    stopping.abort();
    for (const service of services) service.release();
  });

  try {
    await Promise.all(services.map((service) => service.start()));
    save();
    await untilLeading(address, token, flags.lease, stopping.signal);
    if (stopping.signal.aborted) return;
    const size = `${counted(flags.workers, "worker")} of ${counted(flags.cores, "core")}`;
    const pageUrl = `http://127.0.0.1:${record.ports.page}/`;
    const isOwnToken = token === record.token;
    if (flags.json) print(JSON.stringify({ address, token, pageUrl, data: folder, processes: record.processes }));
    else
      print(
        `# Lockstep is ready, with ${size}.\n# It keeps its jobs in ${folder}\n# Its page: ${pageUrl}${isOwnToken ? `#token=${token}` : ""}\n# To submit jobs:\nexport LOCKSTEP_ADDRESS=${address} LOCKSTEP_TOKEN=${isOwnToken ? token : '"$LOCKSTEP_TOKEN"'}`,
      );
    await stopped;
  } catch (error) {
    if (!stopping.signal.aborted) throw error;
  } finally {
    for (const service of services) service.release();
    // The sync-barrier goes last, so that the others can give up their leases.
    await Promise.all(services.slice(1).map((service) => service.stop()));
    await services[0]!.stop();
  }
}

export async function cluster(flags: ClusterFlags): Promise<void> {
  const { data, redis } = flags;
  const folder = await takeDataFolder(data);
  try {
    const record = await openClusterRecord(folder.path, flags.port, data === undefined);
    if (redis !== undefined) await checkRedis(redis, record.namespace);
    await supervise(flags, folder.path, record);
  } finally {
    await folder.unlock();
  }
}
