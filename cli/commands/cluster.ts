// `lockstep cluster`: runs each service in a process of its own on this machine, and restarts any that ends.
import { fork, type ChildProcess } from "node:child_process";
import { join } from "node:path";
import { systemClock } from "../../base/clock.js";
import { LockstepError, messageOf } from "../../base/errors.js";
import { programPath } from "../../base/package-files.js";
import { formatDuration } from "../../base/quantities.js";
import { keepTrying, systemTimers } from "../../base/retry.js";
import { readSecret } from "../../base/secret.js";
import { counted } from "../../base/wording.js";
import { connect } from "../../client/client.js";
import type { ServiceName } from "../../cluster/service-names.js";
import { openClusterRecord, saveClusterRecord, takeDataFolder, type ClusterRecord } from "../data-folder.js";
import { checkRedis } from "../private-store.js";
import { print } from "../report.js";
import type { ServiceFlags } from "../service-flags.js";
import { requireTokens, teamsFrom } from "../service-security.js";
import { stopSignal } from "../stop-signals.js";

const startTimeoutMs = 60_000;
const stopTimeoutMs = 8_000;
/** A service is restarted at once, unless it keeps ending as soon as it has started. */
const restartPauseMs = (failures: number): number => Math.min(50 * (2 ** (failures - 1) - 1), 5_000);

/**
 * One service's process, which is started again whenever it ends. Each restart is reported. There is no limit to them,
 * since the cause may be repaired while the cluster's jobs wait.
 */
class SupervisedService {
  private child: ChildProcess | undefined;
  /** Resolves with how the latest process has ended. */
  private ended = Promise.resolve("");

  /** @param restarted Called once a new process has been started in place of one that ended. */
  constructor(
    readonly service: ServiceName,
    private readonly env: NodeJS.ProcessEnv,
    private readonly restarted: () => void,
  ) {}

  get pid(): number | undefined {
    return this.child?.pid;
  }

  /** Resolves once the service listens. From then on it is restarted, until `signal` aborts. */
  async start(signal: AbortSignal): Promise<void> {
    const child = this.spawn();
    const listening = new Promise<undefined>((resolve) => child.once("message", () => resolve(undefined)));
    const outcome = Promise.race([listening, this.ended.then((cause) => `It ended with ${cause}.`)]);
    const isInTime = await systemClock.waitAtMost(startTimeoutMs, outcome);
    const failure = isInTime ? await outcome : `It was not listening after ${formatDuration(startTimeoutMs)}.`;
    if (failure) throw new LockstepError("invalid", `The ${this.service} did not start. ${failure}`);

    let cause: string | undefined;
    const runToEnd = async (): Promise<never> => {
      if (cause !== undefined) {
        this.spawn();
        const { service, pid } = this;
        const msg = `The ${service} ended with ${cause}, and has been restarted.`;
        process.stderr.write(`${JSON.stringify({ level: "warn", time: systemClock.unixMs(), service, pid, msg })}\n`);
        this.restarted();
      }
      cause = await this.ended;
      throw new LockstepError("unavailable", `The ${this.service} ended with ${cause}.`);
    };
    void keepTrying(systemTimers, signal, runToEnd, () => undefined, restartPauseMs);
  }

  async stop(): Promise<void> {
    const { child } = this;
    if (child?.pid === undefined) return;
    if (child.connected) child.disconnect();
    if (!(await systemClock.waitAtMost(stopTimeoutMs, this.ended))) child.kill("SIGKILL");
    await this.ended;
  }

  private spawn(): ChildProcess {
    // Standard output is kept for the line that says the cluster is ready.
    const child = fork(programPath("cli"), ["serve", this.service], { env: this.env, stdio: ["ignore", 2, 2, "ipc"] });
    this.child = child;
    this.ended = new Promise((resolve) => {
      child.once("exit", (status, signal) => resolve(signal ?? `status ${status}`));
      child.on("error", (error) => {
        // A process that could not even be made has an error and no exit.
        if (child.pid === undefined) resolve(error.message);
      });
    });
    return child;
  }
}

type SharedFlags = Pick<
  ServiceFlags,
  "cores" | "data" | "redis" | "retention" | "teams" | "traceUrl" | "lease" | "logLevel"
