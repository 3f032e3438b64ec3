// Explains where a job's time has gone: each cause that has cost much, with its evidence, its remedy and its saving.
import { formatDuration } from "../../../base/quantities.js";
import { someOf } from "../../../base/wording.js";
import { toNamed, type KeptProfile, type Submission } from "../../../cluster/records.js";
import type { Explanation, Finding, Job, Phases, Straggler } from "../../../proto/generated/index.js";
import { hasEnded } from "../jobs/active-job.js";
import { findSlowCalls } from "./calls.js";
import { sentences, type Candidate } from "./finding.js";
import { findSlowLoading } from "./loading.js";
import { notesOn } from "./notes.js";
import { mostBy } from "./numbers.js";
import { findOverheads } from "./overheads.js";
import { runOf, type Run } from "./run.js";
import { findStragglers } from "./stragglers.js";
import { findWaits } from "./waits.js";

/** A saving that is below either of these is within the noise between two runs of one job. */
const leastSaving = { share: 0.1, ms: 300 };

/** The greatest saving comes first. A long wait in the queue does not hide what went wrong once the job ran. */
function findingsOf(run: Run): Candidate[] {
  const worthNaming = (candidates: (Candidate | undefined)[], outOfMs: number): Candidate[] =>
    candidates
      .filter((candidate) => candidate !== undefined)
      .filter(
        ({ savingMs, isCurrent }) => isCurrent || savingMs >= Math.max(leastSaving.ms, leastSaving.share * outOfMs),
      );
  const inJob = [findStragglers, findSlowLoading, findOverheads, findSlowCalls].flatMap((find) => find(run));
  const all = [...worthNaming(findWaits(run), run.totalMs), ...worthNaming(inJob, run.activeMs)];
  return all.sort((a, b) => b.savingMs - a.savingMs);
}

/** What has cost most. A straggler's cost is the others' waiting and its own share of the compute. */
function causeOf(phases: Phases, stragglerMs: number): string {
  const costs = {
    ...phases,
    waiting: Math.max(0, phases.waiting - stragglerMs),
    compute: phases.compute - Math.max(0, stragglerMs - phases.waiting),
  };
  return mostBy(Object.entries(stragglerMs > 0 ? { straggler: stragglerMs, ...costs } : costs), ([, ms]) => ms)![0];
}

function verdictOn({ job, totalMs, phases }: Run, findings: readonly Candidate[]): string {
  const took = formatDuration(totalMs);
  const ends: Partial<Record<Job["state"], string>> = {
    JOB_STATE_SUCCEEDED: `The job took ${took}.`,
    JOB_STATE_FAILED: `The job failed after ${took}.`,
    JOB_STATE_CANCELLED: `The job was cancelled after ${took}.`,
  };
  const state = ends[job.state] ?? `The job has taken ${took} so far.`;
  const titles = [...new Set(findings.map(({ title }) => title.toLowerCase()))];
  if (titles.length > 0) return `${state} What stands out: ${someOf(titles)}.`;
  if (phases.other > totalMs / 2)
    return `${state} Most of that went to a superstep that ${hasEnded(job) ? "never ended, or whose record was lost" : "has not ended"}.`;
  return `${state} Nothing stands out${job.state === "JOB_STATE_FAILED" ? " in where that time went" : ""}.`;
}

function toFinding({ kind, title, evidence, advice, savingMs, partitions = [], workers = [] }: Candidate): Finding {
  return { kind, title, evidence, advice, savingMs, partitions, workers };
}

function stragglerAmong(findings: readonly Candidate[]): Straggler | null {
  const found = findings.find(({ straggler }) => straggler);
  return found ? { ...found.straggler!, costMs: found.savingMs, description: found.evidence } : null;
}

export function explain(job: Job, submission: Submission, profile: KeptProfile, nowMs: number): Explanation {
  const run = runOf(job, submission, profile, nowMs);
  const findings = findingsOf(run);
  const notes = notesOn(run, findings);
  const straggler = stragglerAmong(findings);
  return {
    jobId: job.jobId,
    totalMs: run.totalMs,
    phasesMs: toNamed(Object.entries(run.phases) as [string, number][]),
    cause: causeOf(run.phases, straggler?.costMs ?? 0),
    verdict: verdictOn(run, findings),
    advice: sentences(findings[0]?.evidence, findings[0]?.advice, ...notes) || "There is nothing to change.",
    findings: findings.map(toFinding),
    notes,
    straggler,
    spill: job.progress?.spill,
  };
}
