// Finds the time that a job has lost to the cluster: before it could start, and whenever it was interrupted.
import { formatDuration } from "../../../base/quantities.js";
import { counted, shortened, someOf } from "../../../base/wording.js";
import { isLoading } from "../../../cluster/telemetry/profile.js";
import type { EpochProfile, GroupProgress } from "../../../proto/generated/index.js";
import { hasEnded } from "../jobs/active-job.js";
import { about, sentences, usualOverheadMs, type Candidate } from "./finding.js";
import { mean, most, mostBy, sum } from "./numbers.js";
import type { Run } from "./run.js";

/** The findings about interruptions, and how much of the time in the queue they account for. */
interface Interruptions {
  readonly candidates: (Candidate | undefined)[];
  readonly queueMs: number;
}

const shownCauseLength = 400;

const times = (count: number): string => (count === 1 ? "once" : `${count} times`);

function preemption(evidence: string, savingMs: number, { job }: Run, extra?: string): Candidate {
  const guarantee = job.team ? ", keep the team within its guaranteed cores," : ",";
  const change = `Raise --priority${guarantee} or add workers.`;
  const advice = sentences(change, `Running undisturbed would save ${about(savingMs)}.`, extra);
  return { kind: "preemption", title: "Preemption", evidence, advice, savingMs };
}

/** The time from an epoch's end until the job had loaded again. */
function gapAfter({ number, endedAtMs }: EpochProfile, { profile, endMs }: Run): number {
  const next = profile.timeline.find((range) => range.epoch > number && isLoading(range));
  const nextEnd = profile.epochs.find((epoch) => epoch.number > number)?.endedAtMs || endMs;
  return Math.max(0, Math.min(next?.endMs ?? endMs, nextEnd) - endedAtMs);
}

/** How much sooner some epochs would have computed on all the containers that the job wants. */
function shortfallMs({ epochs, spec, job }: Run, isCounted: (epoch: number) => boolean): number {
  const asked = job.progress?.rows ? spec.containers : Math.min(spec.containers, job.partitions);
  const wanted = asked || most(epochs.map(({ containers }) => containers.length));
  const counts = epochs.filter(({ number, containers }) => isCounted(number) && containers.length < wanted);
  return sum(
    counts.map(({ containers }) => mean(containers.map((each) => each.computeMs)) * (1 - containers.length / wanted)),
  );
}

const followsPreemption = ({ profile }: Run, number: number): boolean =>
  profile.epochs.findLast((epoch) => epoch.number < number)?.preemptedFor !== undefined;

function recovery(run: Run, failures: readonly EpochProfile[], savingMs: number): Candidate | undefined {
  const { spec, code } = run;
  const cause = failures.at(-1)?.cause;
  if (cause === undefined) return undefined;
  const change = spec.chaos > 0 ? "Leave out --chaos." : "Remove that cause. The job's log may say more about it.";
  return {
    kind: "recovery",
    title: "Recoveries",
    evidence: sentences(
      `The job was set back ${times(failures.length)}, and spent ${formatDuration(savingMs)} on starting again and on repeated work.`,
      `The last cause: ${shortened(cause, shownCauseLength)}`,
    ),
    advice: sentences(
      change,
      `A run without failures would save ${about(savingMs)}.`,
      code === "peers" && "More checkpoints make each failure cheaper.",
    ),
    savingMs,
  };
}

function resize(resizes: readonly EpochProfile[], savingMs: number): Candidate | undefined {
  if (resizes.length === 0 || savingMs < usualOverheadMs) return undefined;
  return {
    kind: "resize",
    title: "Changes of size",
    evidence: `The job paused ${times(resizes.length)} to move partitions, for ${formatDuration(savingMs)} in all. The last cause: ${resizes.at(-1)!.cause}`,
    advice: `Give --containers without --min-containers, and drain workers between jobs. Keeping its containers would save ${about(savingMs)}.`,
    savingMs,
  };
}

function interruptedEpochs(run: Run): Interruptions {
  const { profile, phases } = run;
  const ended = profile.epochs.filter(({ endedAtMs }) => endedAtMs > 0);
  const preempted = ended.filter(({ preemptedFor }) => preemptedFor !== undefined);
  const failures = ended.filter((epoch) => epoch.isFailure && !preempted.includes(epoch));
  const resizes = ended.filter((epoch) => !epoch.isFailure && !preempted.includes(epoch));
  const gapsMs = (epochs: EpochProfile[]): number => sum(epochs.map((epoch) => gapAfter(epoch, run)));
  const resizeMs = preempted.length > 0 ? Math.min(phases.resize, gapsMs(resizes)) : phases.resize;
  const candidates = [recovery(run, failures, phases.recovery), resize(resizes, resizeMs)];
  if (preempted.length === 0) return { candidates, queueMs: 0 };

  // A container that is slow to give way is ended, and the job then recovers as from a failure.
  const restartMs = phases.resize - resizeMs + (failures.length === 0 ? phases.recovery : 0);
  const queueMs = Math.min(phases.queue, Math.max(0, gapsMs(preempted) - restartMs));
  const smallerMs = shortfallMs(run, (number) => followsPreemption(run, number));
  const evidence = sentences(
    `The job was preempted ${times(preempted.length)}, ${preempted.length > 1 ? "last " : ""}for ${preempted.at(-1)!.preemptedFor}.`,
    `It stood still for ${formatDuration(restartMs + queueMs)}${smallerMs > 0 ? `, and lost ${formatDuration(smallerMs)} on fewer containers` : ""}.`,
  );
  const isCurrent =
    !hasEnded(run.job) && profile.currentPhase === "queue" && preempted.includes(profile.epochs.at(-1)!);
  const finding = { ...preemption(evidence, restartMs + queueMs + smallerMs, run), isCurrent };
  return { candidates: [...candidates, finding], queueMs };
}

