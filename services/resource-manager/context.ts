// What the parts of a resource-manager are given. start.ts makes one context for the replica, and each term adds to it.
import type { Logger } from "pino";
import type { Tracer } from "../../cluster/telemetry/tracer.js";
import type { World } from "../../cluster/world.js";
import type { ZnodeClient } from "../../cluster/znode-client.js";
import type { Storage } from "../../io/storage/storage.js";
import type { JobTelemetry } from "./jobs/telemetry.js";
import type { Machine } from "./machine.js";
import type { PodProvider } from "./pods/pod-provider.js";

export interface ReplicaContext {
  readonly world: World;
  readonly machine: Machine;
  readonly storage: Storage;
  readonly storageLocation: string;
  readonly znodes: ZnodeClient;
  readonly pods: PodProvider | undefined;
  readonly log: Logger;
  readonly tracer: Tracer;
  readonly telemetry: JobTelemetry;
  /** This replica's advertised address. */
  readonly address: string;
  readonly leaseMs: number;
  readonly retentionMs: number;
}

export interface TermContext extends ReplicaContext {
  /** Aborts when this replica stops leading. */
  readonly signal: AbortSignal;
}
