// Follows any number of jobs for one caller. Nothing is queued for a slow reader but a mark on each job that has changed.
import { unlessNotFound } from "../../../base/errors.js";
import { childScope, Notifier } from "../../../base/scope.js";
import type { Job } from "../../../proto/generated/index.js";
import { ActiveJob, hasEnded } from "../jobs/active-job.js";
import { notLeading } from "../leadership.js";
import type { JobQueries } from "./job-queries.js";

export type News = { job: Job } | { unknownJobId: string };

/** Each job's status now and after each change, until all have ended. */
export async function* watchJobs(queries: JobQueries, jobIds: readonly string[], caller: AbortSignal): AsyncGenerator<News> {
  const term = queries.leadership.current();
  const watching = childScope(term.signal, caller);
  const changed = new Set<ActiveJob>();
  const changes = new Notifier();
  const subscriptions = new Map<ActiveJob, () => void>();
  function follow(job: ActiveJob): void {
    const mark = (): void => {
      changed.add(job);
      changes.notify();
    };
    subscriptions.set(job, job.changes.subscribe(mark));
    mark();
  }

  try {
    for (const jobId of new Set(jobIds)) {
      const found = await unlessNotFound(queries.find(jobId, term));
      if (found instanceof ActiveJob) follow(found);
      else yield found ? { job: found.job } : { unknownJobId: jobId };
    }
    while (subscriptions.size > 0) {
      if (changed.size === 0) await changes.changed(watching.signal);
      if (watching.signal.aborted) throw notLeading();
      const [active] = changed;
      changed.delete(active!);
      const job = active!.status();
      if (hasEnded(job)) {
        subscriptions.get(active!)!();
        subscriptions.delete(active!);
      }
      yield { job };
    }
  } finally {
    watching.abort();
    for (const unsubscribe of subscriptions.values()) unsubscribe();
  }
}
