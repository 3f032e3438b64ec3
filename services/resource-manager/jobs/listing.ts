// The list of jobs, the newest first. It is kept sorted for each team, state and label, so a filter goes over no more jobs
// than its rarest term has.
import type { Clock } from "../../../base/clock.js";
import { LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { SortedList } from "../../../base/sorted-list.js";
import type { Job, ListJobsRequest, ListJobsResponse, NamedText } from "../../../proto/generated/index.js";
import { ActiveJob, hasEnded, summaryOf } from "./active-job.js";

const defaultPageSize = 100;
/** A search lets other work in after this many jobs, which take a millisecond or two. */
const jobsPerSlice = 2_000;

/** A job that has ended stands in the list as its summary. */
type Listed = ActiveJob | Job;
type SortKey = Pick<Job, "submittedAtMs" | "jobId">;

/** A part that is empty lets every job pass. */
export interface Filter extends Pick<ListJobsRequest, "states" | "labels" | "team"> {
  /** In lower case. Each must occur in a job's id, name, built-in, team or labels. */
  readonly words?: readonly string[];
}

export type PageRequest = Pick<ListJobsRequest, "pageSize" | "pageToken">;

const oldestFirst = (a: SortKey, b: SortKey): number =>
  a.submittedAtMs - b.submittedAtMs || Number(a.jobId > b.jobId) - Number(a.jobId < b.jobId);

/** The names of the sorted lists. A job that has not ended changes its state in place, so those states share one. */
const terms = {
  all: "",
  team: (team: string): string => `team ${team}`,
  state: (state: Job["state"]): string => (hasEnded({ state }) ? state : "unfinished"),
  label: ({ name, value }: NamedText): string => `label ${name}=${value}`,
};

const termsOf = (job: Listed): string[] => [
  terms.all,
  job instanceof ActiveJob ? terms.state("JOB_STATE_PENDING") : terms.state(job.state),
  ...(job.team ? [terms.team(job.team)] : []),
  ...job.labels.map(terms.label),
];

function hasWords({ jobId, name, builtin, team = "", labels }: Listed, words: readonly string[]): boolean {
  const labelTexts = labels.map((label) => `${label.name}=${label.value}`);
  const text = `${jobId} ${name} ${builtin} ${team} ${labelTexts.join(" ")}`.toLowerCase();
  return words.every((word) => text.includes(word));
}

function matches(job: Listed, { states, labels, team, words = [] }: Filter): boolean {
  return (
    (states.length === 0 || states.includes(job.state)) &&
    (team === "" || job.team === team) &&
    labels.every(({ name, value }) => job.labels.some((own) => own.name === name && own.value === value)) &&
    (words.length === 0 || hasWords(job, words))
  );
}

function parsePageToken(pageToken: string): SortKey {
  const [, time, jobId] = /^(\d+):(\S+)$/.exec(pageToken) ?? [];
  if (jobId) return { submittedAtMs: Number(time), jobId };
  throw new LockstepError("invalid", "The page token did not come from ListJobs.");
}

export class Listing {
  private readonly lists = new Map<string, SortedList<Listed, SortKey>>();

  constructor(
    private readonly clock: Clock,
    jobs: readonly Listed[],
  ) {
    for (const job of jobs.toSorted(oldestFirst)) this.add(job);
  }

  add(job: Listed): void {
    for (const term of termsOf(job)) {
      if (!this.lists.has(term)) this.lists.set(term, new SortedList(oldestFirst));
      this.lists.get(term)!.add(job);
    }
  }

  delete(job: Listed): void {
    for (const term of termsOf(job)) {
      this.lists.get(term)?.delete(job);
      if (this.lists.get(term)?.items.length === 0) this.lists.delete(term);
    }
  }

  /** A page token names a place in the order, so jobs that come or go between two pages shift nothing. */
  async page(filter: Filter, { pageSize, pageToken }: PageRequest): Promise<ListJobsResponse> {
    const size = Math.min(pageSize || defaultPageSize, limits.jobsPerPage);
    const found: Listed[] = [];
    await this.search(
      filter,
      pageToken === "" ? undefined : parsePageToken(pageToken),
      (job) => found.push(job) <= size,
    );
    const jobs = found.slice(0, size).map((job) => (job instanceof ActiveJob ? summaryOf(job.status()) : job));
    const last = found.length > size && jobs.at(-1)!;
    return { jobs, nextPageToken: last ? `${last.submittedAtMs}:${last.jobId}` : "" };
  }

  async count(filter: Filter): Promise<number> {
    const { states, labels, words = [] } = filter;
    if (states.length + labels.length + words.length === 0) return this.shortestList(filter)?.items.length ?? 0;
    let count = 0;
    await this.search(filter, undefined, () => ++count > 0);
    return count;
  }

  /** Undefined if a term of the filter has no jobs. */
  private shortestList({ states, labels, team }: Filter): SortedList<Listed, SortKey> | undefined {
    const stateTerms = [...new Set(states.map(terms.state))];
    const wanted = [
      terms.all,
      ...(stateTerms.length === 1 ? stateTerms : []),
      ...(team ? [terms.team(team)] : []),
      ...labels.map(terms.label),
    ];
    const lists = wanted.map((term) => this.lists.get(term));
    return lists.reduce((a, b) => a && b && (b.items.length < a.items.length ? b : a));
  }

  /** Gives `take` each job that matches and is older than `start`, for as long as it returns true. */
  private async search(given: Filter, start: SortKey | undefined, take: (job: Listed) => boolean): Promise<void> {
    if (given.labels.length > limits.labels) {
      throw new LockstepError("too-large", `A filter may have at most ${limits.labels} labels.`);
    }
    const filter = { ...given, states: [...new Set(given.states)] };
    for (let list = this.shortestList(filter), last = start; list; list = this.shortestList(filter)) {
      const end = last ? list.countBefore(last) : list.items.length;
      const first = Math.max(0, end - jobsPerSlice);
      for (let at = end - 1; at >= first; at--) if (matches(list.items[at]!, filter) && !take(list.items[at]!)) return;
      if (first === 0) return;
      last = list.items[first];
      await new Promise<void>((resolve) => this.clock.soon(resolve));
    }
  }
}
