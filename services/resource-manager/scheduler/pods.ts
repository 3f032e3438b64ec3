// Gives each container of a job that has a Pod template a Pod of its own, and takes away every other Pod.
import type { Exit } from "../../../proto/generated/index.js";
import { formatDuration } from "../../../sdk/quantities.js";
import { takesContainers } from "./gang-scheduling.js";
import {
  containersOf,
  grant,
  isLive,
  vacate,
  type Container,
  type Effect,
  type Job,
  type Pod,
  type PodQuest,
  type PodSight,
  type Scheduler,
} from "./state.js";
import { removeWorker } from "./worker-reports.js";

export type PodEvent =
  /** All that there are. */
  | { kind: "pods-listed"; pods: PodSight[] }
  | { kind: "pod-changed"; pod: PodSight }
  | { kind: "pod-gone"; pod: PodSight }
  /** It may have been made all the same, and is then seen later. */
  | { kind: "pod-refused"; name: string; cause: string; retryAfterMs: number }
  | { kind: "pods-unseen"; cause: string };

const deleted: Exit = { cause: "was deleted", code: "FAILURE_CODE_STOPPED", lastLogLines: [] };

export const newQuest = (template: string): PodQuest => ({
  template,
  sinceMs: undefined,
  retryAtMs: 0,
  isResting: false,
  setbacks: 0,
  timeouts: 0,
  trouble: "",
});

export function notePods(scheduler: Scheduler, event: PodEvent, nowMs: number): Effect[] {
  const { pods } = scheduler;
  switch (event.kind) {
    case "pods-listed": {
      scheduler.podsObstacle = "";
      const listed = new Set(event.pods.map(({ name }) => name));
      const gone = [...pods.values()].filter(({ name, isSeen }) => isSeen && !listed.has(name));
      return [
        ...gone.flatMap((pod) => forget(scheduler, pod, nowMs)),
        ...event.pods.flatMap((pod) => see(scheduler, pod, nowMs)),
      ];
    }
    case "pod-changed":
      return see(scheduler, event.pod, nowMs);
    case "pod-gone":
      return forget(scheduler, event.pod, nowMs);
    case "pod-refused": {
      const pod = pods.get(event.name);
      const quest = pod && !pod.isSeen ? scheduler.jobs.get(pod.jobId)?.quest : undefined;
      if (!quest) return [];
      // The job's other requests would meet the same refusal.
      for (const other of pods.values()) if (other.jobId === pod!.jobId && !other.isSeen) pods.delete(other.name);
      setBack(scheduler, quest, event.cause, nowMs);
      quest.retryAtMs = Math.max(quest.retryAtMs, nowMs + event.retryAfterMs);
      return [];
    }
    case "pods-unseen":
      scheduler.podsObstacle = event.cause;
      return [];
  }
}

function setBack({ options }: Scheduler, quest: PodQuest, trouble: string, nowMs: number): void {
  quest.trouble = trouble;
  if (nowMs < quest.retryAtMs) return;
  quest.retryAtMs = nowMs + (options.leaseMs / 8) * 2 ** Math.min(quest.setbacks++, 5);
}

function see(scheduler: Scheduler, sight: PodSight, nowMs: number): Effect[] {
  const before = scheduler.pods.get(sight.name);
  const { name, end } = sight;
  scheduler.pods.set(name, { ...sight, isSeen: true, isGivenUp: before?.isGivenUp ?? false });
  const job = scheduler.jobs.get(sight.jobId);
  if (job?.quest && sight.leaving && !before?.isGivenUp) job.quest.trouble = `Pod ${name} ${sight.leaving}.`;
  if (!end || before?.end) return [];

  const container = job?.containers.get(sight.containerId);
  if (job?.quest && container && !before?.isGivenUp) {
    const trouble = [`Pod ${name} ${end.cause}.`, ...end.lastLogLines.slice(-1)].join(" ");
    if (container.state === "waiting") setBack(scheduler, job.quest, trouble, nowMs);
    else if (container.state === "granted" && container.worker!.name === name) {
      job.quest.trouble = trouble;
      container.state = "exited";
      container.exit = { ...end, cause: `ended with its Pod, which ${end.cause}` };
      scheduler.changed.jobs.add(job);
    }
  }
  const worker = scheduler.workers.get(name);
  return worker ? removeWorker(scheduler, worker) : [];
}

function forget(scheduler: Scheduler, sight: PodSight, nowMs: number): Effect[] {
  const end = sight.end ?? { ...deleted, cause: sight.leaving || deleted.cause };
  const effects = see(scheduler, { ...sight, end }, nowMs);
  scheduler.pods.delete(sight.name);
  return effects;
}

