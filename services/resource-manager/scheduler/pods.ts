// Gives each container of a job that has a Pod template a Pod of its own, and takes away every other Pod.
import { formatDuration } from "../../../base/quantities.js";
import {
  PodRequest,
  takesContainers,
  type Container,
  type Job,
  type ObservedPod,
  type Pod,
  type Scheduler,
} from "./state.js";

export type PodEvent =
  /** `pods` are all that exist. */
  | { kind: "pods-listed"; pods: ObservedPod[] }
  | { kind: "pod-changed"; pod: ObservedPod }
  | { kind: "pod-gone"; pod: ObservedPod }
  /** Kubernetes may have made the Pod all the same. It is then observed later. */
  | { kind: "pod-refused"; name: string; cause: string; retryAfterMs: number }
  /** Pods cannot be listed or watched. */
  | { kind: "pods-unknown"; cause: string };

export function applyPodEvent(scheduler: Scheduler, event: PodEvent, nowMs: number): void {
  const { pods } = scheduler;
  switch (event.kind) {
    case "pods-listed": {
      scheduler.podsUnknownReason = "";
      const listed = new Set(event.pods.map(({ name }) => name));
      const gone = [...pods.values()].filter(({ name, isObserved }) => isObserved && !listed.has(name));
      for (const pod of gone) forget(scheduler, pod, nowMs);
      for (const pod of event.pods) observe(scheduler, pod, nowMs);
      return;
    }
    case "pod-changed":
      return observe(scheduler, event.pod, nowMs);
    case "pod-gone":
      return forget(scheduler, event.pod, nowMs);
    case "pod-refused": {
      const pod = pods.get(event.name);
      const request = pod && !pod.isObserved ? scheduler.jobs.get(pod.jobId)?.podRequest : undefined;
      if (!request) return;
      // The job's other requests would meet the same refusal.
      for (const other of pods.values()) if (other.jobId === pod!.jobId && !other.isObserved) pods.delete(other.name);
      backOff(scheduler, request, event.cause, nowMs);
      request.retryAtMs = Math.max(request.retryAtMs, nowMs + event.retryAfterMs);
      return;
    }
    case "pods-unknown":
      scheduler.podsUnknownReason = event.cause;
  }
}

function backOff({ options }: Scheduler, request: PodRequest, lastFailure: string, nowMs: number): void {
  request.lastFailure = lastFailure;
  if (nowMs < request.retryAtMs) return;
  request.retryAtMs = nowMs + (options.leaseMs / 8) * 2 ** Math.min(request.failures, 5);
  request.failures++;
}

/** Records a Pod's state. If the Pod has just ended, so have its container and its worker. */
function observe(scheduler: Scheduler, observed: ObservedPod, nowMs: number): void {
  const before = scheduler.pods.get(observed.name);
  const { name, end } = observed;
  scheduler.pods.set(name, { ...observed, isObserved: true, isAbandoned: before?.isAbandoned ?? false });
  // Only a job that an application-master has driven can have a Pod.
  const job = scheduler.activate(observed.jobId);
  if (job?.podRequest && observed.deletionReason && !before?.isAbandoned)
    job.podRequest.lastFailure = `Pod ${name} ${observed.deletionReason}.`;
  if (!end || before?.end) return;

  const container = job?.containers.get(observed.containerId);
  if (job?.podRequest && container && !before?.isAbandoned) {
    const lastFailure = [`Pod ${name} ${end.message}.`, ...end.lastLogLines.slice(-1)].join(" ");
    if (container.state === "waiting") backOff(scheduler, job.podRequest, lastFailure, nowMs);
    else if (container.state === "granted" && container.worker!.name === name) {
      job.podRequest.lastFailure = lastFailure;
      container.state = "exited";
      container.exit = { ...end, message: `ended with its Pod, which ${end.message}` };
      scheduler.changed.jobs.add(job);
    }
  }
  const worker = scheduler.workers.get(name);
  if (worker) scheduler.removeWorker(worker);
}

function forget(scheduler: Scheduler, observed: ObservedPod, nowMs: number): void {
  const message = observed.deletionReason || "was deleted";
  const end = observed.end ?? { code: "FAILURE_CODE_STOPPED", message, lastLogLines: [] };
  observe(scheduler, { ...observed, end }, nowMs);
  scheduler.pods.delete(observed.name);
}

/** A Pod that has not been observed may never come, so it is only forgotten. If it does come, it is deleted then. */
function abandon(scheduler: Scheduler, pod: Pod): void {
  for (const container of scheduler.workers.get(pod.name)?.containers ?? []) scheduler.vacate(container);
  pod.isAbandoned = true;
  if (pod.isObserved) scheduler.effects.push({ kind: "delete-pod", name: pod.name });
  else scheduler.pods.delete(pod.name);
}

