import { limits } from "../../sdk/limits.js";
import { prepareStorage } from "../../sdk/storage/open-storage.js";
import { holdLease } from "../common/lease.js";
import { startService, type Service, type ServiceOptions } from "../common/service.js";
import { ZnodeClient } from "../common/znode-client.js";
import { serveJobs } from "./job-service.js";
import { Leadership } from "./leadership.js";
import { serveResources } from "./resource-service.js";

export interface ResourceManagerOptions extends ServiceOptions {
  readonly storage: string;
  readonly syncBarriers: readonly string[];
}

export async function startResourceManager(options: ResourceManagerOptions): Promise<Service> {
  const { credentials, leaseMs, log, tracer } = options;
  const storage = await prepareStorage(options.storage);
  return startService(options, limits.publicMessageBytes, ({ server, address, signal }) => {
    const znodes = new ZnodeClient({ addresses: options.syncBarriers, credentials, leaseMs });
    const leadership = new Leadership({ storage, znodes, log, tracer, leaseMs });
    serveJobs(server, leadership, options.storage, tracer);
    serveResources(server, leadership, znodes);
    const held = holdLease({ znodes, address, leaseMs, log }, signal, (tenure) => leadership.contend(tenure));
    return () => held.then(() => znodes.close());
  });
}
