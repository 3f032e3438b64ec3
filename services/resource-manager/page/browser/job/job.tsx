// The view of one job. What it did comes first, and then how it ran.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { formatDuration, formatSize } from "../../../../../base/quantities.js";
import { isFinal, type JobStatus } from "../../../../../client/status.js";
import type { JobDetails } from "../../job-details.js";
import type { JobView } from "../../routes.js";
import { useTitle } from "../address.js";
import { call, refreshMs, usePolled } from "../api.js";
import { curvesOf } from "../curves.js";
import { formatNumber, formatTime } from "../format.js";
import { superstepsOf } from "../job-list.js";
import { Badge, Card, Facts, Linked, Problem } from "../parts.js";
import { modelResultOf } from "../scores.js";
import { CancelButton, ResumeForm } from "./actions.js";
import { ChainCard, ResumeLinks } from "./chain.js";
import { Explained } from "./explanation.js";
import { Log } from "./log.js";
import { Counters, MetricPlots } from "./metrics.js";
import { ModelReport } from "./model-report.js";
import { Output } from "./output.js";
import { Groups, Rows } from "./progress.js";
import { Request } from "./request.js";
import { Timeline } from "./timeline.js";

/** A job's last log lines and a cancelled one's profile are stored just after its end. */
const settleMs = 5_000;
/** A job that has ended may still be resumed, or waited for. */
const endedRefreshMs = 10_000;

const isSettled = ({ job, nowMs }: JobView): boolean => nowMs > (job.endedAtMs ?? Infinity) + settleMs;

const pauseAfter = (view: JobView): number =>
  isSettled(view) && view.chain.jobs.every(isFinal) ? endedRefreshMs : refreshMs;

function Summary({ job, nowMs, traceUrl }: JobView): VNode {
  const { instances, rows, submittedAtMs, endedAtMs = nowMs, traceId } = job;
  const trace = <code>{traceId}</code>;
  return (
    <Facts
      facts={[
        ["Built-in", job.builtin !== job.name && job.builtin],
        ["Team", job.team],
        ["Supersteps", !instances && !rows && formatNumber(superstepsOf(job))],
        ["Partitions", job.partitions > 0 && job.partitions],
        ["Epochs", !instances && job.epochs > 1 && job.epochs],
        ["Spilled", job.spill && formatSize(job.spill.spilledBytes)],
        ["Cancelled by", job.cancelledBy],
        ["Time", formatDuration(Math.max(0, endedAtMs - submittedAtMs))],
        ["Submitted", formatTime(submittedAtMs)],
        ["Id", <code>{job.jobId}</code>],
        ["Trace", traceUrl ? <a href={traceUrl}>{trace}</a> : trace],
      ]}
    />
  );
}

function Messages({ error, reason, endedEarly, warnings = [] }: JobStatus): VNode {
  const earlyEnd = endedEarly && `Ended early by ${endedEarly.interceptor}: ${endedEarly.reason}`;
  return (
    <>
      {[error, reason, earlyEnd, ...warnings].map(
        (text, at) =>
          text && (
            <p class={at === 0 ? "failure" : "notice"}>
              <Linked text={text} />
            </p>
          ),
      )}
    </>
  );
}

function Work({ view, details }: { view: JobView; details: JobDetails }): VNode {
  const { job } = view;
  const model = modelResultOf(job.builtin, details);
  const curves = curvesOf(view.series, job.builtin, details.request.params);
  const plots = <MetricPlots curves={curves} />;
  return (
    <>
      {job.rows && <Rows job={job} rows={job.rows} failedRows={details.failedRows} />}
      {job.groups && <Groups job={job} groups={job.groups} />}
      {model && (
        <ModelReport result={model} isHeldOut={job.builtin !== "evaluate"}>
          {plots}
        </ModelReport>
      )}
      {!model && curves.length > 0 && (
        <Card title="Metrics">
          <div class="plots">{plots}</div>
        </Card>
      )}
      <div class="pair">
        <Request job={job} details={details} />
        <Output job={job} details={details} isFolded={model !== undefined} />
      </div>
    </>
  );
}

export function Job({ jobId }: { jobId: string }): VNode {
  const { value: view, error } = usePolled(
    jobId,
    (signal) => call<JobView>("GET", `jobs/${jobId}`, signal),
    pauseAfter,
  );
  const hasEnded = view !== undefined && isFinal(view.job);
  const { value: details, error: detailsError } = usePolled(
    `${jobId} ${hasEnded}`,
    (signal) => call<JobDetails>("GET", `jobs/${jobId}/details`, signal),
    () => Infinity,
  );
  const [isResuming, setResuming] = useState(false);
  useTitle(view?.job.name);
  if (!view) return <Problem text={error} />;

  const { job } = view;
  const mayResume = (job.state === "FAILED" || job.state === "CANCELLED") && !job.groups;
  return (
    <>
      <div class="title">
        <h1>{job.name}</h1>
        <span role="status">
          <Badge state={job.state} />
        </span>
        {!hasEnded && <CancelButton job={job} />}
        {mayResume && (
          <button class="action" aria-expanded={isResuming} onClick={() => setResuming(!isResuming)}>
            Resume…
          </button>
        )}
      </div>
      <Problem text={error ?? detailsError} />
      {isResuming && <ResumeForm job={job} />}
      <Summary {...view} />
      <ResumeLinks jobId={jobId} chain={view.chain} />
      <Messages {...job} />
      {details && <Work view={view} details={details} />}
      <ChainCard jobId={jobId} chain={view.chain} />
      <Card title="Where the time went">
        <Explained {...view.explanation} />
      </Card>
      <Card title="Containers">
        <Timeline {...view} />
      </Card>
      <div class="pair uneven">
        <Counters {...job} />
        <Log jobId={jobId} isSettled={isSettled(view)} />
      </div>
    </>
  );
}
