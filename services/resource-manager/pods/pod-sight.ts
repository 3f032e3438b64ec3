import type { V1ContainerStatus, V1Pod } from "@kubernetes/client-node";
import type { Exit } from "../../../proto/generated/index.js";
import type { PodSight } from "../scheduler/state.js";
import { containerAnnotation, jobLabel, workerIn } from "./pod-manifest.js";

const longestMessage = 600;
const keptLines = 10;

const quoted = (reason: string | undefined, message: string | undefined): string =>
  [reason, message?.trim().replace(/\.$/, "").slice(0, longestMessage)].filter(Boolean).join(": ");

function obstacleOf({ status }: V1Pod, containers: readonly V1ContainerStatus[]): string {
  const scheduled = status?.conditions?.find(({ type }) => type === "PodScheduled");
  if (scheduled?.status === "False") return `has no node (${quoted(scheduled.reason, scheduled.message)})`;
  const waiting = containers
    .map(({ state }) => state?.waiting)
    .find((each) => each?.reason && !["ContainerCreating", "PodInitializing"].includes(each.reason));
  return waiting ? `cannot start (${quoted(waiting.reason, waiting.message)})` : "";
}

/** Preemption, the draining of a node and the loss of one all set this condition before they delete a Pod. */
function leavingOf({ metadata, status }: V1Pod): string {
  if (!metadata?.deletionTimestamp) return "";
  const disruption = status?.conditions?.find(({ type, status }) => type === "DisruptionTarget" && status === "True");
  return disruption ? `was evicted (${quoted(disruption.reason, disruption.message)})` : "was deleted";
}

function endOf(pod: V1Pod, containers: readonly V1ContainerStatus[]): Exit | undefined {
  const { phase, reason, message } = pod.status ?? {};
  // A sidecar may keep a Pod running after its worker has ended.
  const own = containers.find(({ name }) => name === workerIn(pod.spec?.containers ?? [])?.name)?.state?.terminated;
  if (!own && phase !== "Failed" && phase !== "Succeeded") return undefined;
  const ended = own ?? containers.map(({ state }) => state?.terminated).find((each) => each?.exitCode);
  const lastLogLines = ended?.message?.trim().split("\n").slice(-keptLines) ?? [];
  const exit = (cause: string, code: Exit["code"] = "FAILURE_CODE_LOST"): Exit => ({
    cause,
    code,
    lastLogLines: lastLogLines.map((line) => line.slice(0, longestMessage)),
  });
  // The kubelet evicts a Pod that passes a limit of its own or starves its node, so the job may be the cause.
  if (reason === "Evicted") return exit(`was evicted (${quoted(undefined, message)})`);
  if (ended?.reason === "OOMKilled") return exit("ran out of memory (OOMKilled)", "FAILURE_CODE_OUT_OF_MEMORY");
  if (leavingOf(pod)) return exit(leavingOf(pod), "FAILURE_CODE_STOPPED");
  return exit(
    reason || !ended ? `failed (${quoted(reason ?? phase, message)})` : `exited with status ${ended.exitCode}`,
  );
}

/** What a Pod's status means for its container. */
export function sightOf(pod: V1Pod): PodSight {
  const { metadata, status } = pod;
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return {
    name: metadata!.name!,
    jobId: metadata!.labels?.[jobLabel] ?? "",
    containerId: metadata!.annotations?.[containerAnnotation] ?? "",
    obstacle: obstacleOf(pod, containers),
    leaving: leavingOf(pod),
    end: endOf(pod, containers),
  };
}