/** True if the container runs in this Pod, or could. */
function serves(pod: Pod, { state, worker, mayHavePod = false }: Container): boolean {
  if (state === "granted") return worker!.name === pod.name;
  return state === "waiting" && mayHavePod && !pod.end && !pod.deletionReason;
}

/** The containers for which a job would have Pods made, if its team's ceiling had room. It ends a pause that is over. */
export function lackingPods(job: Job, nowMs: number): Container[] {
  const request = job.podRequest!;
  if (nowMs >= request.retryAtMs) request.isBackingOff = false;
  return request.isBackingOff ? [] : job.inState("waiting").filter(({ mayHavePod }) => !mayHavePod);
}

/** Deletes the Pods that serve no container, and then grants or orders Pods for each job that wants them. */
export function schedulePods(scheduler: Scheduler, nowMs: number): void {
  const podOf = new Map<Container, Pod>();
  for (const pod of scheduler.pods.values()) {
    const job = scheduler.jobs.get(pod.jobId);
    // A new leader does not know which containers a job wants until its owner has said so.
    if (pod.isAbandoned || (job && job.minimum === undefined)) continue;
    const container = job?.containers.get(pod.containerId);
    if (container && !podOf.has(container) && serves(pod, container)) podOf.set(container, pod);
    else abandon(scheduler, pod);
  }
  for (const job of scheduler.jobs.values()) {
    if (job.podRequest) scheduler.setReason(job, grantPods(scheduler, job, podOf, nowMs));
  }
}

/**
 * Grants the containers whose Pods are ready, and a job's gang only as a whole. It orders the Pods that are missing,
 * and gives all back if they take too long. Returns why containers still wait.
 */
function grantPods(scheduler: Scheduler, job: Job, podOf: Map<Container, Pod>, nowMs: number): string {
  const { options, workers, effects } = scheduler;
  const request = job.podRequest!;
  const waiting = job.inState("waiting").filter(({ mayHavePod }) => mayHavePod);
  const live = job.live().length;
  const ready = waiting.flatMap((container) => {
    const worker = workers.get(podOf.get(container)?.name ?? "");
    return worker && takesContainers(worker, nowMs, options.leaseMs) ? [{ container, worker }] : [];
  });
  const needed = live > 0 ? 1 : Math.min(job.minimum ?? 0, job.containers.size);
  if (waiting.length === 0) request.sinceMs = undefined;
  if (ready.length > 0 && ready.length >= needed) {
    for (const { container, worker } of ready) scheduler.grant(container, worker);
    job.podRequest = new PodRequest(request.template, request.retryAtMs);
    return grantPods(scheduler, job, podOf, nowMs);
  }
  if (waiting.length === 0) return request.isBackingOff ? backingOffReason(scheduler, request) : job.ceilingReason;
  if (scheduler.podsUnknownReason) return `Waiting for Kubernetes. ${scheduler.podsUnknownReason}`;

  const { timeoutMs, random } = options.pods!;
  const stuck = waiting.map((container) => podOf.get(container)).find((pod) => pod?.notReadyReason);
  const lastFailure = stuck ? `Pod ${stuck.name} ${stuck.notReadyReason}.` : request.lastFailure;
  request.sinceMs ??= nowMs;
  if (nowMs - request.sinceMs >= timeoutMs) {
    for (const container of waiting) {
      container.mayHavePod = false;
      if (podOf.has(container)) abandon(scheduler, podOf.get(container)!);
    }
    // Two gangs that each hold what the other lacks must not come back at the same moment.
    const pauseMs = (timeoutMs / 4) * 2 ** Math.min(request.timeouts, 3) * (1 + random());
    request.timeouts++;
    Object.assign(request, { sinceMs: undefined, isBackingOff: true, retryAtMs: nowMs + pauseMs, lastFailure });
    return backingOffReason(scheduler, request);
  }

  for (const container of nowMs < request.retryAtMs ? [] : waiting) {
    if (podOf.has(container)) continue;
    const name = `${job.id}-${Math.floor(random() * 36 ** 8).toString(36)}`;
    const identity = { name, jobId: job.id, containerId: container.id };
    scheduler.pods.set(name, {
      ...identity,
      notReadyReason: "",
      deletionReason: "",
      isObserved: false,
      isAbandoned: false,
    });
    effects.push({
      kind: "create-pod",
      pod: { ...identity, template: request.template, resources: container.resources },
    });
  }
  const started = live > 0 ? `${live} of ${live + waiting.length}` : `${ready.length} of ${needed}`;
  return `Waiting for Pods: ${started} have started. ${lastFailure}`.trim();
}

function backingOffReason({ options }: Scheduler, { lastFailure }: PodRequest): string {
  const timeout = formatDuration(options.pods!.timeoutMs);
  return `Its Pods did not all start in ${timeout}, so it gave them back and will try again. ${lastFailure}`.trim();
}
