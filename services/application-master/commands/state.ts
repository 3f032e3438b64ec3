import type {
  AllocateResponse,
  AttachRequest,
  CommandGroup,
  CommandGroups,
  Demand,
  InstanceEnd,
  LedgerEntry,
  StatusReport,
} from "../../../proto/generated/index.js";
import type { Ledger } from "../../common/command-ledger.js";
import type { RetryLimit, Streak } from "../../common/failure-table.js";

export interface CommandOptions {
  readonly commands: CommandGroups;
  readonly timeoutMs: number;
  /** Unix time. */
  readonly submittedAtMs: number;
  readonly leaseMs: number;
  /** A short random text, which keeps a container's name from being used twice. */
  readonly nonce: () => string;
}

export type Report = Pick<AttachRequest, "pid" | "barriers">;

/** An instance whose end is not in the ledger. */
export interface Instance {
  readonly name: string;
  readonly group: CommandGroup;
  /** The one that it has or has asked for. */
  container: { readonly id: string; isGranted: boolean; worker: string } | undefined;
  /** Its end, while that waits to be stored. Until then it keeps its container, whose exit a new owner would hear. */
  end: InstanceEnd | undefined;
  /** How often it has lost its container since a barrier last opened. */
  readonly streaks: Map<RetryLimit, Streak>;
}

/** A job of command groups from its adoption to its end. It is a pure state machine, as `JobLife` is. */
export interface CommandLife {
  readonly options: CommandOptions;
  /** By name, with the highest priority first. */
  readonly instances: Map<string, Instance>;
  /** By container, the latest report on each open stream. */
  readonly reports: Map<string, Report>;
  /** Undefined until it has been read. Only what it holds is acted on, or told. */
  ledger: Ledger | undefined;
  /** What the next entry will say, besides the instances' ends. */
  readonly unstored: { openedBarriers: Set<string>; interrupted: Set<string> };
  isStoring: boolean;
  storageObstacle: string;
  /** What the resource-manager last said. */
  allocation: AllocateResponse | undefined;
  /** True once it has the ledger and knows which containers the job has. */
  isOriented: boolean;
  /** Since when every instance has waited, with no barrier that all wait at. */
  crossedSinceMs: number | undefined;
  ending: Ending | undefined;
  /** What the resource-manager was last told, as JSON. */
  readonly told: { demand: string; statusReport: string };
}

export interface CommandResult {
  readonly instances: number;
  readonly succeeded: number;
  readonly failed: { group: string; index: number; error: string }[];
}

export type Ending =
  { state: "JOB_STATE_SUCCEEDED"; result: CommandResult } | { state: "JOB_STATE_FAILED"; error: string };

export type Effect =
  | { kind: "demand"; demand: Demand }
  | { kind: "statusReport"; statusReport: StatusReport }
  /** Answered by a "stored" event, with whichever entry has that place. */
  | { kind: "store"; index: number; entry: LedgerEntry }
  | { kind: "let-through"; container: string; barrier: string }
  | { kind: "dismiss"; container: string }
  | { kind: "notice"; instance: string; message: string }
  | { kind: "finish"; ending: Ending; statusReport: StatusReport };

export const instancesOf = (life: CommandLife, test: (instance: Instance) => boolean): Instance[] =>
  [...life.instances.values()].filter(test);

export const reportOf = (life: CommandLife, { container }: Instance): Report | undefined =>
  container && life.reports.get(container.id);

export function fail(life: CommandLife, error: string): void {
  life.ending ??= { state: "JOB_STATE_FAILED", error };
}
