// A job's timeline, with a lane for each container that shows what it spent its time on.
import { Fragment, type VNode } from "preact";
import { formatDuration } from "../../../../../base/quantities.js";
import { counted } from "../../../../../base/wording.js";
import { isFinal, type JobStatus } from "../../../../../client/status.js";
import type { Activity, Lane, Segment } from "../../lanes.js";
import type { JobView } from "../../routes.js";
import { LegendItem, Linked, Note } from "../parts.js";

const activities: Activity[] = ["load", "compute", "update", "transfer", "waiting"];
const tickSteps = [
  1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5, 108e5, 216e5, 864e5,
];
const mostTicks = 9;

/** Gives a time's place, as a percentage of the width. */
type Scale = (unixMs: number) => string;

function describe({ firstSuperstep: first, supersteps, spentMs }: Segment): string {
  const what =
    first < 0 ? "Loading" : supersteps === 1 ? `Superstep ${first}` : `Supersteps ${first}-${first + supersteps - 1}`;
  return `${what}: ${activities.flatMap((name) => (spentMs[name] ? `${name} ${formatDuration(spentMs[name])}` : [])).join(", ")}`;
}

/** A segment is as wide as its time, and is filled from the bottom with each activity's share of it. */
function segmentOf(segment: Segment, scale: Scale): VNode {
  let share = 0;
  const stops = activities.flatMap((name) => {
    const ms = segment.spentMs[name];
    if (!ms) return [];
    share += (100 * ms) / (segment.endMs - segment.startMs);
    return `var(--${name}) 0 ${share.toFixed(1)}%`;
  });
  const style = {
    left: scale(segment.startMs),
    right: `calc(100% - ${scale(segment.endMs)} - 0.5px)`,
    background: `linear-gradient(to top, ${stops.join()})`,
  };
  return <span class="piece" title={describe(segment)} style={style} />;
}

function laneOf(lane: Lane, { interruptions }: JobView, scale: Scale): VNode {
  const { containerId, worker, partitions, isMaster, segments } = lane;
  const total = (name: Activity): number => segments.reduce((sum, { spentMs }) => sum + (spentMs[name] ?? 0), 0);
  return (
    <Fragment key={containerId}>
      <div class="who">
        {containerId} {worker && `on ${worker}`}
        <Note>
          partitions {partitions}
          {isMaster && ", master"}
        </Note>
      </div>
      <div
        class="lane"
        role="img"
        aria-label={activities.map((name) => `${name} ${formatDuration(total(name))}`).join(", ")}
      >
        {segments.map((segment) => segmentOf(segment, scale))}
        {interruptions.map(({ atMs, cause, kind }) => (
          <span class="mark" title={cause} style={{ left: scale(atMs), background: `var(--${kind})` }} />
        ))}
      </div>
    </Fragment>
  );
}

function withoutLanes(job: JobStatus): string {
  if (job.containers) return job.containers.map(({ containerId, worker }) => `${containerId} on ${worker}`).join(", ");
  if (job.instances) return "No command is running.";
  return isFinal(job) ? "The job ended before its containers had reported any work." : "The job has not started.";
}

/** Each container's time, from the job's submission on. */
export function Timeline(view: JobView): VNode {
  const { job, lanes, hiddenLanes, interruptions, nowMs } = view;
  if (lanes.length === 0) return <Note>{withoutLanes(job)}</Note>;
  const { submittedAtMs: fromMs, endedAtMs: toMs = nowMs } = job;
  const scale: Scale = (unixMs) =>
    `${(100 * Math.min(1, Math.max(0, (unixMs - fromMs) / (toMs - fromMs)))).toFixed(2)}%`;
  const stepMs = tickSteps.find((ms) => ms * mostTicks > toMs - fromMs) ?? (toMs - fromMs) / mostTicks;
  const ticks = Array.from({ length: Math.ceil((0.94 * (toMs - fromMs)) / stepMs) }, (_, tick) => tick * stepMs);
  return (
    <>
      <div class="timeline">
        {lanes.map((lane) => laneOf(lane, view, scale))}
        <div class="ticks" aria-hidden="true">
          {ticks.map((ms) => (
            <span style={{ left: scale(fromMs + ms) }}>{ms === 0 ? "0" : formatDuration(ms)}</span>
          ))}
        </div>
      </div>
      <ul class="legend">
        {activities.map((name) => (
          <LegendItem colour={name}>{name}</LegendItem>
        ))}
      </ul>
      {hiddenLanes > 0 && <Note>Not shown: {counted(hiddenLanes, "container")} that the others waited for less.</Note>}
      {interruptions.length > 0 && (
        <ul class="legend events">
          {interruptions.map(({ atMs, cause, kind }) => (
            <LegendItem colour={kind}>
              <span class="note">{formatDuration(atMs - fromMs)}</span>
              <span>
                <Linked text={cause} />
              </span>
            </LegendItem>
          ))}
        </ul>
      )}
    </>
  );
}
