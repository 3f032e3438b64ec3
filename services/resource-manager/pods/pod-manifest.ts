// Translates between the scheduler and Kubernetes' Pod objects: the manifest of a Pod, and what its status means.
import type * as k8s from "@kubernetes/client-node";
import { limits } from "../../../base/limits.js";
import { parseSize } from "../../../base/quantities.js";
import type { Exit, Resources } from "../../../proto/generated/index.js";
import type { ObservedPod, PodOrder } from "../scheduler/state.js";

export const jobLabel = "lockstep/job";
/** This is an annotation because a container's id is not always a valid label. */
export const containerAnnotation = "lockstep/container";

/** A Pod's memory beyond its container's. It lets the worker enforce --memory, and say so, before the kernel does. */
const workerBytes = limits.workerReserveBytes;
const longestMessage = 600;
const keptLines = 10;

const workerIn = (containers: readonly k8s.V1Container[]): k8s.V1Container | undefined =>
  containers.find(({ name }) => name === "worker") ?? containers[0];

/** What the job does not say stays as the template has it, such as a GPU, or the memory of a job without --memory. */
function resourcesFor(
  { cores, memoryBytes }: Resources,
  given: k8s.V1ResourceRequirements = {},
): k8s.V1ResourceRequirements {
  const cpu = { cpu: String(cores) };
  const memory = memoryBytes > 0 && { memory: String(memoryBytes + workerBytes) };
  return {
    ...given,
    requests: { ...given.requests, ...cpu, ...memory },
    limits: { ...given.limits, ...(given.limits?.cpu && cpu), ...memory },
  };
}

/**
 * What a Pod's worker offers, all of which its one container gets. It is undefined where the worker can tell by itself.
 * Without a limit, a worker would take its whole node for its own, so it is held to the Pod's request.
 */
function offerOf({ memoryBytes }: Resources, { resources, env }: k8s.V1Container): number | undefined {
  if (memoryBytes > 0) return memoryBytes;
  if (resources?.limits?.memory || env?.some(({ name }) => name === "LOCKSTEP_MEMORY")) return undefined;
  const requestedBytes = parseSize(resources?.requests?.memory ?? "");
  return requestedBytes && Math.max(requestedBytes - workerBytes, limits.minContainerBytes);
}

/** The operator's template, as a worker with room for one container. Nothing in it but sizes comes from the job. */
export function podFrom(template: k8s.V1PodTemplateSpec, { name, jobId, containerId, resources }: PodOrder): k8s.V1Pod {
  const { metadata, spec } = template;
  const worker = workerIn(spec!.containers)!;
  const offerBytes = offerOf(resources, worker);
  const settings = {
    LOCKSTEP_NAME: name,
    LOCKSTEP_POD_OF_JOB: jobId,
    LOCKSTEP_CORES: String(resources.cores),
    LOCKSTEP_POOL: "1",
    ...(offerBytes && { LOCKSTEP_MEMORY: String(offerBytes) }),
  };
  const sized: k8s.V1Container = {
    ...worker,
    env: [
      ...(worker.env ?? []).filter((variable) => !Object.hasOwn(settings, variable.name)),
      ...Object.entries(settings).map(([name, value]) => ({ name, value })),
    ],
    resources: resourcesFor(resources, worker.resources),
    terminationMessagePolicy: "FallbackToLogsOnError",
  };
  return {
    metadata: {
      name,
      labels: { ...metadata?.labels, [jobLabel]: jobId },
      annotations: { ...metadata?.annotations, [containerAnnotation]: containerId },
    },
    spec: {
      ...spec,
      restartPolicy: "Never",
      containers: spec!.containers.map((container) => (container === worker ? sized : container)),
    },
  };
}

const describeCause = (reason: string | undefined, message: string | undefined): string =>
  [reason, message?.trim().replace(/\.$/, "").slice(0, longestMessage)].filter(Boolean).join(": ");

function notReadyReasonOf({ status }: k8s.V1Pod, containers: readonly k8s.V1ContainerStatus[]): string {
  const scheduled = status?.conditions?.find(({ type }) => type === "PodScheduled");
  if (scheduled?.status === "False") return `has no node (${describeCause(scheduled.reason, scheduled.message)})`;
  const waiting = containers
    .map(({ state }) => state?.waiting)
    .find((each) => each?.reason && !["ContainerCreating", "PodInitializing"].includes(each.reason));
  return waiting ? `cannot start (${describeCause(waiting.reason, waiting.message)})` : "";
}

/** Preemption, the draining of a node and the loss of one all set this condition before they delete a Pod. */
function deletionReasonOf({ metadata, status }: k8s.V1Pod): string {
  if (!metadata?.deletionTimestamp) return "";
  const disruption = status?.conditions?.find(({ type, status }) => type === "DisruptionTarget" && status === "True");
  return disruption ? `was evicted (${describeCause(disruption.reason, disruption.message)})` : "was deleted";
}

function endOf(pod: k8s.V1Pod, containers: readonly k8s.V1ContainerStatus[]): Exit | undefined {
  const { phase, reason, message } = pod.status ?? {};
  // A sidecar may keep a Pod running after its worker has ended.
  const own = containers.find(({ name }) => name === workerIn(pod.spec?.containers ?? [])?.name)?.state?.terminated;
  if (!own && phase !== "Failed" && phase !== "Succeeded") return undefined;
  const ended = own ?? containers.map(({ state }) => state?.terminated).find((each) => each?.exitCode);
  const lastLogLines = ended?.message?.trim().split("\n").slice(-keptLines) ?? [];
  const exit = (message: string, code: Exit["code"] = "FAILURE_CODE_LOST"): Exit => ({
    message,
    code,
    lastLogLines: lastLogLines.map((line) => line.slice(0, longestMessage)),
  });
  // The kubelet evicts a Pod that passes a limit of its own or starves its node, so the job may be the cause.
  if (reason === "Evicted") return exit(`was evicted (${describeCause(undefined, message)})`);
  if (ended?.reason === "OOMKilled") return exit("ran out of memory (OOMKilled)", "FAILURE_CODE_OUT_OF_MEMORY");
  if (deletionReasonOf(pod)) return exit(deletionReasonOf(pod), "FAILURE_CODE_STOPPED");
  return exit(
    reason || !ended ? `failed (${describeCause(reason ?? phase, message)})` : `exited with status ${ended.exitCode}`,
  );
}

/** What a Pod's status means for its container. */
export function observePod(pod: k8s.V1Pod): ObservedPod {
  const { metadata, status } = pod;
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return {
    name: metadata!.name!,
    jobId: metadata!.labels?.[jobLabel] ?? "",
    containerId: metadata!.annotations?.[containerAnnotation] ?? "",
    notReadyReason: notReadyReasonOf(pod, containers),
    deletionReason: deletionReasonOf(pod),
    end: endOf(pod, containers),
  };
}
