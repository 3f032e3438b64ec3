// The view of the cluster: its workers, and a list of jobs that can be searched.
import { formatDuration, formatSize } from "../../../../base/quantities.js";
import { counted } from "../../../../base/wording.js";
import type { JobStatus, WorkerStatus } from "../../../../client/status.js";
import type { Overview } from "../views.js";
import { call, poll } from "./api.js";
import { aside, badge, card, element, fill, formatNumber, formatTime, table, type Child } from "./dom.js";

const states = ["PENDING", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED"];

/** The reader's filter outlasts a visit to a job. `pages` are the tokens of the pages up to the one that is shown. */
const filter = { search: "", state: "", pages: [""] };

function jobRow(job: JobStatus, nowMs: number): Child[] {
  const { jobId, name, state, supersteps, submittedAtMs, endedAtMs = nowMs, labels = {}, error, reason } = job;
  const texts = [...(job.team ? [`team ${job.team}`] : []), ...Object.entries(labels).map((pair) => pair.join("="))];
  const tags = texts.map((text) => element("span", { className: "tag" }, text));
  return [
    element("span", {}, element("a", { href: `#/jobs/${jobId}` }, name || jobId), ...tags),
    badge(state),
    formatNumber(supersteps),
    formatDuration(Math.max(0, endedAtMs - submittedAtMs)),
    element("time", {}, formatTime(submittedAtMs)),
    aside((error ?? reason ?? "").split("\n")[0]),
  ];
}

const usage = (free: number, max: number, format: (amount: number) => string): Child =>
  element(
    "label",
    { className: "usage" },
    element("progress", { max, value: max - free }),
    `${format(max - free)} of ${format(max)}`,
  );

const workerRow = (worker: WorkerStatus): Child[] => [
  worker.name,
  badge(worker.state),
  worker.containers,
  usage(worker.freeCores, worker.cores, String),
  usage(worker.freeMemoryBytes, worker.memoryBytes, formatSize),
  aside(worker.reason),
];

export function showOverview(main: HTMLElement, signal: AbortSignal): void {
  const search = element("input", {
    type: "search",
    value: filter.search,
    placeholder: "Name, id or label",
    ariaLabel: "Search jobs",
  });
  const state = element(
    "select",
    { ariaLabel: "State" },
    element("option", { value: "" }, "All states"),
    ...states.map((value) => element("option", { value, selected: value === filter.state }, value.toLowerCase())),
  );
  const newer = element("button", {}, "Newer");
  const older = element("button", {}, "Older");
  const count = element("span", { className: "note count" });
  const jobs = element("div");
  const workers = element("div");
  main.append(
    element("h1", {}, "Cluster"),
    card("Workers", workers),
    card("Jobs", element("div", { className: "controls" }, search, state, count, newer, older), jobs),
  );

  let nextPageToken = "";
  function show(view: Overview): void {
    nextPageToken = view.nextPageToken;
    newer.ariaDisabled = String(filter.pages.length === 1);
    older.ariaDisabled = String(nextPageToken === "");
    fill(count, counted(view.matching, "job"), filter.pages.length > 1 && `, page ${filter.pages.length}`);
    const rows = view.jobs.map((job) => jobRow(job, view.nowMs));
    const none = filter.search || filter.state ? "No job matches." : "No jobs yet. Start one with lockstep submit.";
    fill(jobs, table(["Job", "State", "#Supersteps", "#Time", "Submitted", "Note"], rows, none));
    const headings = ["Worker", "State", "#Containers", "Cores granted", "Memory granted", "Note"];
    fill(workers, table(headings, view.workers.map(workerRow), "No worker has registered."));
  }

  let polling = new AbortController();
  signal.addEventListener("abort", () => polling.abort());
  function applyFilter(pages: string[]): void {
    Object.assign(filter, { search: search.value, state: state.value, pages });
    polling.abort();
    polling = new AbortController();
    const pollSignal = polling.signal;
    nextPageToken = "";
    const query = new URLSearchParams({ search: filter.search, state: filter.state, page: pages.at(-1)! });
    void poll(pollSignal, async () => {
      show(await call<Overview>(`overview?${query}`, pollSignal));
      return "later";
    });
  }

  for (const control of [search, state]) control.addEventListener("input", () => applyFilter([""]));
  newer.addEventListener("click", () => {
    if (filter.pages.length > 1) applyFilter(filter.pages.slice(0, -1));
  });
  older.addEventListener("click", () => {
    if (nextPageToken) applyFilter([...filter.pages, nextPageToken]);
  });
  applyFilter(filter.pages);
}
