import { ReflectionService } from "@grpc/reflection";
import { packageDefinition } from "../../proto/schema.js";
import { limits } from "../../sdk/limits.js";
import { prepareStorage } from "../../sdk/storage/open-storage.js";
import { holdLease } from "../common/lease.js";
import { startService, type Service, type ServiceOptions } from "../common/service.js";
import { ZnodeClient } from "../common/znode-client.js";
import { serveCluster } from "./cluster-service.js";
import { serveJobs } from "./job-service.js";
import { Leadership } from "./leadership.js";
import { serveResources } from "./resource-service.js";
import { serveTransfers } from "./transfer-service.js";

const publicServices = ["lockstep.v1.JobService", "lockstep.v1.ClusterService"];

export interface ResourceManagerOptions extends ServiceOptions {
  readonly storage: string;
  /** For how long a job and its files are kept after its end. */
  readonly retentionMs: number;
  readonly syncBarriers: readonly string[];
}

export async function startResourceManager(options: ResourceManagerOptions): Promise<Service> {
  const { credentials, leaseMs, retentionMs, log, tracer } = options;
  const storage = await prepareStorage(options.storage);
  return startService(options, limits.publicMessageBytes, ({ server, address, signal }) => {
    const znodes = new ZnodeClient({ addresses: options.syncBarriers, credentials, leaseMs });
    const leadership = new Leadership({ storage, znodes, log, tracer, leaseMs, retentionMs });
    serveJobs(server, leadership, options.storage, tracer);
    serveTransfers(server, leadership, storage);
    serveCluster(server, leadership);
    new ReflectionService(packageDefinition, { services: publicServices }).addToServer(server.guarded("client"));
    serveResources(server, leadership, znodes);
    const held = holdLease({ znodes, address, leaseMs, log }, signal, (tenure) => leadership.contend(tenure));
    return () => held.then(() => znodes.close());
  });
}
