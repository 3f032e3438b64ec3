// A job's dealings with the resource-manager, which are the same for every kind of job: the containers that it asks for,
// what is granted, and the status and the final state that it reports. Each kind's state machine is built on this. It is
// pure, as they are: the time since the job's adoption comes in as an argument, and effects go out.
import {
  retryLimits,
  suspectAfterLosses,
  type JobErrorCode,
  type RetryLimit,
  type Streak,
} from "../../cluster/failure-table.js";
import type * as Proto from "../../proto/generated/index.js";

export interface JobSettings {
  readonly spec: Proto.JobSpec;
  /** Unix time. */
  readonly submittedAtMs: number;
  readonly leaseMs: number;
  /** Gives the random part that keeps the name of a container or an epoch from being used twice. */
  readonly randomHex: (bytes: number) => string;
}

type ResourceManagerEvent =
  | { kind: "resource-manager-connected" }
  | { kind: "resource-manager-away" }
  | { kind: "allocation"; allocation: Proto.AllocateResponse };

export type CommonEvent = ResourceManagerEvent | { kind: "tick"; unixMs: number; isStoreAway: boolean };

export type CommonEffect =
  | { kind: "demand"; demand: Proto.Demand }
  | { kind: "status-report"; statusReport: Proto.StatusReport }
  | { kind: "dismiss"; container: string; reason: string };

/** `Success` is what a job of one kind has to show when it has succeeded. */
type FinalState<Success> =
  ({ state: "JOB_STATE_SUCCEEDED" } & Success) | { state: "JOB_STATE_FAILED"; errorCode: JobErrorCode; error: string };

/** What every kind of job holds from its adoption to its end. */
export interface Job<Success> {
  readonly settings: JobSettings;
  readonly allocation: Allocation;
  finalState?: FinalState<Success>;
}

export interface FinishEffect<Success> {
  kind: "finish";
  finalState: FinalState<Success>;
  statusReport: Proto.StatusReport;
}

/** A container that the job has, or has asked for. */
export interface Container {
  readonly id: string;
  /** It is "asked" until the resource-manager has answered. */
  grant: "asked" | "waiting" | "granted";
  /** Empty until it is known. */
  worker: string;
  /** Why the job must give the container back. Empty if it may keep it. */
  reclaimedFor: string;
  /** True if that is a preemption, and not a drain. */
  isPreempted?: boolean;
}

export const newContainer = (id: string, grant: Container["grant"]): Container => ({
  id,
  grant,
  worker: "",
  reclaimedFor: "",
});

export const isGranted = (container: Container | undefined): boolean => container?.grant === "granted";

/** A container that has once been granted stays so, whatever a new leader says while it is learning who has what. */
export function applyGrant(container: Container, { state, worker, reclaimedFor, isPreempted }: Proto.Grant): void {
  container.worker = worker || container.worker;
  container.reclaimedFor = reclaimedFor;
  container.isPreempted = isPreempted;
  if (!isGranted(container)) container.grant = state === "GRANT_STATE_WAITING" ? "waiting" : "granted";
}

export const requestFor = (container: Container, resources: Proto.Resources): Proto.ContainerRequest => ({
  containerId: container.id,
  resources,
  wasGranted: isGranted(container),
});

/** Stands in for the exit of a container whose grant is "lost", which no worker is left to report. */
export const lostWithWorker: Proto.Exit = {
  code: "FAILURE_CODE_LOST",
  message: "was lost with its worker",
  lastLogLines: [],
};

/** Whether containers are lost so often that the job may be what ends their workers. */
export const isSuspect = (streaks: ReadonlyMap<RetryLimit, Streak>): boolean =>
  (streaks.get(retryLimits.losses)?.count ?? 0) >= suspectAfterLosses;

export const isOverdue = ({ spec, submittedAtMs }: JobSettings, unixMs: number): boolean =>
  spec.timeoutMs > 0 && unixMs > submittedAtMs + spec.timeoutMs;

/** The end of an error message, which is empty if there are no lines. */
export const describeLogLines = (lines: readonly string[]): string =>
  lines.length === 0 ? "" : ` Its last log lines:${lines.map((line) => `\n    ${line}`).join("")}`;

export const dismissUnwanted = (container: string): CommonEffect => ({
  kind: "dismiss",
  container,
  reason: "The job has gone on without it.",
});

export const finish = <Success>(finalState: FinalState<Success>, last: Proto.StatusReport): FinishEffect<Success> => ({
  kind: "finish",
  finalState,
  statusReport: { ...last, reason: "" },
});

export const waitingFor = {
  answer: "Waiting for the resource-manager to answer.",
  finish: "Waiting for the resource-manager to store the job's end.",
};

/** What the resource-manager has last said of the job, and what it has last been sent. */
export class Allocation {
  /** The first answer comes before any demand, and lists the containers that an earlier owner of the job had. */
  latest: Proto.AllocateResponse | undefined;
  /** Since when there has been no stream on which the resource-manager has answered. */
  awaySinceMs: number | undefined = 0;
  /** By kind, the latest effect on the current stream, as JSON. */
  private readonly sent = new Map<CommonEffect["kind"], string>();

  /** Why containers that have been asked for are not granted yet. */
  get waitReason(): string {
    return this.latest?.reason || "Waiting for the resource-manager to grant containers.";
  }

  note(event: ResourceManagerEvent, nowMs: number): void {
    switch (event.kind) {
      case "resource-manager-connected":
        return this.sent.clear();
      case "resource-manager-away":
        this.awaySinceMs ??= nowMs;
        return;
      case "allocation":
        this.latest = event.allocation;
        this.awaySinceMs = undefined;
    }
  }

  /**
   * Sends whichever of the two has changed. A demand releases every container that it leaves out, so a job has none
   * until it knows which containers it has.
   */
  update(demand: Proto.Demand | undefined, statusReport: Proto.StatusReport): CommonEffect[] {
    const effects: CommonEffect[] = demand ? [{ kind: "demand", demand }] : [];
    effects.push({ kind: "status-report", statusReport });
    return effects.filter((effect) => {
      const json = JSON.stringify(effect);
      const hasChanged = json !== this.sent.get(effect.kind);
      this.sent.set(effect.kind, json);
      return hasChanged;
    });
  }
}
