// The resource-manager accepts jobs, keeps their records, and shares the workers out among them. One replica leads, and
// the others stand by. A submission goes from api/job-service.ts through jobs/submission.ts and jobs/admission.ts to
// jobs/registry.ts, which hands the job to jobs/waiting.ts if it names others, then to the scheduler and, at its end, to
// jobs/finalization.ts.
import { hasCode, messageOf } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { keepTrying } from "../../base/retry.js";
import { holdLease, type HeldLease } from "../../cluster/lease.js";
import { startService, type Service, type ServiceOptions } from "../../cluster/service.js";
import { warnSparingly } from "../../cluster/telemetry/logging.js";
import { ZnodeClient } from "../../cluster/znode-client.js";
import { CallGate } from "./api/call-gate.js";
import { observeCluster, serveCluster } from "./api/cluster-status.js";
import { JobQueries } from "./api/job-queries.js";
import { serveJobs, serveTransfers } from "./api/job-service.js";
import { PublicServer } from "./api/public-server.js";
import { serveResources } from "./api/resource-service.js";
import { observeTeams } from "./api/team-status.js";
import { defaultTuning, systemMachine, type Machine, type Tuning } from "./context.js";
import { Submitter } from "./jobs/submission.js";
import { JobTelemetry } from "./jobs/telemetry.js";
import { Leadership } from "./leadership.js";
import { servePage } from "./page/server.js";
import { PodProvider, type PodSettings } from "./pods/pod-provider.js";
import type { CurrentTeams } from "./teams/teams.js";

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
  /** @default none: every client is the operator */
  readonly teams?: CurrentTeams;
  readonly tuning?: Tuning;
}

async function openPods({ world, pods, log }: ResourceManagerOptions): Promise<PodProvider | undefined> {
  if (!pods) return undefined;
  // The Kubernetes client is slow to load, so only a resource-manager that uses it imports it.
  const api = pods.api ?? new (await import("./pods/kubernetes-api.js")).KubernetesApi(pods.namespace);
  return new PodProvider(world, api, pods, log);
}

export async function startResourceManager(options: ResourceManagerOptions): Promise<Service> {
  const {
    world,
    machine = systemMachine,
    tuning = defaultTuning,
    teams,
    storage: storageLocation,
    credentials,
    leaseMs,
    log,
    metrics,
  } = options;
  const storage = world.openStorage(storageLocation);
  // Storage that is set wrongly ends the start. A server that has not started yet is waited for.
  let storageFailure = await machine.prepareStorage(storageLocation).then(
    () => undefined,
    (error: Error) => (hasCode(error, "unavailable") ? error.message : Promise.reject(error)),
  );
  const pods = await openPods(options);
  const telemetry = new JobTelemetry(storage, options.tracer, metrics);
  let onStorageTaken: (error: Error) => void;
  const finished = new Promise<void>((_resolve, reject) => {
    onStorageTaken = reject;
  });

  const service = await startService(
    options,
    { maxMessageBytes: limits.publicMessageBytes },
    ({ server, address, signal, http }) => {
      const znodes = new ZnodeClient(world, { addresses: options.syncBarriers, credentials, leaseMs });
      const context = { ...options, tuning, machine, storage, storageLocation, znodes, pods, telemetry, address };
      const leadership = new Leadership(context, onStorageTaken);
      const pageUrl = http && (options.pageUrl ?? http.url);
      const queriesOf = (team: string): JobQueries => new JobQueries(context, leadership, team, pageUrl);
      const gate = new CallGate(world.clock);
      const publicServer = new PublicServer(server, gate, queriesOf);
      const submitter = new Submitter(context);
      serveJobs(publicServer, submitter);
      serveTransfers(publicServer, leadership, context);
      serveCluster(publicServer, leadership, teams);
      server.reflect(["lockstep.v1.JobService", "lockstep.v1.ClusterService"]);
      serveResources(server, leadership, znodes);
      observeCluster(metrics, leadership, world.clock);
      if (teams) observeTeams(metrics, leadership, teams);
      if (http) http.serve = servePage(gate, queriesOf, submitter, context);

      let lease: HeldLease | undefined;
      async function joinElection(): Promise<void> {
        if (storageFailure) await machine.prepareStorage(storageLocation);
        storageFailure = undefined;
        lease = holdLease(context, signal, (session) => leadership.contend(session));
      }
      const warn = warnSparingly(log);
      void keepTrying(world, signal, joinElection, (error) => {
        storageFailure = messageOf(error);
        warn(error);
      });
      return {
        notReadyReason: () => storageFailure ?? lease!.notReadyReason() ?? leadership.notReadyReason,
        async windDown() {
          await lease?.givenUp;
          znodes.close();
        },
      };
    },
  );
  return { ...service, finished };
}