const wasPreempted = ({ restartCause = "" }: GroupProgress): boolean => restartCause.includes(" was preempted for ");

/** Groups run side by side, so the job has lost as much as the one that was set back most. */
function restartedGroups(run: Run): Interruptions {
  const restarted = run.job.progress?.commands?.groups.filter(({ restarts }) => restarts > 0) ?? [];
  const worst = mostBy(restarted, ({ lostMs }) => lostMs);
  if (!worst) return { candidates: [], queueMs: 0 };
  const { phases, profile, job } = run;
  // The lost time of an instance that still waits to run again ends at its stop.
  const isWaiting = profile.currentPhase === "queue";
  const waitingMs = isWaiting ? phases.queue - profile.phases.queue : 0;
  const savingMs = Math.min(worst.lostMs + waitingMs, run.totalMs);
  const losses = restarted.map(
    ({ name, restarts, lostMs }) => `${name} had ${counted(restarts, "restart")} and lost ${formatDuration(lostMs)}`,
  );
  const evidence = sentences(
    `Group ${someOf(losses)}.`,
    worst.restartCause && shortened(worst.restartCause, shownCauseLength),
  );
  const tip = "An instance starts from its beginning, so a command that saves and reloads its own progress loses less.";
  const advice = `Look into that worker's log. A run without restarts would save ${about(savingMs)}. ${tip}`;
  const finding: Candidate = wasPreempted(worst)
    ? preemption(evidence, savingMs, run, tip)
    : { kind: "recovery", title: "Restarts", evidence, advice, savingMs };
  const queueMs = Math.min(phases.queue, Math.max(0, savingMs - phases.recovery));
  return { candidates: [{ ...finding, isCurrent: isWaiting && !hasEnded(job) }], queueMs };
}

/** `queueMs` is the time in the queue that no interruption accounts for. */
function shortage(run: Run, queueMs: number, wasInterrupted: boolean): Candidate | undefined {
  const { job, spec, profile, code, endMs } = run;
  const noted = profile.shortage;
  const isCurrent = !hasEnded(job) && profile.currentPhase === "queue" && job.reason !== "" && !wasInterrupted;
  // Any job is queued for a moment, until an application-master has asked for its containers.
  if (!noted && !isCurrent && queueMs < usualOverheadMs) return undefined;
  const lastingMs = noted?.sinceMs ? endMs - noted.sinceMs : 0;
  const isQuota = !!noted && noted.ceilingMs - noted.roomMs + (noted.isAtCeiling ? lastingMs : -lastingMs) > 0;
  const smallerMs = noted ? shortfallMs(run, (number) => !followsPreemption(run, number)) : 0;
  const reason = isQuota ? noted.ceilingReason : noted?.roomReason;
  const savingMs = queueMs + smallerMs;
  const isRigid = spec.containers > 1 && (spec.minContainers || spec.containers) > 1;
  const smaller =
    code === "commands"
      ? "Fewer instances would fit sooner."
      : isRigid && "With --min-containers 1 it could start smaller.";
  return {
    kind: isQuota ? "quota" : "cores",
    title: isQuota ? "The team's quota" : "Waiting for cores",
    evidence: sentences(
      `The job ${isCurrent ? "has " : ""}waited ${formatDuration(queueMs)} for room${smallerMs > 0 ? `, and lost ${formatDuration(smallerMs)} on fewer containers than it wants` : ""}.`,
      isCurrent ? job.reason : reason && `The last reason: ${reason}`,
    ),
    advice: sentences(
      isQuota
        ? "Ask for a higher maxCores for the team, or run fewer of its jobs at once."
        : "Add workers, or raise --priority.",
      `Having its containers at once would save ${about(savingMs)}.`,
      smaller,
    ),
    savingMs,
    isCurrent,
  };
}

function dependency({ job, phases }: Run): Candidate {
  const isCurrent = !hasEnded(job) && job.waitingFor.length > 0;
  const savingMs = phases.dependency / 2;
  return {
    kind: "dependency",
    title: "Waiting for other jobs",
    evidence: sentences(
      `The job ${isCurrent ? "has " : ""}waited ${formatDuration(phases.dependency)} for the jobs before it, and held no room meanwhile.`,
      isCurrent && job.reason,
    ),
    advice: `Explain those jobs. If they took half as long, that would save ${about(savingMs)}.`,
    savingMs,
    isCurrent,
  };
}

function launch({ phases, spec, code, job }: Run): Candidate | undefined {
  if (phases.launch < usualOverheadMs) return undefined;
  const savingMs = phases.launch / 2;
  const change = spec.podTemplate
    ? "Keep the Pods' image on the nodes, or use standing workers."
    : code === "commands"
      ? "Send fewer files with the commands, or look for other load on the workers."
      : "Raise the workers' --pool, which serves jobs without --env and --secret, or use fewer containers with more --threads.";
  return {
    kind: "launch",
    title: "A slow start",
    evidence: sentences(
      `Starting the containers took ${formatDuration(phases.launch)}.`,
      job.state === "JOB_STATE_PENDING" && job.reason,
    ),
    advice: `${change} Half that time would save ${about(savingMs)}.`,
    savingMs,
  };
}

export function findWaits(run: Run): (Candidate | undefined)[] {
  const { candidates, queueMs } = run.code === "commands" ? restartedGroups(run) : interruptedEpochs(run);
  const wasInterrupted = candidates.some((candidate) => candidate?.isCurrent);
  return [...candidates, shortage(run, run.phases.queue - queueMs, wasInterrupted), dependency(run), launch(run)];
}
