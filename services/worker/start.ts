import type { RegisterWorkerRequestInit } from "../../proto/generated/index.js";
import { resourceService } from "../../proto/schema.js";
import { LockstepError, messageOf } from "../../sdk/errors.js";
import { limits } from "../../sdk/limits.js";
import { Link } from "../../sdk/rpc/link.js";
import { keepRunning } from "../../sdk/rpc/retry.js";
import { openStorage } from "../../sdk/storage/open-storage.js";
import { hostOf } from "../../sdk/rpc/addresses.js";
import { every, heartbeatMs } from "../common/clock.js";
import { coalesce, systemTimers } from "../../base/retry.js";
import { warnSparingly } from "../common/logging.js";
import { keys } from "../common/paths.js";
import { makeScratchFolder } from "../common/private-folder.js";
import { Notifier } from "../../base/scope.js";
import { startService, type Service, type ServiceOptions } from "../common/service.js";
import type { DataPlaneSettings } from "./assignment.js";
import type { CredentialsContext } from "./container-credentials.js";
import { JobFolders } from "./job-folders.js";
import { Pool } from "./pool.js";
import { Slots } from "./slots.js";

export interface WorkerOptions extends ServiceOptions, Pick<CredentialsContext, "containerTls"> {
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
  /** In a Pod that the resource-manager has made: the job for whose one container it is. */
  readonly podOfJob?: string;
  /** @default "auto" */
  readonly transport?: DataPlaneSettings["transport"];
}

const memorySampleMs = 100;

export async function startWorker(options: WorkerOptions): Promise<Service> {
  const { name, cores, memoryBytes, credentials, leaseMs, log, podOfJob } = options;
  const root = await makeScratchFolder(options.workFolder, "worker").catch((error: unknown) => {
    throw new LockstepError("invalid", `--work-dir cannot be used: ${messageOf(error)}`, { cause: error });
  });
  const identity = { name, startedAtMs: Date.now(), capacity: { cores, memoryBytes }, isPod: podOfJob !== undefined };
  const storage = openStorage(options.storage);
  /** Why it is not registered. */
  let outage: string | undefined = "It has not registered yet.";
  let finish: () => void;
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const changes = new Notifier();
  let send: ((report: RegisterWorkerRequestInit) => void) | undefined;
  const drains = { isOrdered: false, isStopping: false };
  /** The highest term of a resource-manager that has answered. */
  let term = 0;
  let slots: Slots;
  const report = (): void => {
    send?.({ ...identity, ...slots.report(), term, isDraining: drains.isOrdered || drains.isStopping });
    changes.notify();
  };

  const service = await startService(
    options,
    { maxMessageBytes: limits.publicMessageBytes },
    ({ signal, address, tokenChanges }) => {
      const { syncBarriers, containerTls: tls, poolSize, initialPoolSize } = options;
      const rehearsal = { rehearsal: { syncBarriers, leaseMs }, credentials: { token: "", tls } };
      const pool = podOfJob ? new Pool(rehearsal, 0, poolSize) : new Pool(rehearsal, poolSize, initialPoolSize);
      const folders = new JobFolders(root.path, storage, options.packageFolders);
      const { listen, transport = "auto" } = options;
      const usesTls = options.containerTls !== undefined;
      const dataPlane = { listenHost: hostOf(listen), advertiseHost: hostOf(address), transport, usesTls };
      slots = new Slots({ ...options, folders, pool, dataPlane, tokenChanges }, identity.capacity, report);
      const link = new Link({
        peer: "the resource-manager",
        addresses: options.resourceManagers,
        credentials,
        leaseMs,
      });
      const register = (): Promise<void> =>
        link.session(resourceService.RegisterWorker, signal, {
          opened: (write) => ((send = write), report()),
          received({ containers, shouldDrain, term: leaderTerm }) {
            // A leader that has been replaced unawares would end the containers that its successor has granted.
            if (leaderTerm < term) return;
            term = leaderTerm;
            outage = undefined;
            if (shouldDrain === undefined) return slots.follow(containers);
            drains.isOrdered = shouldDrain;
            report();
          },
        });
      const warn = warnSparingly(log);
      void keepRunning(signal, register, (error) => ((outage = messageOf(error)), warn(error)));
      if (podOfJob) {
        // The resource-manager that ended the job may have died before it deleted this Pod.
        const finishIfEnded = async (): Promise<void> =>
          void (outage !== undefined && (await storage.has(keys.final(podOfJob))) && finish());
        every(leaseMs, signal, coalesce(systemTimers, signal, finishIfEnded, warn));
      }
      every(heartbeatMs(leaseMs), signal, report);
      every(memorySampleMs, signal, () => slots.sampleProcesses());
      return {
        notReadyReason: () => (drains.isStopping ? "It is draining." : outage),
        async windDown() {
          send = undefined;
          link.close();
          await Promise.all([slots.close(), pool.close()]);
          await root.remove();
        },
      };
    },
  ).catch(async (error: unknown) => {
    await root.remove();
    throw error;
  });

  return {
    ...service,
    finished,
    async drain() {
      log.info("Draining.");
      drains.isStopping = true;
      report();
      // By then the resource-manager has taken the containers back, unless it is away.
      const overdue = AbortSignal.timeout(4 * leaseMs);
      while (!slots.isEmpty && !overdue.aborted) await changes.changed(overdue);
    },
  };
}
