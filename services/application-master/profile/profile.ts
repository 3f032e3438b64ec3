// Keeps a job's profile. Like the other decisions it is pure: times come in as arguments, and spans go out.
import type { EpochProfile, Phases, Profile, Series, RangeTiming, Timings } from "../../../proto/generated/index.js";
import type { KeptProfile } from "../../common/records.js";
import {
  durationOf,
  extend,
  follows,
  isLoading,
  isPlotted,
  phasesOf,
  seriesNamed,
  withoutSpans,
} from "../../common/stretch.js";

const keptEpochs = 32;
/** The timeline has at most `most` stretches, and fewer where that many would have more than `cells` containers. */
const timeline = { least: 2 * keptEpochs + 2, most: 240, cells: 8192 };

export type Phase = keyof Phases;

export const epochNumbered = (profile: Profile, number: number): EpochProfile | undefined =>
  profile.epochs.find((epoch) => epoch.number === number);

export function addEpoch(profile: Profile, epoch: EpochProfile): void {
  // An epoch that never opened leaves its number to the next.
  const isKept = (number: number): boolean => number < epoch.number && number > epoch.number - keptEpochs;
  profile.epochs = [...profile.epochs.filter(({ number }) => isKept(number)), epoch];
  profile.timeline = profile.timeline.filter((stretch) => isKept(stretch.epoch));
}

/** Gives the time up to `toMs` to the current phase. */
export function advance(profile: KeptProfile, toMs: number): void {
  profile.phases[profile.currentPhase as Phase] += Math.max(0, toMs - profile.untilMs);
  profile.untilMs = Math.max(toMs, profile.untilMs);
}

/** Adds a stretch that the profile has been advanced to. */
export function addStretch(profile: KeptProfile, stretch: RangeTiming): void {
  const { phases } = profile;
  const { firstSuperstep, supersteps, endMs } = stretch;
  // Its start may lie before `untilMs`, which another machine's clock has set.
  const newMs = Math.max(0, endMs - profile.untilMs);
  if (isLoading(stretch)) advance(profile, endMs);
  else if (newMs > 0) {
    const repeated = Math.min(Math.max(0, profile.supersteps - firstSuperstep), supersteps) / supersteps;
    phases.recovery += repeated * newMs;
    const scale = ((1 - repeated) * newMs) / Math.max(newMs, durationOf(stretch));
    for (const [phase, ms] of Object.entries(phasesOf(stretch))) phases[phase as Phase] += scale * ms;
    profile.untilMs = endMs;
  }
  profile.supersteps = Math.max(profile.supersteps, firstSuperstep + supersteps);
  profile.timeline.push(withoutSpans(stretch));
  coarsen(profile);
}

/** Joins the two neighbours that are shortest together, which keeps the pieces about even. */
function coarsen({ timeline: stretches }: Profile): void {
  const fitting = Math.floor(timeline.cells / stretches.at(-1)!.containers.length);
  if (stretches.length <= Math.min(timeline.most, Math.max(timeline.least, fitting))) return;
  let [best, bestMs] = [0, Infinity];
  for (let at = 1; at < stretches.length; at++) {
    const ms = stretches[at]!.endMs - stretches[at - 1]!.startMs;
    if (ms < bestMs && follows(stretches[at]!, stretches[at - 1]!)) [best, bestMs] = [at, ms];
  }
  const [later] = stretches.splice(best, 1);
  if (best > 0) extend(stretches[best - 1]!, later!);
}

/** Points that a recovery has taken back make way for their repeats. */
function addPoints(series: Series, more: Series): void {
  const latest = more.supersteps.at(-1)!;
  const supersteps = [...series.supersteps.filter((superstep) => superstep < more.supersteps[0]!), ...more.supersteps];
  const values = [...series.values.slice(0, supersteps.length - more.values.length), ...more.values];
  series.values = values.filter((_, at) => isPlotted(supersteps[at]!, latest));
  series.supersteps = supersteps.filter((superstep) => isPlotted(superstep, latest));
}

/** Adds all of `timings` but its stretches. */
export function addTotals(profile: Profile, epoch: EpochProfile, timings: Timings): void {
  timings.partitionMs.forEach(
    (ms, partition) => (epoch.partitionMs[partition] = (epoch.partitionMs[partition] ?? 0) + ms),
  );
  if (timings.partitionRows.length > 0) profile.partitionRows = timings.partitionRows;
  for (const more of timings.series) {
    const series = seriesNamed(profile.series, more.name);
    if (series) addPoints(series, more);
  }
}
