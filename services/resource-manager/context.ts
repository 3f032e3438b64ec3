// What the parts of a resource-manager are given. start.ts makes one context for the replica, and each term adds to it.
import type { ServiceOptions } from "../../cluster/service.js";
import type { ZnodeClient } from "../../cluster/znode-client.js";
import type { Storage } from "../../io/storage/storage.js";
import type { JobTelemetry } from "./jobs/telemetry.js";
import type { Machine } from "./machine.js";
import type { PodProvider } from "./pods/pod-provider.js";

export interface ReplicaContext extends Pick<ServiceOptions, "world" | "log" | "tracer" | "leaseMs"> {
  readonly machine: Machine;
  readonly storage: Storage;
  readonly storageLocation: string;
  readonly znodes: ZnodeClient;
  readonly pods: PodProvider | undefined;
  readonly telemetry: JobTelemetry;
  /** This replica's advertised address. */
  readonly address: string;
  readonly retentionMs: number;
}

export interface TermContext extends ReplicaContext {
  /** Aborts when this replica stops leading. */
  readonly signal: AbortSignal;
}