/** A Pod that has not been seen may never come. If it does, it is judged then. */
function giveUp(scheduler: Scheduler, pod: Pod): Effect[] {
  for (const container of scheduler.workers.get(pod.name)?.containers ?? []) vacate(scheduler, container);
  pod.isGivenUp = true;
  if (!pod.isSeen) scheduler.pods.delete(pod.name);
  return pod.isSeen ? [{ kind: "delete-pod", name: pod.name }] : [];
}

function serves(pod: Pod, { state, worker, job }: Container): boolean {
  if (state === "granted") return worker!.name === pod.name;
  return state === "waiting" && !pod.end && !pod.leaving && job.quest?.isResting === false;
}

export function provision(scheduler: Scheduler, nowMs: number): Effect[] {
  const effects: Effect[] = [];
  const homes = new Map<Container, Pod>();
  for (const pod of scheduler.pods.values()) {
    const job = scheduler.jobs.get(pod.jobId);
    // A new leader does not know which containers a job wants until its owner has said so.
    if (pod.isGivenUp || (job && job.minimum === undefined)) continue;
    const container = job?.containers.get(pod.containerId);
    if (container && !homes.has(container) && serves(pod, container)) homes.set(container, pod);
    else effects.push(...giveUp(scheduler, pod));
  }
  for (const job of scheduler.jobs.values()) {
    if (!job.quest) continue;
    const reason = pursue(scheduler, job, homes, effects, nowMs);
    if (reason !== job.reason) scheduler.changed.jobs.add(job);
    job.reason = reason;
  }
  return effects;
}

/** Grants the containers whose Pods are ready: a job's first ones together. Returns why the others wait. */
function pursue(scheduler: Scheduler, job: Job, homes: Map<Container, Pod>, effects: Effect[], nowMs: number): string {
  const { options, workers } = scheduler;
  const quest = job.quest!;
  const waiting = containersOf(job, ({ state }) => state === "waiting");
  const ready = waiting.flatMap((container) => {
    const worker = workers.get(homes.get(container)?.name ?? "");
    return worker && takesContainers(worker, nowMs, options.leaseMs) ? [{ container, worker }] : [];
  });
  const needed = containersOf(job, isLive).length > 0 ? 1 : Math.min(job.minimum ?? 0, job.containers.size);
  if (waiting.length === 0) quest.sinceMs = undefined;
  if (ready.length > 0 && ready.length >= needed) {
    for (const { container, worker } of ready) grant(scheduler, container, worker);
    job.quest = { ...newQuest(quest.template), retryAtMs: quest.retryAtMs };
    return pursue(scheduler, job, homes, effects, nowMs);
  }
  if (waiting.length === 0) return "";
  if (scheduler.podsObstacle) return `Waiting for Kubernetes. ${scheduler.podsObstacle}`;

  const { timeoutMs, random } = options.pods!;
  const stuck = waiting.map((container) => homes.get(container)).find((pod) => pod?.obstacle);
  const trouble = stuck ? `Pod ${stuck.name} ${stuck.obstacle}.` : quest.trouble;
  if (quest.isResting && nowMs >= quest.retryAtMs) quest.isResting = false;
  if (!quest.isResting && nowMs - (quest.sinceMs ??= nowMs) >= timeoutMs) {
    for (const container of waiting)
      if (homes.has(container)) effects.push(...giveUp(scheduler, homes.get(container)!));
    // Two gangs that each hold what the other lacks must not come back at the same moment.
    const restMs = (timeoutMs / 4) * 2 ** Math.min(quest.timeouts++, 3) * (1 + random());
    Object.assign(quest, { sinceMs: undefined, isResting: true, retryAtMs: nowMs + restMs, trouble });
  }
  if (quest.isResting) {
    const said = `Its Pods did not all start in ${formatDuration(timeoutMs)}, so it gave them back and will try again.`;
    return `${said} ${quest.trouble}`.trim();
  }

  for (const container of nowMs < quest.retryAtMs ? [] : waiting) {
    if (homes.has(container)) continue;
    const name = `${job.id}-${Math.floor(random() * 36 ** 8).toString(36)}`;
    const named = { name, jobId: job.id, containerId: container.id };
    scheduler.pods.set(name, { ...named, obstacle: "", leaving: "", end: undefined, isSeen: false, isGivenUp: false });
    effects.push({ kind: "create-pod", pod: { ...named, template: quest.template, resources: container.resources } });
  }
  return `Waiting for Pods: ${ready.length} of ${needed} have started. ${trouble}`.trim();
}
