import { limits } from "../../sdk/limits.js";
import { prepareStorage } from "../../sdk/storage/open-storage.js";
import { holdLease } from "../common/lease.js";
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
import { serveTransfers } from "./transfer-service.js";

export interface ResourceManagerOptions extends ServiceOptions {
  readonly storage: string;
  /** For how long a job and its files are kept after its end. */
  readonly retentionMs: number;
  readonly syncBarriers: readonly string[];
  /** Where people reach the tracking page. @default from `httpListen` */
  readonly pageUrl?: string;
  /** A trace's address in the tracing back end, with `{traceId}` in it. */
  readonly traceUrl?: string;
}

export async function startResourceManager(options: ResourceManagerOptions): Promise<Service> {
  const { credentials, leaseMs, retentionMs, log, tracer, metrics } = options;
  const storage = await prepareStorage(options.storage);
  const reflection = options.isPrivate ? undefined : await import("./reflection.js");
  const [spans, countEnd] = [new JobSpans(storage, tracer), countEnds(metrics)];
  return startService(options, { maxMessageBytes: limits.publicMessageBytes }, ({ server, address, signal, http }) => {
    const znodes = new ZnodeClient({ addresses: options.syncBarriers, credentials, leaseMs });
    const leadership = new Leadership({ storage, znodes, log, spans, countEnd, leaseMs, retentionMs });
    const desk = new JobDesk(leadership, storage, http && (options.pageUrl ?? http.url));
    if (http) http.serve = servePage(desk, options);
    observeCluster(metrics, leadership);
    serveJobs(server, desk, options.storage, tracer);
    serveTransfers(server, leadership, storage);
    serveCluster(server, leadership);
    reflection?.serveReflection(server);
    serveResources(server, leadership, znodes);
    const held = holdLease({ znodes, address, leaseMs, log }, signal, (tenure) => leadership.contend(tenure));
    return () => held.then(() => znodes.close());
  });
}
