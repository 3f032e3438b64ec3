import type { Worker } from "../../proto/generated/index.js";

export interface WorkerStatus {
  name: string;
  /** Only a ready worker is granted containers. */
  state: "READY" | "DRAINING" | "RESTING" | "DISCONNECTED";
  /** Why the worker is in the state RESTING. */
  reason?: string;
  cores: number;
  freeCores: number;
  memoryBytes: number;
  freeMemoryBytes: number;
  containers: number;
}

export function toWorkerStatus({ name, state, reason, ...sizes }: Worker): WorkerStatus {
  return {
    name,
    state: state.replace("WORKER_STATE_", "") as WorkerStatus["state"],
    ...(reason && { reason }),
    ...sizes,
  };
}
