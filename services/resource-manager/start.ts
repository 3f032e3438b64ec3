import { hasCode, messageOf } from "../../sdk/errors.js";
import { limits } from "../../sdk/limits.js";
import { holdLease, type HeldLease } from "../common/lease.js";
import { warnSparingly } from "../common/logging.js";
import { startService, type Service, type ServiceOptions } from "../common/service.js";
import { ZnodeClient } from "../common/znode-client.js";
import { serveCluster } from "./cluster-service.js";
import { JobDesk } from "./job-desk.js";
import { serveJobs } from "./job-service.js";
import { JobSpans } from "./job-spans.js";
import { Leadership } from "./leadership.js";
import { countEnds, observeCluster } from "./metrics.js";
import { servePage } from "./page/server.js";
import { serveResources } from "./resource-service.js";
import { Submitter } from "./submit.js";
import { serveTransfers } from "./transfer-service.js";
import { keepTrying } from "../../base/retry.js";
import { systemMachine, type Machine } from "./machine.js";
import { PodProvider, type PodSettings } from "./pods/pod-provider.js";

export interface ResourceManagerOptions extends ServiceOptions {
  readonly storage: string;
  /** For how long a job and its files are kept after its end. */
  readonly retentionMs: number;
  readonly syncBarriers: readonly string[];
  /** Where people reach the tracking page. @default from `httpListen` */
  readonly pageUrl?: string;
  /** A trace's address in the tracing back end, with `{traceId}` in it. */
  readonly traceUrl?: string;
  /** Lets jobs have a Pod for each container. */
  readonly pods?: PodSettings;
  /** @default the machine that this process runs on */
  readonly machine?: Machine;
}

export async function startResourceManager(options: ResourceManagerOptions): Promise<Service> {
  const { world, machine = systemMachine, credentials, leaseMs, retentionMs, log, tracer, metrics } = options;
  const storage = world.openStorage(options.storage);
  // Storage that is set wrongly ends the start. A server that has not started yet is waited for.
  let storageObstacle = await machine.prepareStorage(options.storage).then(
    () => undefined,
    (error: Error) => (hasCode(error, "unavailable") ? error.message : Promise.reject(error)),
  );
  const pods = options.pods && (await PodProvider.open(world, options.pods, log));
  const [spans, countEnd] = [new JobSpans(storage, tracer), countEnds(metrics)];
  let refuse: (error: Error) => void;
  const finished = new Promise<void>((_resolve, reject) => (refuse = reject));

  const service = await startService(
    options,
    { maxMessageBytes: limits.publicMessageBytes },
    ({ server, address, signal, http }) => {
      const znodes = new ZnodeClient(options.world, { addresses: options.syncBarriers, credentials, leaseMs });
      const leadership = new Leadership(
        {
          world,
          hostname: machine.hostname,
          storage,
          znodes,
          log,
          spans,
          countEnd,
          address,
          leaseMs,
          retentionMs,
          pods,
        },
        refuse,
      );
      const desk = new JobDesk(world.clock, leadership, storage, http && (options.pageUrl ?? http.url));
      if (http) http.serve = servePage(desk, options);
      observeCluster(world.clock, metrics, leadership);
      serveJobs(
        server,
        desk,
        new Submitter({ world, machine, storage, storageLocation: options.storage }, tracer, pods),
      );
      serveTransfers(world, server, leadership, storage);
      serveCluster(server, leadership);
      server.reflect(["lockstep.v1.JobService", "lockstep.v1.ClusterService"]);
      serveResources(server, leadership, znodes);

      let held: HeldLease | undefined;
      async function contend(): Promise<void> {
        if (storageObstacle) await machine.prepareStorage(options.storage);
        storageObstacle = undefined;
        held = holdLease({ world: options.world, znodes, address, leaseMs, log }, signal, (leaseSession) =>
          leadership.contend(leaseSession),
        );
      }
      const warn = warnSparingly(log);
      void keepTrying(world, signal, contend, (error) => ((storageObstacle = messageOf(error)), warn(error)));
      return {
        notReadyReason: () => storageObstacle ?? held!.notReadyReason() ?? leadership.notReadyReason,
        async windDown() {
          await held?.givenUp;
          znodes.close();
        },
      };
    },
  );
  return { ...service, finished };
}
