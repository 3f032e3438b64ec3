// The worker service. It stays registered with the leading resource-manager, reports its containers to it, and runs
// those that the leader's plan gives it.
import { messageOf } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { coalesce, keepTrying } from "../../base/retry.js";
import { Notifier } from "../../base/scope.js";
import { heartbeatMs } from "../../cluster/failure-table.js";
import { startService, type Running, type Service, type ServiceContext } from "../../cluster/service.js";
import { keys } from "../../cluster/storage-layout.js";
import { warnSparingly } from "../../cluster/telemetry/logging.js";
import type { WorkerMessage } from "../../container/assignment.js";
import type { RegisterWorkerRequestInit, RegisterWorkerResponse, Resources } from "../../proto/generated/index.js";
import { resourceService } from "../../proto/schema.js";
import { LocalJobs, type LaunchOptions } from "./launch.js";
import type { Machine } from "./machine.js";
import { guardMemory } from "./memory-guard.js";
import { Pool } from "./pool.js";
import { Slots } from "./slots.js";
import { openSystemMachine } from "./system-machine.js";

export interface WorkerOptions extends LaunchOptions {
  readonly cores: number;
  readonly memoryBytes: number;
  /** What is divided into the shares of containers without `--memory`. @default `cores` and `memoryBytes` */
  readonly sharePool?: Resources;
  /** How many started containers wait for a job. */
  readonly poolSize: number;
  /** @default poolSize */
  readonly initialPoolSize?: number;
  readonly resourceManagers: readonly string[];
  /** Holds a folder for each worker, with its jobs' code and scratch files. */
  readonly workFolder: string;
  /** Where jobs' external packages are looked for. */
  readonly packageFolders: readonly string[];
  /** Set in a Pod that the resource-manager has made for one container of this job. */
  readonly podOfJob?: string;
  /** The worker closes it when it stops. @default the real one, with `workFolder` and `packageFolders` */
  readonly machine?: Machine;
}

const memorySampleMs = 100;
/** A resource-manager takes a draining worker's containers back within this time, unless it is away. */
const drainLeases = 4;

type Worker = Running & { readonly drain: () => Promise<void>; readonly finished: Promise<void> };

function runWorker(
  options: WorkerOptions,
  machine: Machine,
  { signal, address, tokenChanges }: ServiceContext,
): Worker {
  const { world, name, cores, memoryBytes, credentials, leaseMs, log, syncBarriers, podOfJob } = options;
  const { resourceManagers: addresses, containerTls: tls, poolSize, initialPoolSize = poolSize } = options;
  const { clock } = world;
  const storage = world.openStorage(options.storage);
  const startedAtMs = clock.unixMs();
  const warn = warnSparingly(log);
  const reported = new Notifier();
  let send: ((report: RegisterWorkerRequestInit) => void) | undefined;
  let unregisteredReason: string | undefined = "It has not registered yet.";
  /** The highest term of a resource-manager that has answered. */
  let term = 0;
  /** True after an operator's order to drain, which can be taken back. */
  let isDrainOrdered = false;
  let isStopping = false;

  const warmUp = (applicationMasters: readonly string[]): WorkerMessage => ({
    warmUp: { syncBarriers, applicationMasters, leaseMs },
    credentials: { token: "", tls },
  });
  // A Pod runs only one container, so its pool is never refilled.
  const sizes = podOfJob ? { size: 0, initialSize: poolSize } : { size: poolSize, initialSize: initialPoolSize };
  const pool = new Pool({ clock, machine, warmUp, ...sizes });
  const jobs = new LocalJobs(machine, storage);
  const capacity = { cores, memoryBytes };
  const slots = new Slots(
    { ...options, machine, jobs, pool, address, tokenChanges },
    capacity,
    report,
    options.sharePool,
  );

  function report(): void {
    const isDraining = isDrainOrdered || isStopping;
    send?.({ name, startedAtMs, capacity, isPod: podOfJob !== undefined, term, isDraining, ...slots.report() });
    reported.notify();
  }

  function opened(sendOnStream: typeof send): void {
    send = sendOnStream;
    report();
  }

  function received(response: RegisterWorkerResponse): void {
    // A leader that does not know that it has been replaced would end the containers that its successor has granted.
    if (response.term < term) return;
    term = response.term;
    unregisteredReason = undefined;
    if (response.shouldDrain === undefined) return slots.follow(response.containers);
    isDrainOrdered = response.shouldDrain;
    report();
  }

  const link = world.transport.link({ peer: "the resource-manager", addresses, credentials, leaseMs });
  const register = (): Promise<void> => link.session(resourceService.RegisterWorker, signal, { opened, received });
  void keepTrying(world, signal, register, (error) => {
    unregisteredReason = messageOf(error);
    warn(error);
  });

  // The resource-manager that ended a Pod's job may have died before it deleted the Pod, which must then end itself.
  const finished = new Promise<void>((resolve) => {
    if (!podOfJob) return;
    const checkJobEnd = async (): Promise<void> => {
      if (unregisteredReason !== undefined && (await storage.has(keys.final(podOfJob)))) resolve();
    };
    clock.every(leaseMs, signal, coalesce(world, signal, checkJobEnd, warn));
  });
  clock.every(heartbeatMs(leaseMs), signal, report);
  clock.every(memorySampleMs, signal, () => slots.enforceMemoryLimits());
  if (machine.cgroup) {
    const guard = { clock, cgroup: machine.cgroup, offerBytes: memoryBytes, containers: () => slots.budgets() };
    void keepTrying(world, signal, () => guardMemory(guard, signal), warn);
  }

  return {
    finished,
    notReadyReason: () => (isStopping ? "It is draining." : unregisteredReason),
    /** Asks the resource-manager to move this worker's containers elsewhere, and waits until they have gone. */
    async drain() {
      log.info("Draining.");
      isStopping = true;
      report();
      await reported.waitUntil(() => slots.isEmpty, clock, drainLeases * leaseMs);
    },
    async windDown() {
      send = undefined;
      link.close();
      await Promise.all([slots.close(), pool.close()]);
      await machine.close();
    },
  };
}

export async function startWorker(options: WorkerOptions): Promise<Service> {
  const machine = options.machine ?? (await openSystemMachine(options.workFolder, options.packageFolders));
  let worker!: Worker;
  try {
    const service = await startService(options, { maxMessageBytes: limits.publicMessageBytes }, (context) => {
      worker = runWorker(options, machine, context);
      return worker;
    });
    return { ...service, finished: worker.finished, drain: worker.drain };
  } catch (error) {
    await machine.close();
    throw error;
  }
}
