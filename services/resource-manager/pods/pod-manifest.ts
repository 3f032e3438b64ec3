import type { V1Container, V1Pod, V1PodTemplateSpec, V1ResourceRequirements } from "@kubernetes/client-node";
import type { Resources } from "../../../proto/generated/index.js";
import type { PodOrder } from "../scheduler/state.js";

export const jobLabel = "lockstep/job";
/** A container's id is not always fit for a label. */
export const containerAnnotation = "lockstep/container";

/** For the worker beside the container. It also lets the worker, which gives the better message, act before the kernel. */
const workerBytes = 256 * 2 ** 20;

export const workerIn = (containers: readonly V1Container[]): V1Container | undefined =>
  containers.find(({ name }) => name === "worker") ?? containers[0];

/** What the job does not say stays as the template has it, such as a GPU, or the memory of a job without --memory. */
function resourcesFor({ cores, memoryBytes }: Resources, given: V1ResourceRequirements = {}): V1ResourceRequirements {
  const cpu = { cpu: String(cores) };
  const memory = memoryBytes > 0 && { memory: String(memoryBytes + workerBytes) };
  return {
    ...given,
    requests: { ...given.requests, ...cpu, ...memory },
    limits: { ...given.limits, ...(given.limits?.cpu && cpu), ...memory },
  };
}

/** The operator's template, as a worker with room for one container. Nothing in it but sizes comes from the job. */
export function podFrom(template: V1PodTemplateSpec, { name, jobId, containerId, resources }: PodOrder): V1Pod {
  const { metadata, spec } = template;
  const worker = workerIn(spec!.containers)!;
  const settings = {
    LOCKSTEP_NAME: name,
    LOCKSTEP_POD_OF_JOB: jobId,
    LOCKSTEP_CORES: String(resources.cores),
    LOCKSTEP_POOL: "1",
    ...(resources.memoryBytes > 0 && { LOCKSTEP_MEMORY: String(resources.memoryBytes) }),
  };
  const sized: V1Container = {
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
