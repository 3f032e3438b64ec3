const MiB = 1024 * 1024;

/** Shared by both stores. docs/store.md explains them. */
export const storeLimits = {
  pathLength: 1_024,
  /** Of a transaction's or a lease's id. */
  idLength: 256,
  operations: 1_000,
  /** All the data in one transaction, and so also one value. */
  transactionBytes: 32 * MiB,
  /** One piece of a value in Redis. */
  chunkBytes: MiB,
  /** Outcomes remembered in each lane. */
  receipts: 1_024,
  /** Changes that a watch can catch up on. */
  changes: 4_096,
} as const;

export const leaseTimes = {
  sweepMs: 100,
  /** The most that one silence between two looks at the clock costs a lease. */
  longestStepMs: 250,
  /** A longer silence is an outage. */
  outageMs: 1_000,
  /** After an outage every lease has its whole time again, and this much more for its holder to reconnect. */
  graceMs: 2_000,
} as const;
