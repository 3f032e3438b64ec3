import type { Worker } from "../../proto/generated/index.js";
import { clusterService } from "../../proto/schema.js";
import type { RpcServer } from "../common/rpc-server.js";
import type { Leadership, Term } from "./leadership.js";
import type { Worker as Scheduled } from "./scheduler/state.js";

function stateOf({ isConnected, isDraining, rest }: Scheduled): Worker["state"] {
  if (!isConnected) return "WORKER_STATE_DISCONNECTED";
  if (isDraining) return "WORKER_STATE_DRAINING";
  return rest ? "WORKER_STATE_RESTING" : "WORKER_STATE_READY";
}

function describe(worker: Scheduled): Worker {
  const { name, capacity, containers, rest } = worker;
  const free = (kind: keyof typeof capacity): number =>
    [...containers].reduce((left, { resources }) => left - resources[kind], capacity[kind]);
  return {
    ...{ name, state: stateOf(worker), reason: rest ? `A container ${rest.cause}.` : "", ...capacity },
    ...{ freeCores: free("cores"), freeMemoryBytes: free("memoryBytes"), containers: containers.size },
  };
}

export const describeWorkers = ({ capacity }: Term): Worker[] =>
  capacity
    .registered()
    .map(describe)
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));

export function serveCluster(server: RpcServer, leadership: Leadership): void {
  server.unary(clusterService.ListWorkers, "client", () => ({ workers: describeWorkers(leadership.current()) }));

  server.unary(clusterService.DrainWorker, "client", async ({ name, undo }) => ({
    worker: describe(await leadership.current().capacity.drain(name, !undo)),
  }));
}
