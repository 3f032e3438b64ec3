/** How often pure state machines are told the time. */
export const tickMs = (leaseMs: number): number => Math.min(250, leaseMs / 10);

/** How often a lease's holder shows that it is alive. */
export const heartbeatMs = (leaseMs: number): number => leaseMs / 5;
