// Several jobs side by side: what differs in how they were asked for, their scores, and their curves on shared plots.
import type { ComponentChild, VNode } from "preact";
import { hasCode } from "../../../../base/errors.js";
import { formatDuration } from "../../../../base/quantities.js";
import { isFinal } from "../../../../client/status.js";
import type { JobDetails } from "../job-details.js";
import type { JobView } from "../routes.js";
import { useTitle } from "./address.js";
import { call, refreshMs, usePolled } from "./api.js";
import { curvesOf, grouped } from "./curves.js";
import { formatNumber } from "./format.js";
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

/** It gives the reason for a job that cannot be had, such as one that has been deleted. */
async function loadRun(jobId: string, signal: AbortSignal, last: Run | string | undefined): Promise<Run | string> {
  const known = typeof last === "object" ? last : undefined;
  if (known && isFinal(known.job)) return known;
  const path = `jobs/${encodeURIComponent(jobId)}`;
  try {
    const view = await call<JobView>("GET", path, signal);
    return {
      ...view,
      details: known && !isFinal(view.job) ? known.details : await call("GET", `${path}/details`, signal),
    };
  } catch (error) {
    if (hasCode(error, "not-found")) return error.message;
    throw error;
  }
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

/** The flags with which a job was submitted, apart from its name. */
function settingsOf({ details: { rerun } }: Run): [string, string][] {
  const flags = grouped(rerun.settings, ({ name, key }) => (key === undefined ? name : `${name} ${key}`));
  const rows = flags.map(([flag, own]): [string, string] => [
    flag,
    own.map(({ value }) => value ?? "given").join(", "),
  ]);
  return [["job", rerun.job], ...rows.filter(([flag]) => flag !== "--name")];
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
  const settings = rowsOf(runs, settingsOf);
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
          <p>These jobs were submitted with the same flags.</p>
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
  const { value: loaded = [], error } = usePolled<(Run | string)[]>(
    "runs",
    (signal, last) => Promise.all((isAllowed ? jobIds : []).map((jobId, at) => loadRun(jobId, signal, last?.[at]))),
    (all) => (all.every((run) => typeof run === "string" || isFinal(run.job)) ? Infinity : refreshMs),
  );
  const runs = loaded.filter((run) => typeof run === "object");
  useTitle("Comparison");
  return (
    <>
      <h1>Comparison</h1>
      <Problem text={isAllowed ? error : `Tick from 2 to ${maxCompared} jobs in the list to compare them.`} />
      {loaded.map((run) => typeof run === "string" && <Problem text={run} />)}
      {runs.length > 0 && <Runs given={runs} />}
    </>
  );
}
