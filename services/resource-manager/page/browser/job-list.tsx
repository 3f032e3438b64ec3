// The list of jobs, which can be searched, and in which runs are ticked for a comparison.
import type { VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { formatDuration } from "../../../../base/quantities.js";
import { counted } from "../../../../base/wording.js";
import { stateNames, type JobStatus } from "../../../../client/status.js";
import type { JobList as Listed } from "../routes.js";
import { comparisonAddress, jobAddress, queryOf, replaceAddress, useTitle } from "./address.js";
import { call, usePolled } from "./api.js";
import { maxCompared } from "./comparison.js";
import { formatNumber, formatTime } from "./format.js";
import { Badge, JobLink, Linked, Note, Problem, Table, type Column } from "./parts.js";

export interface Filter {
  readonly search: string;
  readonly state: string;
  readonly team: string;
  /** The tokens of the pages after the first, up to the one that is shown. */
  readonly page: readonly string[];
  readonly ticked: readonly string[];
}

export const filterOf = (query: URLSearchParams): Filter => ({
  search: query.get("search") ?? "",
  state: query.get("state")?.toLowerCase() ?? "",
  team: query.get("team") ?? "",
  page: query.getAll("page"),
  ticked: query.getAll("ticked"),
});

/** A job that stores few checkpoints has finished more supersteps than it has committed. */
export const superstepsOf = (job: JobStatus): number => job.supersteps + (job.uncommittedSupersteps ?? 0);

function progressOf(job: JobStatus): string {
  if (job.instances) return `${job.instances.finished} of ${counted(job.instances.requested, "command")}`;
  if (job.rows) return `${formatNumber(job.rows.done)} of ${formatNumber(job.rows.total)} rows`;
  return `${formatNumber(superstepsOf(job))} ${superstepsOf(job) === 1 ? "superstep" : "supersteps"}`;
}

function Tags({ job: { name, builtin, team, labels = {} } }: { job: JobStatus }): VNode {
  const texts = [
    builtin !== name && builtin,
    team && `team ${team}`,
    ...Object.entries(labels).map((pair) => pair.join("=")),
  ];
  return <>{texts.map((text) => text && <span class="tag">{text}</span>)}</>;
}

/** Where the reader last was in the list. */
let place = { path: "", top: 0 };

/** The list is loaded anew after a visit to a job, which is too late for the browser to go back to the reader's place. */
function useKeptPlace(shownPath: string | undefined): void {
  useLayoutEffect(() => {
    if (shownPath === undefined) return undefined;
    if (place.path === shownPath) scrollTo(0, place.top);
    const keep = (): void => {
      place = { path: shownPath, top: scrollY };
    };
    keep();
    addEventListener("scroll", keep);
    return () => removeEventListener("scroll", keep);
  }, [shownPath]);
}

export function JobList({ filter }: { filter: Filter }): VNode {
  const { search, state, team, page, ticked } = filter;
  const path = `jobs${queryOf({ search, state, team, page: page.slice(-1) })}`;
  const { value: view, error } = usePolled(path, async (signal) => ({
    path,
    ...(await call<Listed>("GET", path, signal)),
  }));
  const nextPage = view?.path === path ? view.nextPageToken : "";
  const change = (changes: Partial<Filter>): void => replaceAddress(`#/${queryOf({ ...filter, ...changes })}`);
  useTitle("Jobs");
  useKeptPlace(view?.path);

  const columns: Column<JobStatus>[] = [
    {
      heading: "Job",
      cell: (job) => {
        const others = ticked.filter((jobId) => jobId !== job.jobId);
        const isTicked = others.length < ticked.length;
        return (
          <span class="named">
            <input
              type="checkbox"
              aria-label={`Compare ${job.name}`}
              checked={isTicked}
              disabled={others.length >= maxCompared}
              onChange={() => change({ ticked: isTicked ? others : [...others, job.jobId] })}
            />
            <span>
              <JobLink {...job} /> <Tags job={job} />
            </span>
          </span>
        );
      },
    },
    { heading: "State", cell: (job) => <Badge state={job.state} /> },
    { heading: "Progress", cell: progressOf, isNumber: true },
    {
      heading: "Time",
      cell: ({ submittedAtMs, endedAtMs = view!.nowMs }) => formatDuration(Math.max(0, endedAtMs - submittedAtMs)),
      isNumber: true,
    },
    { heading: "Submitted", cell: (job) => <time>{formatTime(job.submittedAtMs)}</time> },
    {
      heading: "Note",
      cell: ({ error, reason }) =>
        (error ?? reason) && (
          <span class="note brief">
            <Linked text={(error ?? reason)!.split("\n")[0]!} />
          </span>
        ),
    },
  ];

  return (
    <section class="card jobs" aria-label="Jobs">
      <div class="controls">
        <h1>Jobs</h1>
        <input
          type="search"
          value={search}
          placeholder="Name, built-in, id or label"
          aria-label="Search jobs"
          onInput={({ currentTarget }) => change({ search: currentTarget.value, page: [] })}
        />
        <select
          aria-label="State"
          value={state}
          onInput={({ currentTarget }) => change({ state: currentTarget.value, page: [] })}
        >
          <option value="">All states</option>
          {stateNames.map((name) => (
            <option>{name.toLowerCase()}</option>
          ))}
        </select>
        {team && <button onClick={() => change({ team: "", page: [] })}>Team {team} ×</button>}
        <button
          class={ticked.length > 1 ? "primary" : undefined}
          disabled={ticked.length < 2}
          title="Tick two or more jobs"
          onClick={() => location.assign(comparisonAddress(ticked))}
        >
          Compare{ticked.length > 0 && ` ${ticked.length}`}
        </button>
        {ticked.length > 0 && <button onClick={() => change({ ticked: [] })}>Untick all</button>}
        <span class="note count">
          {view && counted(view.matching, "job")}
          {page.length > 0 && `, page ${page.length + 1}`}
        </span>
        <button aria-disabled={page.length === 0} onClick={() => change({ page: page.slice(0, -1) })}>
          Newer
        </button>
        <button aria-disabled={!nextPage} onClick={() => nextPage && change({ page: [...page, nextPage] })}>
          Older
        </button>
      </div>
      <Problem text={error} />
      {view?.jobs.length === 0 && (
        <Note>{search || state || team ? "No job matches." : "No jobs yet. Start one with lockstep submit."}</Note>
      )}
      {view && view.jobs.length > 0 && (
        <Table
          wraps
          columns={columns}
          rows={view.jobs}
          keyOf={(job) => job.jobId}
          addressOf={(job) => jobAddress(job.jobId)}
        />
      )}
    </section>
  );
}
