// The view of one job: its facts, where its time went, its containers, its metrics and its log.
import { formatDuration, formatSize } from "../../../../base/quantities.js";
import { isFinal, withOrigin, type Explanation, type JobStatus, type LogLine } from "../../../../client/status.js";
import type { JobView, LogView } from "../views.js";
import { call, poll, showError } from "./api.js";
import { aside, badge, card, element, fill, formatNumber, formatTime, legendItem, note, table } from "./dom.js";
import type { Child } from "./dom.js";
import { Plots } from "./plots.js";
import { timeline } from "./timeline.js";

/** A job's last log lines and a cancelled one's profile are stored just after its end. */
const settleMs = 5_000;
const keptLines = 1_000;

const progressOf = ({ rows, supersteps }: JobStatus): Record<string, string> =>
  rows
    ? { Rows: `${formatNumber(rows.done)} of ${formatNumber(rows.total)}` }
    : { Supersteps: formatNumber(supersteps) };

function facts({ job, nowMs, traceUrl }: JobView): Child[] {
  const { instances, submittedAtMs, endedAtMs = nowMs, traceId } = job;
  const shown: Record<string, Child> = {
    ...(instances
      ? { Finished: `${instances.finished} of ${instances.requested}`, Failures: job.failures }
      : { ...progressOf(job), Partitions: job.partitions, Epochs: job.epochs }),
    ...(job.spill && { Spilled: formatSize(job.spill.spilledBytes) }),
    ...(job.team && { Team: job.team }),
    ...(job.cancelledBy && { "Cancelled by": job.cancelledBy }),
    Time: formatDuration(Math.max(0, endedAtMs - submittedAtMs)),
    Submitted: formatTime(submittedAtMs),
    Id: element("code", {}, job.jobId),
    Trace: element(traceUrl ? "a" : "span", traceUrl ? { href: traceUrl } : {}, element("code", {}, traceId)),
  };
  return Object.entries(shown).map(([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value)),
  );
}

function messages({ error, reason, endedEarly, warnings = [] }: JobStatus): Child[] {
  const message = (className: string, text?: string): Child => !!text && element("p", { className }, text);
  const earlyEnd = endedEarly && `Ended early by ${endedEarly.interceptor}: ${endedEarly.reason}`;
  return [message("failure", error), ...[reason, earlyEnd, ...warnings].map((text) => message("notice", text))];
}

function verdict({ totalMs, phasesMs, cause, verdict, advice, straggler }: Explanation): Child[] {
  const phases = Object.entries(phasesMs).filter(([, ms]) => ms > 0 && ms >= totalMs / 200);
  const parts = phases.map(([name, ms]) => {
    const part = element("span", { className: name });
    part.style.flexGrow = String(ms);
    return part;
  });
  const share = (ms: number): Child => aside(`${formatDuration(ms)}, ${Math.round((100 * ms) / totalMs)}%`);
  return [
    element("p", { className: "verdict" }, verdict),
    straggler && cause !== "straggler" && element("p", {}, straggler.description),
    element("p", {}, advice),
    element("div", { className: "phases", ariaHidden: "true" }, ...parts),
    element("ul", { className: "legend" }, ...phases.map(([name, ms]) => legendItem(name, name, share(ms)))),
  ];
}

function counters(job: JobStatus): Child {
  const rows = [...Object.entries(job.counters), ...Object.entries(job.metrics)];
  const cells = rows.map(([name, value]) => [name, formatNumber(value)]);
  return table(["Name", "#Value"], cells, "The job has counted and measured nothing.");
}

function lineOf(line: LogLine): HTMLElement {
  const source = aside(`${new Date(line.timeMs).toLocaleTimeString()} ${line.containerId} `);
  return element("div", { className: line.level }, source, withOrigin(line, line.message));
}

/** The end of a job's log. It scrolls along for as long as the reader stays at its bottom. */
function followLog(jobId: string, signal: AbortSignal, isSettled: () => boolean): HTMLElement {
  const lines = element("div", {
    className: "log",
    role: "log",
    ariaLive: "off",
    ariaLabel: "Log lines",
    tabIndex: 0,
    hidden: true,
  });
  const caption = note("The job has logged nothing.");
  let cursor = "";
  let total = 0;
  let unshown: LogLine[] = [];
  void poll(signal, async () => {
    const wasSettled = isSettled();
    const view = await call<LogView>(`jobs/${jobId}/logs?${new URLSearchParams({ cursor })}`, signal);
    cursor = view.cursor;
    total += view.lines.length;
    unshown = [...unshown, ...view.lines].slice(-keptLines);
    if (view.hasMore) {
      fill(caption, `Reading the log: ${total.toLocaleString()} lines so far.`);
      return "again";
    }

    const isAtBottom = lines.scrollTop + lines.clientHeight >= lines.scrollHeight - 4;
    lines.append(...unshown.splice(0).map(lineOf));
    while (lines.childElementCount > keptLines) lines.firstElementChild!.remove();
    lines.hidden = total === 0;
    if (isAtBottom) lines.scrollTop = lines.scrollHeight;
    caption.hidden = total > 0 && total <= keptLines;
    if (total > keptLines)
      fill(caption, `The last ${keptLines.toLocaleString()} lines. lockstep logs prints them all.`);
    return wasSettled ? "done" : "later";
  });
  return element("div", {}, lines, caption);
}

export function showJob(main: HTMLElement, jobId: string, signal: AbortSignal): void {
  const title = element("h1");
  const state = element("span", { role: "status" });
  const figures = element("dl", { className: "facts" });
  const notices = element("div");
  const explained = element("div");
  const lanes = element("div");
  const counts = element("div");
  const cancel = element("button", { className: "danger", hidden: true }, "Cancel job");
  const plots = new Plots(signal);
  const plotted = card("Metrics", plots.element);
  let isSettled = false;
  const log = followLog(jobId, signal, () => isSettled);
  const content = element(
    "div",
    { className: "job", hidden: true },
    element("div", { className: "title" }, title, state, cancel),
    figures,
    notices,
    card("Where the time went", explained),
    card("Containers", lanes),
    plotted,
    element("div", { className: "pair" }, card("Counters and latest metrics", counts), card("Log", log)),
  );
  main.append(element("a", { href: "#/", className: "back" }, "All jobs"), content);

  cancel.addEventListener("click", () => {
    if (confirm(`Cancel ${title.textContent}?`)) call(`jobs/${jobId}/cancel`, signal, "POST").catch(showError);
  });

  void poll(signal, async () => {
    const view = await call<JobView>(`jobs/${jobId}`, signal);
    const { job } = view;
    document.title = `${job.name} - Lockstep`;
    content.hidden = false;
    if (isFinal(job) && document.activeElement === cancel) main.focus({ preventScroll: true });
    cancel.hidden = isFinal(job);
    fill(title, job.name);
    fill(state, badge(job.state));
    fill(figures, ...facts(view));
    fill(notices, ...messages(job));
    fill(explained, ...verdict(view.explanation));
    fill(lanes, ...timeline(view));
    fill(counts, counters(job));
    plotted.hidden = view.series.length === 0;
    plots.show(view.series);
    isSettled = view.nowMs > (job.endedAtMs ?? Infinity) + settleMs;
    return isSettled ? "done" : "later";
  });
}
