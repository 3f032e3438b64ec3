// Several jobs side by side: what differs in how they were asked for, their scores, and their curves on shared plots.
import type { ComponentChild, VNode } from "preact";
import { formatDuration } from "../../../../base/quantities.js";
import { isFinal } from "../../../../client/status.js";
import type { JobDetails } from "../job-details.js";
import type { JobView } from "../routes.js";
import { useTitle } from "./address.js";
import { call, refreshMs, usePolled } from "./api.js";
import { curvesOf, grouped } from "./curves.js";
import { formatNumber, formatValue } from "./format.js";
import { Badge, Card, JobLink, Note, Problem } from "./parts.js";
import { Plot, type Line } from "./plot.js";
import { modelResultOf, scoreOf, scoreTitles } from "./scores.js";

/** The style sheet has a colour for each. */
export const maxCompared = 10;

interface Run extends JobView {
  readonly details: JobDetails;
}

/** A run as the plots and the tables name it. */
type NamedRun = Run & Pick<Line, "label" | "colour">;

type Row = [name: string, cells: ComponentChild[]];

async function loadRun(jobId: string, signal: AbortSignal, last: Run | undefined): Promise<Run> {
  if (last && isFinal(last.job)) return last;
  const path = `jobs/${encodeURIComponent(jobId)}`;
  const view = await call<JobView>("GET", path, signal);
  return { ...view, details: last && !isFinal(view.job) ? last.details : await call("GET", `${path}/details`, signal) };
}

/** A row for each name that any run has. */
function rowsOf<Value>(
  runs: readonly Run[],
  valuesOf: (run: Run) => [string, Value][],
): [string, (Value | undefined)[]][] {
  const maps = runs.map((run) => new Map(valuesOf(run).filter(([, value]) => value !== undefined)));
  const names = new Set(maps.flatMap((map) => [...map.keys()]));
  return [...names].map((name) => [name, maps.map((map) => map.get(name))]);
}

function settingsOf({ job, details: { request } }: Run): [string, string | undefined][] {
  const named = (kind: string, values: object = {}): [string, string][] =>
    Object.entries(values).map(([name, value]) => [`${kind}${name}`, formatValue(value)]);
  return [
    ["(built-in)", job.builtin],
    ...named("", request.params),
    ["(inputs)", request.inputs.join(", ") || undefined],
    ...named("(file) ", request.files),
    ...named("(table) ", request.tables),
    ["(seed)", String(job.seed)],
    ["(partitions)", String(job.partitions)],
    ...named("(label) ", job.labels),
  ];
}

function figuresOf({ job, details }: Run): [string, number | undefined][] {
  const scores = modelResultOf(job.builtin, details)?.validation;
  const kind = job.builtin === "evaluate" ? "" : "held-out ";
  return [
    ...Object.entries(scoreTitles).map(([name, title]): [string, number | undefined] => [
      kind + title,
      scoreOf(scores, name),
    ]),
    // The last value of such a metric is that of the last round, and the scores are those of the best.
    ...Object.entries(job.metrics).filter(([name]) => !scores || !/^(training|validation)\./.test(name)),
  ];
}

const RunTable = ({ runs, rows }: { runs: readonly NamedRun[]; rows: readonly Row[] }): VNode => (
  <div class="scrolls">
    <table class="runs">
      <thead>
        <tr>
          <td />
          {runs.map(({ job, label, colour }) => (
            <th scope="col">
              <span class="swatch" style={{ background: `var(--${colour})` }} />{" "}
              <JobLink jobId={job.jobId} name={label} />
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(([name, cells]) => (
          <tr key={name}>
            <th scope="row">{name}</th>
            {cells.map((cell) => (
              <td>{cell ?? <span class="note">not given</span>}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  </div>
);

function Curves({ runs }: { runs: readonly NamedRun[] }): VNode {
  const lines = runs.flatMap(({ job, series, details, label, colour }) =>
    curvesOf(series, job.builtin, details.request.params).map((curve) => ({ ...curve, label, colour })),
  );
  // Curves of held-out rows say most about a model, and come first.
  const isHeldOut = ({ metric }: { metric: string }): number => Number(metric.startsWith("validation."));
  const plots = grouped(
    lines.toSorted((a, b) => isHeldOut(b) - isHeldOut(a)),
    ({ metric, over }) => `${over} ${metric}`,
  );
  if (plots.length === 0) return <Note>None of these jobs has reported a metric.</Note>;
  return (
    <div class="plots">
      {plots.map(([key, own]) => (
        <Plot key={key} isHistory title={own[0]!.metric} over={own[0]!.over} lines={own} />
      ))}
    </div>
  );
}

function Runs({ given }: { given: readonly Run[] }): VNode {
  const runs = given.map((run, at) => {
    const { jobId, name } = run.job;
    const isShared = given.some(({ job }) => job.name === name && job.jobId !== jobId);
    return { ...run, label: isShared ? `${name} ${jobId.slice(4, 10)}` : name, colour: `series-${at}` };
  });
  // The parameters come first.
  const settings = rowsOf(runs, settingsOf).sort(([a], [b]) => Number(a.startsWith("(")) - Number(b.startsWith("(")));
  const differing = settings.filter(([, values]) => new Set(values).size > 1);
  const same = settings.filter((row) => !differing.includes(row));
  const outcomes: Row[] = [
    ["state", runs.map(({ job }) => <Badge state={job.state} />)],
    ["time", runs.map(({ job, nowMs }) => formatDuration(Math.max(0, (job.endedAtMs ?? nowMs) - job.submittedAtMs)))],
    ...rowsOf(runs, figuresOf).map(([name, values]): Row => [
      name,
      values.map((value) => (value === undefined ? "-" : formatNumber(value))),
    ]),
  ];
  return (
    <>
      <Card title="What differs">
        {differing.length > 0 ? (
          <RunTable runs={runs} rows={differing} />
        ) : (
          <p>These jobs have the same parameters and inputs.</p>
        )}
        <details>
          <summary>What is the same</summary>
          <RunTable runs={runs} rows={same} />
        </details>
      </Card>
      <Card title="Curves">
        <Curves runs={runs} />
      </Card>
      <Card title="Outcomes">
        <RunTable runs={runs} rows={outcomes} />
      </Card>
    </>
  );
}

export function Comparison({ jobIds: given }: { jobIds: readonly string[] }): VNode {
  const jobIds = [...new Set(given)];
  const isAllowed = jobIds.length > 1 && jobIds.length <= maxCompared;
  const { value: runs, error } = usePolled<Run[]>(
    "runs",
    (signal, last) => Promise.all((isAllowed ? jobIds : []).map((jobId, at) => loadRun(jobId, signal, last?.[at]))),
    (loaded) => (loaded.every(({ job }) => isFinal(job)) ? Infinity : refreshMs),
  );
  useTitle("Comparison");
  return (
    <>
      <h1>Comparison</h1>
      <Problem text={isAllowed ? error : `Tick from 2 to ${maxCompared} jobs in the list to compare them.`} />
      {isAllowed && runs && <Runs given={runs} />}
    </>
  );
}
