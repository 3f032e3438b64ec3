/** In the order in which a cluster starts them. */
export const serviceNames = ["sync-barrier", "resource-manager", "application-master", "worker"] as const;
export type ServiceName = (typeof serviceNames)[number];
