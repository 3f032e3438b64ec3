// A cluster of real `lockstep serve` processes, each of which a test can kill, freeze and restart.
import { fork } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Client } from "../../dist/client.js";
import { cleanEnv, lockstep, program, startCommand } from "./command.js";
import { freePorts } from "./ports.js";
import { descendantsOf, signal } from "./processes.js";

const token = "client-token-for-tests";
export const serviceToken = "service-token-for-tests";
const keptLogs = 20_000;

function serviceProcess(service, env, cwd, heard, networkHost) {
  let child;
  let exited;
  const handle = {
    service,
    name: env.LOCKSTEP_NAME,
    address: env.LOCKSTEP_LISTEN,
    get pid() {
      return child.pid;
    },
    get exitCode() {
      return child.exitCode;
    },
    get isRunning() {
      return child.exitCode === null && child.signalCode === null;
    },
    /** Resolves once it listens. Through its pipe it also ends with this process. */
    async start(changes = {}) {
      child = fork(program, ["serve", service], {
        env: { ...env, ...changes },
        cwd,
        execPath: networkHost ? "nsenter" : process.execPath,
        execArgv: networkHost ? [`--target=${networkHost.pid}`, "--net", process.execPath] : [],
        stdio: ["ignore", "pipe", "pipe", "ipc"],
      });
      exited = once(child, "exit");
      let stderr = "";
      child.stderr.on("data", (text) => heard({ service, level: "fatal", msg: (stderr += text) }));
      createInterface({ input: child.stdout }).on("line", (line) => line.endsWith("}") && heard(JSON.parse(line)));
      const started = await Promise.race([once(child, "message"), exited.then(() => undefined)]);
      if (!started) throw new Error(`The ${service} did not start: ${stderr}`);
    },
    /** Resolves once it has ended. */
    async kill(name = "SIGKILL") {
      child.kill(name);
      await exited;
    },
    async restart(changes) {
      await handle.kill();
      await handle.start(changes);
    },
    freeze: () => void child.kill("SIGSTOP"),
    thaw: () => void child.kill("SIGCONT"),
  };
  return handle;
}

/**
 * `workers` lists each worker's cores. `env` goes to every service, and `workerEnv` and `barrierEnv` to those alone.
 * `tls` is the client's. Without `redis`, the store is embedded and there can be only one sync-barrier.
 * `barrierHost` is a host of network.ts for the sync-barriers to run on, and `addWorker` takes one for a worker.
 */
