// The application-master owns jobs: it gets their containers, opens their epochs, and recovers them from failures.
import { limits } from "../../base/limits.js";
import { holdLease } from "../../cluster/lease.js";
import type { Link } from "../../cluster/rpc/transport.js";
import { startService, type Service, type ServiceOptions } from "../../cluster/service.js";
import { ZnodeClient } from "../../cluster/znode-client.js";
import { taskService } from "../../proto/schema.js";
import { notOwned, type Driver } from "./driver.js";
import { createJobMetrics } from "./metrics.js";
import { ownJobs } from "./ownership.js";

export interface ApplicationMasterOptions extends ServiceOptions {
  readonly storage: string;
  readonly syncBarriers: readonly string[];
  readonly resourceManagers: readonly string[];
}

export function startApplicationMaster(options: ApplicationMasterOptions): Promise<Service> {
  const { world, credentials, leaseMs, log } = options;
  return startService(options, { maxMessageBytes: limits.internalMessageBytes }, ({ server, address, signal }) => {
    const znodes = new ZnodeClient(world, { addresses: options.syncBarriers, credentials, leaseMs });
    const linkTo = (peer: string, addresses: readonly string[]): Link =>
      world.transport.link({ peer, addresses, credentials, leaseMs });
    const syncBarrier = linkTo("the sync-barrier", options.syncBarriers);
    const resourceManager = linkTo("the resource-manager", options.resourceManagers);
    const storage = world.openStorage(options.storage);
    const drivers = new Map<string, Driver>();
    const pendingProfiles = new Set<Promise<void>>();
    const jobMetrics = createJobMetrics(options.metrics, () => drivers.size);

    server.session(taskService.Attach, "container", (stream) => {
      const driver = drivers.get(stream.caller.jobId);
      if (!driver) throw notOwned(stream.caller.jobId);
      return driver.attach(stream);
    });

    const context = { ...options, resourceManager, syncBarrier, storage, pendingProfiles, jobMetrics };
    const lease = holdLease({ world, znodes, address, leaseMs, log }, signal, (leaseSession) =>
      ownJobs({ ...context, leaseSession }, znodes, drivers),
    );
    return {
      notReadyReason: lease.notReadyReason,
      async windDown() {
        await Promise.all([lease.givenUp, ...pendingProfiles]);
        for (const link of [znodes, syncBarrier, resourceManager]) link.close();
      },
    };
  });
}
