// Finds jobs by something other than their id, so that no submission, listing or removal goes over them all.
import type { EndedJob, Submission } from "../../../cluster/records.js";
import { dependenciesOf } from "../../../cluster/submission.js";
import type { ActiveJob } from "./active-job.js";
import type { Listing } from "./listing.js";
import { uploadsOf } from "./uploads.js";

/** For each key, the jobs that have it. */
class JobsByKey<Job = ActiveJob> {
  private readonly sets = new Map<string, Set<Job>>();

  get(key: string): ReadonlySet<Job> {
    return this.sets.get(key) ?? new Set();
  }

  update(keys: readonly string[], job: Job, action: "add" | "delete"): void {
    for (const key of keys) {
      const set = this.sets.get(key) ?? new Set();
      set[action](job);
      if (set.size > 0) this.sets.set(key, set);
      else this.sets.delete(key);
    }
  }
}

/** A folder and each one above it, the folder itself last. Each ends with a slash. */
function stepsTo(folder: string): string[] {
  const path = folder.replace(/\/?$/, "/");
  return folder === "" ? [] : Array.from(path.matchAll(/\//g), ({ index }) => path.slice(0, index + 1));
}

type Links = Pick<EndedJob, "dependencies" | "resumes">;

/** The jobs that a job names directly. */
export const linksOf = ({ spec, resumes }: Submission): Links => ({
  dependencies: dependenciesOf(spec),
  resumes: resumes[0] ?? "",
});

const linkedIds = ({ dependencies, resumes }: Links): string[] => (resumes ? [resumes, ...dependencies] : dependencies);

export class JobIndex {
  /** It is made once every job is known, since sorting them together is far quicker than one by one. */
  listing: Listing | undefined;
  /** These two hold the jobs that have not ended: by their team, and by each job that they resume, read or wait for. */
  readonly byTeam = new JobsByKey();
  readonly byNamedJob = new JobsByKey();
  /** The ids of all jobs, also those that have ended, by each job that they name directly. */
  readonly followers = new JobsByKey<string>();
  private readonly byOutput = new JobsByKey();
  private readonly byFolderAboveOutput = new JobsByKey();
  /** How many jobs need each upload. */
  private readonly uploadUsers = new Map<string, number>();

  updateActive(job: ActiveJob, action: "add" | "delete"): void {
    const { team, spec, resumes } = job.submission;
    const steps = stepsTo(spec.output);
    this.listing?.[action](job);
    this.byTeam.update([team], job, action);
    this.byNamedJob.update([...resumes, ...dependenciesOf(spec)], job, action);
    this.followers.update(linkedIds(linksOf(job.submission)), job.jobId, action);
    this.byOutput.update(steps.slice(-1), job, action);
    this.byFolderAboveOutput.update(steps.slice(0, -1), job, action);
    this.countUploads(uploadsOf(job.submission), action);
  }

  updateEnded(job: EndedJob, action: "add" | "delete"): void {
    const { summary, uploads } = job;
    this.listing?.[action](summary);
    this.followers.update(linkedIds(job), summary.jobId, action);
    this.countUploads(uploads, action);
  }

  needsUpload(name: string): boolean {
    return this.uploadUsers.has(name);
  }

  /** The jobs that have not ended, and whose output folder is this one, holds it or lies in it. */
  *writingTo(folder: string): Generator<ActiveJob> {
    const steps = stepsTo(folder);
    for (const step of steps) yield* this.byOutput.get(step);
    yield* this.byFolderAboveOutput.get(steps.at(-1)!);
  }

  private countUploads(names: readonly string[], action: "add" | "delete"): void {
    for (const name of names) {
      const users = (this.uploadUsers.get(name) ?? 0) + (action === "add" ? 1 : -1);
      if (users > 0) this.uploadUsers.set(name, users);
      else this.uploadUsers.delete(name);
    }
  }
}