export async function startCluster({
  workers = [8],
  resourceManagers = 1,
  applicationMasters = 1,
  syncBarriers = 1,
  redis = undefined,
  lease = "8s",
  pool = 0,
  env = {},
  workerEnv = {},
  tls = false,
  barrierEnv = {},
  host = "127.0.0.1",
  barrierHost = undefined,
} = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "lockstep-test-")));
  const free = await freePorts(resourceManagers + applicationMasters + syncBarriers);
  const addresses = (count, address = host) => free.splice(0, count).map((port) => `${address}:${port}`);
  const managers = addresses(resourceManagers);
  const masters = addresses(applicationMasters);
  const barriers = addresses(syncBarriers, barrierHost?.address);
  const storage = join(folder, "storage");
  const namespace = folder.split("/").at(-1);
  const common = {
    ...cleanEnv(),
    LOCKSTEP_SERVICE_TOKEN: serviceToken,
    LOCKSTEP_LEASE: lease,
    LOCKSTEP_STORAGE: storage,
    LOCKSTEP_SYNC_BARRIER: barriers.join(),
    LOCKSTEP_RESOURCE_MANAGER: managers.join(),
    ...env,
  };
  const logs = [];
  const events = new EventEmitter().setMaxListeners(0);
  const heard = (entry) => {
    if (logs.push(entry) > keptLogs) logs.splice(0, keptLogs / 2);
    if (process.env.SHOW_LOGS) process.stderr.write(`${JSON.stringify(entry)}\n`);
    events.emit("log");
  };
  const all = [];
  const make = (service, own, on) =>
    all[all.push(serviceProcess(service, { ...common, ...own }, folder, heard, on)) - 1];
  const makeWorker = (cores, own = {}, on = undefined) =>
    make(
      "worker",
      {
        LOCKSTEP_NAME: `worker-${all.filter(({ service }) => service === "worker").length + 1}`,
        LOCKSTEP_CORES: String(cores),
        LOCKSTEP_POOL: pool === "default" ? undefined : String(pool),
        LOCKSTEP_WORK_DIR: join(folder, "workers"),
        ...workerEnv,
        ...own,
      },
      on,
    );
  const store = redis
    ? { LOCKSTEP_REDIS: redis, LOCKSTEP_NAMESPACE: namespace }
    : { LOCKSTEP_DATA: join(folder, "store") };
  const clientEnv = { LOCKSTEP_ADDRESS: managers.join(), LOCKSTEP_TOKEN: token };
  const client = new Client({ address: managers.join(), token, tls, patienceMs: 60_000 });

  /** What one caller does with the cluster. */
  const calledBy = (client, token) => ({
    /** Runs a command against this cluster. */
    lockstep: (args, options = {}) =>
      lockstep(args, { ...options, env: { ...clientEnv, LOCKSTEP_TOKEN: token, ...options.env } }),
    startCommand: (args, options = {}) =>
      startCommand(args, { ...options, env: { ...clientEnv, LOCKSTEP_TOKEN: token, ...options.env } }),

    /** Submits a job, and returns its final status and result. */
    run: async (job, options) => client.wait((await client.submit(job, options)).jobId),

    /** The job's first status, from now on, that passes `test`. */
    async until(jobId, test) {
      let status;
      for await (status of client.watch(jobId)) if (test(status)) return status;
      throw new Error(`The job ended first: ${JSON.stringify(status)}`);
    },
  });

  const cluster = {
    folder,
    storage,
    namespace,
    client,
    clientEnv,
    /** Every service's log entries, parsed. SHOW_LOGS=1 prints them. */
    logs,
    all,
    syncBarriers: barriers.map((address) =>
      make("sync-barrier", { ...store, ...barrierEnv, LOCKSTEP_LISTEN: address }, barrierHost),
    ),
    resourceManagers: managers.map((address) =>
      make("resource-manager", { LOCKSTEP_TOKEN: token, LOCKSTEP_LISTEN: address }),
    ),
    applicationMasters: masters.map((address) => make("application-master", { LOCKSTEP_LISTEN: address })),
    workers: workers.map((cores) => makeWorker(cores)),

    calledBy,
    ...calledBy(client, token),

    /** The first log entry, from index `from` on, that passes `test`. */
    async logged(test, from = 0) {
      while (!logs.slice(from).some(test)) await once(events, "log");
      return logs.slice(from).find(test);
    },

    /** The service that wrote a log entry. */
    authorOf: (entry) => all.find(({ pid }) => pid === entry.pid),

    async addWorker(cores, own, on) {
      const worker = makeWorker(cores, own, on);
      cluster.workers.push(worker);
      await worker.start();
      await cluster.logged((entry) => entry.worker === worker.name);
      return worker;
    },

    async stop() {
      client.close();
      const running = all.filter((each) => each.isRunning);
      const containers = running.flatMap(({ pid }) => descendantsOf(pid));
      await Promise.all(running.map((each) => each.kill()));
      // A frozen container cannot notice that its worker has gone.
      for (const pid of containers) signal(pid, "SIGCONT");
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };

  try {
    await Promise.all(all.map((each) => each.start()));
    for (const { name } of cluster.workers) await cluster.logged((entry) => entry.worker === name);
  } catch (error) {
    await cluster.stop();
    throw error;
  }
  return cluster;
}
