import type { Explanation as ExplanationMessage, Straggler as StragglerMessage } from "../../proto/generated/index.js";

export type Phase =
  | "queue"
  | "launch"
  | "load"
  | "compute"
  | "waiting"
  | "transfer"
  | "update"
  | "checkpoint"
  | "recovery"
  | "resize"
  | "finish"
  | "other";

/** The partition, container or worker for which a job's other containers have waited. */
export interface Straggler {
  /** Absent where a whole container or worker is slow. */
  partition?: number;
  /** Absent where a whole worker is slow. */
  containerId?: string;
  worker: string;
  /** The cause of the slowness. "placement" means that it has more partitions than others. */
  follows: "data" | "machine" | "placement" | "unknown";
  /** About how much sooner the job would have got this far without it. */
  costMs: number;
  description: string;
}

/** What `lockstep explain --json` prints. */
export interface Explanation {
  jobId: string;
  totalMs: number;
  /** The time in each phase. These add up to `totalMs`. */
  phasesMs: Record<Phase, number>;
  /** What has cost most. */
  cause: Phase | "straggler";
  /** That cause in words, and what to change. */
  verdict: string;
  advice: string;
  straggler?: Straggler;
}

function toStraggler({ partition, containerId, worker, follows, costMs, description }: StragglerMessage): Straggler {
  return {
    ...(partition !== undefined && { partition }),
    ...(containerId !== "" && { containerId }),
    worker,
    follows: follows as Straggler["follows"],
    costMs,
    description,
  };
}

export function toExplanation(explanation: ExplanationMessage): Explanation {
  const { jobId, totalMs, cause, verdict, advice, straggler } = explanation;
  const phasesMs = Object.fromEntries(explanation.phasesMs.map(({ name, value }) => [name, value]));
  const summary = { jobId, totalMs, phasesMs, cause, verdict, advice } as Explanation;
  return straggler ? { ...summary, straggler: toStraggler(straggler) } : summary;
}
