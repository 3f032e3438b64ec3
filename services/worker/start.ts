// The worker service. It stays registered with the leading resource-manager, reports its containers to it, and runs
// those that the leader's plan gives it.
import { messageOf } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { coalesce, keepTrying } from "../../base/retry.js";
import { Notifier } from "../../base/scope.js";
import type { TlsOptions } from "../../cluster/credentials.js";
import { heartbeatMs } from "../../cluster/failure-table.js";
import { hostOf, type Link } from "../../cluster/rpc/transport.js";
import { startService, type Service, type ServiceContext, type ServiceOptions } from "../../cluster/service.js";
import { keys } from "../../cluster/storage-layout.js";
import { warnSparingly } from "../../cluster/telemetry/logging.js";
import type { Assignment, DataPlaneSettings } from "../../container/assignment.js";
import type { Storage } from "../../io/storage/storage.js";
import type { RegisterWorkerRequestInit, RegisterWorkerResponse } from "../../proto/generated/index.js";
import { resourceService } from "../../proto/schema.js";
import { LocalJobs } from "./launch.js";
import type { Machine } from "./machine.js";
import { Pool } from "./pool.js";
import { Slots } from "./slots.js";
import { openSystemMachine } from "./system-machine.js";

export interface WorkerOptions extends ServiceOptions {
  /** Unique in the cluster. A worker that restarts under its name has its containers replaced at once. */
  readonly name: string;
  readonly cores: number;
  readonly memoryBytes: number;
  /** How many started containers wait for a job. */
  readonly poolSize: number;
  /** @default poolSize */
  readonly initialPoolSize?: number;
  readonly storage: string;
  readonly syncBarriers: readonly string[];
  readonly resourceManagers: readonly string[];
  /** Holds a folder for each worker, with its jobs' code and scratch files. */
  readonly workFolder: string;
  /** Where jobs' external packages are looked for. */
  readonly packageFolders: readonly string[];
  /** Set in a Pod that the resource-manager has made for one container of this job. */
  readonly podOfJob?: string;
  /** What containers connect with, if the cluster uses TLS. */
  readonly containerTls?: TlsOptions;
  /** @default "auto" */
  readonly transport?: DataPlaneSettings["transport"];
  /** @default "auto" */
  readonly syncCarrier?: Assignment["syncCarrier"];
  /** The worker closes it when it stops. @default the real one, with `workFolder` and `packageFolders` */
  readonly machine?: Machine;
}

const memorySampleMs = 100;
/** A resource-manager takes a draining worker's containers back within this time, unless it is away. */
const drainLeases = 4;

class Worker {
  /** Resolves if this is a Pod whose job has ended. */
  readonly finished: Promise<void>;
  private readonly startedAtMs: number;
  private readonly pool: Pool;
  private readonly slots: Slots;
  private readonly link: Link;
  private readonly warn: (error: unknown) => void;
  private readonly reported = new Notifier();
  private send: ((report: RegisterWorkerRequestInit) => void) | undefined;
  private unregisteredReason: string | undefined = "It has not registered yet.";
  /** The highest term of a resource-manager that has answered. */
  private term = 0;
  /** True after an operator's order to drain, which can be taken back. */
  private isDrainOrdered = false;
  private isStopping = false;

