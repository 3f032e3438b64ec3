import type { Explanation, Job, Phases, Straggler } from "../../../proto/generated/index.js";
import { formatDuration } from "../../../sdk/quantities.js";
import { toNamed } from "../../common/named.js";
import type { KeptProfile } from "../../common/records.js";
import { hasEnded } from "../active-job.js";
import { adviceFor, adviceForStraggler, subjects } from "./advice.js";
import { findStraggler } from "./straggler.js";

/** A straggler that has cost less than this share of the supersteps' time is noise. */
const leastStragglerShare = 0.15;

/** The profile's phases, with the time since it was stored. */
function phasesOf(job: Job, profile: KeptProfile, nowMs: number): Phases {
  const phases = { ...profile.phases };
  const sinceMs = Math.max(0, (job.endedAtMs || nowMs) - profile.untilMs);
  // A job that moves is only ahead of its stored profile.
  const isMoving = !hasEnded(job) && job.reason === "" && profile.currentPhase === "other";
  if (!isMoving) phases[profile.currentPhase as keyof Phases] += sinceMs;
  return phases;
}

function notableStraggler(profile: KeptProfile): Straggler | undefined {
  const { compute, waiting, transfer, update } = profile.phases;
  const straggler = findStraggler(profile);
  const isNotable = straggler && straggler.costMs > leastStragglerShare * (compute + waiting + transfer + update);
  return isNotable ? straggler : undefined;
}

/** What each cause has cost. A straggler's cost is the others' waiting and its own share of the compute. */
function costsOf(phases: Phases, straggler: Straggler | undefined): Record<string, number> {
  if (!straggler) return { ...phases };
  const beyondWaitingMs = Math.max(0, straggler.costMs - phases.waiting);
  return {
    straggler: straggler.costMs,
    ...phases,
    waiting: Math.max(0, phases.waiting - straggler.costMs),
    compute: phases.compute - beyondWaitingMs,
  };
}

export function explain(job: Job, profile: KeptProfile, nowMs: number): Explanation {
  const phases = phasesOf(job, profile, nowMs);
  const entries = Object.entries(phases) as [keyof Phases, number][];
  const totalMs = entries.reduce((sum, [, ms]) => sum + ms, 0);
  const straggler = notableStraggler(profile);
  const [cause, costMs] = Object.entries(costsOf(phases, straggler)).reduce((a, b) => (b[1] > a[1] ? b : a));
  const share = `${Math.min(100, Math.round((100 * costMs) / totalMs)) || 0}% of the job's ${formatDuration(totalMs)}`;
  const [verdict, advice] =
    cause === "straggler"
      ? [`A straggler cost ${share}. ${straggler!.description}`, adviceForStraggler(straggler!)]
      : [`${subjects[cause as keyof Phases]} took ${share}.`, adviceFor(cause as keyof Phases, job, profile)];
  return {
    ...{ jobId: job.jobId, totalMs, phasesMs: toNamed(new Map(entries)) },
    ...{ cause, verdict, advice, straggler: straggler ?? null },
  };
}
