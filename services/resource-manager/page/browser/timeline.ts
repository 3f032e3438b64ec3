// A job's timeline, with a lane for each container that shows what it spent its time on.
import { formatDuration } from "../../../../base/quantities.js";
import { counted } from "../../../../base/wording.js";
import type { Activity, JobView, Lane, Segment } from "../views.js";
import { aside, element, legendItem, note, type Child } from "./dom.js";

const activities: Activity[] = ["load", "compute", "update", "transfer", "wait"];
const tickSteps = [
  1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5, 108e5, 216e5, 864e5,
];
const mostTicks = 9;

type Scale = (unixMs: number) => string;

function describe({ firstSuperstep: first, supersteps, spentMs }: Segment): string {
  const what =
    first < 0 ? "Loading" : supersteps === 1 ? `Superstep ${first}` : `Supersteps ${first}-${first + supersteps - 1}`;
  return `${what}: ${activities.flatMap((name) => (spentMs[name] ? `${name} ${formatDuration(spentMs[name])}` : [])).join(", ")}`;
}

/** A segment is as wide as its time, and is filled from the bottom with each activity's share of it. */
function segmentOf(segment: Segment, scale: Scale): HTMLElement {
  const made = element("span", { className: "piece", title: describe(segment) });
  let share = 0;
  const stops = activities.flatMap((name) => {
    const ms = segment.spentMs[name];
    if (!ms) return [];
    share += (100 * ms) / (segment.endMs - segment.startMs);
    return `var(--${name}) 0 ${share.toFixed(1)}%`;
  });
  made.style.left = scale(segment.startMs);
  made.style.right = `calc(100% - ${scale(segment.endMs)} - 0.5px)`;
  made.style.background = `linear-gradient(to top, ${stops.join()})`;
  return made;
}

function laneOf(
  { containerId, worker, partitions, isMaster, segments }: Lane,
  scale: Scale,
  marks: () => Child[],
): Child[] {
  const total = (name: Activity): number => segments.reduce((sum, { spentMs }) => sum + (spentMs[name] ?? 0), 0);
  const ariaLabel = activities.map((name) => `${name} ${formatDuration(total(name))}`).join(", ");
  return [
    element(
      "div",
      { className: "who" },
      `${containerId} on ${worker}`,
      note(`partitions ${partitions}`, isMaster && ", master"),
    ),
    element(
      "div",
      { className: "lane", role: "img", ariaLabel },
      ...segments.map((segment) => segmentOf(segment, scale)),
      ...marks(),
    ),
  ];
}

/** Each container's time, from the job's submission on. */
export function timeline({ job, lanes, hiddenLanes, interruptions, nowMs }: JobView): Child[] {
  if (lanes.length === 0) {
    const running = job.containers?.map(({ containerId, worker }) => `${containerId} on ${worker}`) ?? [];
    return [note(running.join(", ") || (job.instances ? "No command is running." : "The job has not started."))];
  }
  const { submittedAtMs: fromMs, endedAtMs: toMs = nowMs } = job;
  const scale: Scale = (unixMs) =>
    `${(100 * Math.min(1, Math.max(0, (unixMs - fromMs) / (toMs - fromMs)))).toFixed(2)}%`;
  const at = (unixMs: number, made: HTMLElement): HTMLElement => {
    made.style.left = scale(unixMs);
    return made;
  };
  const marks = (): Child[] =>
    interruptions.map(({ atMs, cause, isFailure }) =>
      at(atMs, element("span", { className: `mark ${isFailure ? "recovery" : "resize"}`, title: cause })),
    );
  const stepMs = tickSteps.find((ms) => ms * mostTicks > toMs - fromMs) ?? (toMs - fromMs) / mostTicks;
  const ticks = Array.from({ length: Math.ceil((0.96 * (toMs - fromMs)) / stepMs) }, (_, tick) =>
    at(fromMs + tick * stepMs, element("span", {}, tick === 0 ? "0" : formatDuration(tick * stepMs))),
  );
  const events = interruptions.map(({ atMs, cause, isFailure }) =>
    legendItem(isFailure ? "recovery" : "resize", aside(formatDuration(atMs - fromMs)), cause),
  );
  return [
    element(
      "div",
      { className: "timeline" },
      ...lanes.flatMap((lane) => laneOf(lane, scale, marks)),
      element("div", { className: "ticks", ariaHidden: "true" }, ...ticks),
    ),
    element("ul", { className: "legend" }, ...activities.map((name) => legendItem(name, name))),
    hiddenLanes > 0 && note(`Not shown: ${counted(hiddenLanes, "container")} that the others waited for less.`),
    events.length > 0 && element("ul", { className: "legend events" }, ...events),
  ];
}