  constructor(
    private readonly options: WorkerOptions,
    machine: Machine,
    { signal, address, tokenChanges }: ServiceContext,
  ) {
    const { world, cores, memoryBytes, credentials, leaseMs, syncBarriers, containerTls: tls, podOfJob } = options;
    const { listen, poolSize, initialPoolSize = poolSize, transport = "auto", syncCarrier = "auto" } = options;
    const { clock } = world;
    const storage = world.openStorage(options.storage);
    this.startedAtMs = clock.unixMs();
    this.warn = warnSparingly(options.log);

    const warmUp = { warmUp: { syncBarriers, leaseMs }, credentials: { token: "", tls } };
    // A Pod runs only one container, so its pool is never refilled.
    const sizes = podOfJob ? { size: 0, initialSize: poolSize } : { size: poolSize, initialSize: initialPoolSize };
    this.pool = new Pool({ clock, machine, warmUp, ...sizes });
    const jobs = new LocalJobs(machine, storage);
    const usesTls = tls !== undefined;
    const dataPlane = { listenHost: hostOf(listen), advertiseHost: hostOf(address), transport, usesTls };
    const context = { ...options, syncCarrier, machine, jobs, pool: this.pool, dataPlane, tokenChanges };
    this.slots = new Slots(context, { cores, memoryBytes }, () => this.report());

    const addresses = options.resourceManagers;
    this.link = world.transport.link({ peer: "the resource-manager", addresses, credentials, leaseMs });
    this.stayRegistered(signal);
    this.finished = new Promise((resolve) => {
      if (podOfJob) this.watchForJobEnd(storage, podOfJob, signal, resolve);
    });
    clock.every(heartbeatMs(leaseMs), signal, () => this.report());
    clock.every(memorySampleMs, signal, () => this.slots.enforceMemoryLimits());
  }

  notReadyReason(): string | undefined {
    return this.isStopping ? "It is draining." : this.unregisteredReason;
  }

  /** Asks the resource-manager to move this worker's containers elsewhere, and waits until they have gone. */
  async drain(): Promise<void> {
    const { world, leaseMs, log } = this.options;
    log.info("Draining.");
    this.isStopping = true;
    this.report();
    await this.reported.waitUntil(() => this.slots.isEmpty, world.clock, drainLeases * leaseMs);
  }

  async close(): Promise<void> {
    this.send = undefined;
    this.link.close();
    await Promise.all([this.slots.close(), this.pool.close()]);
  }

  private stayRegistered(signal: AbortSignal): void {
    const register = (): Promise<void> =>
      this.link.session(resourceService.RegisterWorker, signal, {
        opened: (send) => {
          this.send = send;
          this.report();
        },
        received: (response) => this.receive(response),
      });
    void keepTrying(this.options.world, signal, register, (error) => {
      this.unregisteredReason = messageOf(error);
      this.warn(error);
    });
  }

  private receive({ containers, shouldDrain, term }: RegisterWorkerResponse): void {
    // A leader that does not know that it has been replaced would end the containers that its successor has granted.
    if (term < this.term) return;
    this.term = term;
    this.unregisteredReason = undefined;
    if (shouldDrain === undefined) return this.slots.follow(containers);
    this.isDrainOrdered = shouldDrain;
    this.report();
  }

  private report(): void {
    const { name, cores, memoryBytes, podOfJob } = this.options;
    this.send?.({
      name,
      startedAtMs: this.startedAtMs,
      capacity: { cores, memoryBytes },
      isPod: podOfJob !== undefined,
      term: this.term,
      isDraining: this.isDrainOrdered || this.isStopping,
      ...this.slots.report(),
    });
    this.reported.notify();
  }

  /** The resource-manager that ended a Pod's job may have died before it deleted the Pod, which must then end itself. */
  private watchForJobEnd(storage: Storage, jobId: string, signal: AbortSignal, onEnd: () => void): void {
    const { world, leaseMs } = this.options;
    const check = async (): Promise<void> => {
      if (this.unregisteredReason !== undefined && (await storage.has(keys.final(jobId)))) onEnd();
    };
    world.clock.every(leaseMs, signal, coalesce(world, signal, check, this.warn));
  }
}

export async function startWorker(options: WorkerOptions): Promise<Service> {
  const machine = options.machine ?? (await openSystemMachine(options.workFolder, options.packageFolders));
  let worker!: Worker;
  try {
    const service = await startService(options, { maxMessageBytes: limits.publicMessageBytes }, (context) => {
      worker = new Worker(options, machine, context);
      return {
        notReadyReason: () => worker.notReadyReason(),
        windDown: () => worker.close().then(() => machine.close()),
      };
    });
    return { ...service, finished: worker.finished, drain: () => worker.drain() };
  } catch (error) {
    await machine.close();
    throw error;
  }
}
