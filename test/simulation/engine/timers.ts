import * as clock from "../../../cluster/failure-table.js";

export const leaseMs = 2_000;
export const tickMs = clock.tickMs(leaseMs);
export const heartbeatMs = clock.heartbeatMs(leaseMs);
/** gRPC's keepalive notices a silent peer between these two. */
export const keepaliveMs = [leaseMs / 2, (3 * leaseMs) / 4] as const;
