// The jobs that a job is tied to: those that it waits for or resumes, those that do so with it, and so on.
import { stateName, type JobState } from "../../../client/status.js";
import type { Submission } from "../../../cluster/records.js";
import { linksOf } from "../jobs/job-index.js";
import type { JobRegistry } from "../jobs/registry.js";
import { maySee } from "../teams/teams.js";

export interface ChainedJob {
  jobId: string;
  name: string;
  state: JobState;
  /** The jobs that it waits for, or reads. */
  dependencies: string[];
  /** The job that it goes on from, or empty. */
  resumes: string;
}

export interface Chain {
  /** The oldest first, which puts each job after those that it names. The job itself is among them. */
  jobs: ChainedJob[];
  /** True if there are more jobs than are shown. */
  isCut: boolean;
}

const shownJobs = 100;

type Found = ChainedJob & { submittedAtMs: number };

function lookUp({ active, ended }: JobRegistry, jobId: string, viewer: string): Found | undefined {
  const running = active.get(jobId);
  const job = running ?? ended.get(jobId)?.summary;
  if (!job || !maySee(viewer, job.team ?? "")) return undefined;
  const { dependencies, resumes } = running ? linksOf(running.submission) : ended.get(jobId)!;
  return {
    jobId,
    name: job.name,
    state: stateName(job.state),
    submittedAtMs: job.submittedAtMs,
    dependencies,
    resumes,
  };
}

/** It goes only backwards from the earlier jobs and only forwards from the later, so it leaves out a job's siblings. */
export function chainOf(registry: JobRegistry, submission: Submission, state: JobState, viewer: string): Chain {
  const { jobId, spec, submittedAtMs } = submission;
  const own: Found = { jobId, name: spec.name, state, submittedAtMs, ...linksOf(submission) };
  const found = new Map([[jobId, own]]);
  const earlier = (job: Found): Iterable<string> => [job.resumes, ...job.dependencies];
  const later = (job: Found): Iterable<string> => registry.index.followers.get(job.jobId);
  // The nearest jobs come first, so that it is the farthest which are cut.
  const pending = [earlier, later].map((step) => ({ job: own, step }));
  let isCut = false;
  for (const { job, step } of pending) {
    for (const nextId of step(job)) {
      const next = found.has(nextId) ? undefined : lookUp(registry, nextId, viewer);
      if (!next) continue;
      isCut ||= found.size === shownJobs;
      if (isCut) break;
      found.set(nextId, next);
      pending.push({ job: next, step });
    }
  }
  return { jobs: [...found.values()].sort((a, b) => a.submittedAtMs - b.submittedAtMs), isCut };
}