>;

export interface ClusterFlags extends SharedFlags {
  workers: number;
  port?: number;
  json?: boolean;
}

/** A resource-manager that has not come to lead by then, beyond the lease of an earlier one, ends the start. */
const leaderTimeoutMs = 60_000;
const quietWaitMs = 3_000;

/** Settings that are meant for another cluster, or that only one of the services may know. */
const notPassedOn = /^LOCKSTEP_(.*(TOKEN|TLS|REDIS)|ADVERTISE|HTTP_LISTEN|PAGE_URL|.*POD_)/;

type Settings = [ServiceName, NodeJS.ProcessEnv];

/** Each service's settings. They go by variables, so that no secret is on a command line. */
function settingsOf(flags: ClusterFlags, folder: string, record: ClusterRecord, token: string): Settings[] {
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
  const teams = { LOCKSTEP_TEAMS: flags.teams, LOCKSTEP_CLUSTER_DATA: folder };
  const worker = {
    LOCKSTEP_LISTEN: "127.0.0.1:0",
    LOCKSTEP_CORES: String(flags.cores),
    LOCKSTEP_MACHINE_WORKERS: String(flags.workers),
    LOCKSTEP_WORK_DIR: join(folder, "workers"),
  };
  return [
    ["sync-barrier", { ...common, ...store, LOCKSTEP_LISTEN: at("sync-barrier") }],
    [
      "resource-manager",
      {
        ...common,
        ...page,
        LOCKSTEP_TOKEN: token,
        ...teams,
        LOCKSTEP_LISTEN: at("resource-manager"),
      },
    ],
    ["application-master", { ...common, LOCKSTEP_LISTEN: at("application-master") }],
    ...Array.from({ length: flags.workers }, (_, index): Settings => [
      "worker",
      { ...common, ...worker, LOCKSTEP_NAME: `worker-${index + 1}` },
    ]),
  ];
}

/** Waits for the resource-manager to lead, which it has to before it can list the workers. */
async function untilLeading(address: string, token: string, leaseMs: number, signal: AbortSignal): Promise<void> {
  const patienceMs = leaseMs + leaderTimeoutMs;
  const connection = connect({ address, token, tls: false, patienceMs });
  const note = `Waiting for the resource-manager to lead. After a kill, that takes a lease (${formatDuration(leaseMs)}).\n`;
  const cancelNote = systemClock.after(quietWaitMs, () => process.stderr.write(note));
  try {
    await connection.workers(signal);
  } catch (error) {
    if (signal.aborted) return;
    throw new LockstepError("unavailable", `The cluster did not become ready. ${messageOf(error)}`, { cause: error });
  } finally {
    cancelNote();
    connection.close();
  }
}

async function supervise(flags: ClusterFlags, folder: string, record: ClusterRecord): Promise<void> {
  const token = readSecret("LOCKSTEP_TOKEN") ? requireTokens("LOCKSTEP_TOKEN")()[0]! : record.token;
  await teamsFrom(flags, () => [token, record.serviceToken]);
  const address = `127.0.0.1:${record.ports["resource-manager"]}`;
  const save = (): void => {
    record.processes = services.map(({ service, pid }) => ({ service, pid }));
    saveClusterRecord(folder, record);
  };
  const saveAfterRestart = (): void => {
    try {
      save();
    } catch {
      // A full disk must not end the cluster: only the process ids are out of date.
    }
  };
  const settings = settingsOf(flags, folder, record, token);
  const services = settings.map(([service, env]) => new SupervisedService(service, env, saveAfterRestart));
  const stopping = new AbortController();
  const stopped = stopSignal().then(() => stopping.abort());

  try {
    // A service starts once those that it calls can answer, so that a sound start logs no warning.
    const [syncBarrier, resourceManager, ...callers] = services;
    await syncBarrier!.start(stopping.signal);
    await resourceManager!.start(stopping.signal);
    save();
    await untilLeading(address, token, flags.lease, stopping.signal);
    if (stopping.signal.aborted) return;
    await Promise.all(callers.map((service) => service.start(stopping.signal)));
    save();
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
    stopping.abort();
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
