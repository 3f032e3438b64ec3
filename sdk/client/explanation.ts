import type * as Proto from "../../proto/generated/index.js";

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

/** Who has held a job's other containers up. */
export interface Straggler {
  /** Absent where a whole container or worker is slow. */
  partition?: number;
  /** Absent where a whole worker is slow. */
  containerId?: string;
  worker: string;
  /** What the slowness goes with. "placement" means that it has more partitions than others. */
  follows: "data" | "machine" | "placement" | "unknown";
  /** About how much sooner the job would have got this far without it. */
  costMs: number;
  description: string;
}

/** What `lockstep explain --json` prints. */
export interface Explanation {
  jobId: string;
  totalMs: number;
  /** They add up to `totalMs`. */
  phasesMs: Record<Phase, number>;
  /** What has cost most. */
  cause: Phase | "straggler";
  /** That cause in words, and what to change. */
  verdict: string;
  advice: string;
  straggler?: Straggler;
}

export function toExplanation(explanation: Proto.Explanation): Explanation {
  const { jobId, totalMs, phasesMs, cause, verdict, advice, straggler } = explanation;
  const who = ({ partition, containerId, worker, follows, costMs, description }: Proto.Straggler): object => ({
    ...(partition !== undefined && { partition }),
    ...(containerId !== "" && { containerId }),
    ...{ worker, follows, costMs, description },
  });
  return {
    ...{ jobId, totalMs, phasesMs: Object.fromEntries(phasesMs.map(({ name, value }) => [name, value])) },
    ...{ cause, verdict, advice, ...(straggler && { straggler: who(straggler) }) },
  } as Explanation;
}
