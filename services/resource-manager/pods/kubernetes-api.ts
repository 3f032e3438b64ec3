// The only module that calls Kubernetes. deploy/kubernetes/base/rbac.yaml allows these calls and no others.
import * as k8s from "@kubernetes/client-node";
import { LockstepError, messageOf } from "../../../base/errors.js";
import { childScope, onAbort } from "../../../base/scope.js";
import { jobLabel } from "./pod-manifest.js";
import { PodApiError } from "./pod-provider.js";

/** The library sets no deadline on anything. */
const callTimeoutMs = 15_000;
const watchSeconds = 60;
const podsPerPage = 500;
const longestMessage = 1_000;
const longestRetryAfterMs = 60_000;

const unauthorized =
  "it does not accept the resource-manager's credentials. Check the token of its service account, or the user in KUBECONFIG";

/** The API server answers with a Status in JSON. A proxy before it may answer with any text. */
function statusIn(body: unknown): Pick<k8s.V1Status, "message" | "reason"> {
  const text = typeof body === "string" ? body.trim() : "";
  try {
    const { message, reason } = JSON.parse(text) as k8s.V1Status;
    return { message: typeof message === "string" ? message : text, reason };
  } catch {
    return { message: text };
  }
}

function refusal(action: string, status: number, body: unknown, retryAfterMs = 0): PodApiError {
  const { message, reason } = statusIn(body);
  const detail =
    status === 401 ? unauthorized : message?.slice(0, longestMessage).replace(/\.$/, "") || "no reason given";
  return new PodApiError(`Kubernetes refuses to ${action} (${status}): ${detail}.`, status, reason, retryAfterMs);
}

function failure(action: string, error: unknown): PodApiError {
  if (error instanceof k8s.ApiException) {
    const { code, body, headers } = error as k8s.ApiException<unknown>;
    return refusal(action, code, body, Math.min(1000 * (Number(headers["retry-after"]) || 0), longestRetryAfterMs));
  }
  // A watch that is refused gives a plain error with the status.
  const { statusCode } = error as { statusCode?: number };
  return statusCode
    ? refusal(action, statusCode, messageOf(error))
    : new PodApiError(`Cannot ${action}: ${messageOf(error)}.`);
}

const withDeadline: k8s.ConfigurationOptions = {
  middlewareMergeStrategy: "append",
  middleware: [
    {
      pre(request) {
        request.setSignal(AbortSignal.timeout(callTimeoutMs));
        return new k8s.Observable(Promise.resolve(request));
      },
      post: (response) => new k8s.Observable(Promise.resolve(response)),
    },
  ],
};

const callApi = <Value>(action: string, call: Promise<Value>): Promise<Value> =>
  call.catch((error: unknown) => Promise.reject(failure(action, error)));

const ignoring =
  (status: number, reason?: string) =>
  (error: PodApiError): undefined | Promise<never> =>
    error.status === status && (reason === undefined || error.reason === reason) ? undefined : Promise.reject(error);

export class KubernetesApi {
  private readonly config = new k8s.KubeConfig();
  private readonly core: k8s.CoreV1Api;

  /** The client acts as the Pod's service account, or as KUBECONFIG says. */
  constructor(readonly namespace: string) {
    try {
      if (process.env.KUBERNETES_SERVICE_HOST && !process.env.KUBECONFIG) this.config.loadFromCluster();
      else if (process.env.KUBECONFIG) this.config.loadFromDefault();
      else throw new Error("this is no Pod, and KUBECONFIG is not set");
      this.core = this.config.makeApiClient(k8s.CoreV1Api);
    } catch (error) {
      throw new LockstepError("invalid", `--pod-namespace needs a way to Kubernetes: ${messageOf(error)}.`);
    }
  }

  async templates(): Promise<Map<string, k8s.V1PodTemplateSpec>> {
    const request = { namespace: this.namespace };
    const { items } = await callApi("list Pod templates", this.core.listNamespacedPodTemplate(request, withDeadline));
    return new Map(items.map(({ metadata, template }) => [metadata!.name!, template!]));
  }

  /** A Pod's name is random, so one that exists is from an earlier try. Any other 409, as under a quota, has made none. */
  async create(body: k8s.V1Pod): Promise<void> {
    const request = { namespace: this.namespace, body };
    await callApi("create a Pod", this.core.createNamespacedPod(request, withDeadline)).catch(
      ignoring(409, "AlreadyExists"),
    );
  }

  async delete(name: string): Promise<void> {
    const request = { namespace: this.namespace, name };
    await callApi("delete a Pod", this.core.deleteNamespacedPod(request, withDeadline)).catch(ignoring(404));
  }

  async list(): Promise<{ pods: k8s.V1Pod[]; version: string }> {
    const pods: k8s.V1Pod[] = [];
    for (let _continue: string | undefined; ;) {
      const request = { namespace: this.namespace, labelSelector: jobLabel, limit: podsPerPage, _continue };
      const { items, metadata } = await callApi("list Pods", this.core.listNamespacedPod(request, withDeadline));
      pods.push(...items);
      if (!metadata?._continue) return { pods, version: metadata!.resourceVersion! };
      if (metadata._continue === _continue)
        throw new PodApiError("Cannot list Pods: Kubernetes gives the same page again.");
      _continue = metadata._continue;
    }
  }

  /**
   * A watch is also over when its version has expired, or its connection has died in silence, so the caller must list
   * the Pods again after each.
   */
  watch(version: string, signal: AbortSignal, changed: (pod: k8s.V1Pod, isGone: boolean) => void): Promise<void> {
    const over = childScope(signal);
    const overdue = setTimeout(() => over.abort(), 1000 * watchSeconds + callTimeoutMs);
    return new Promise<void>((resolve, reject) => {
      onAbort(over.signal, resolve);
      const onEvent = (type: string, pod: k8s.V1Pod): void => {
        if (type === "ERROR") over.abort();
        else if (type !== "BOOKMARK" && !over.signal.aborted) changed(pod, type === "DELETED");
      };
      const onEnd = (error: { statusCode?: number } | null): void =>
        error && error.statusCode !== 410 ? reject(failure("watch Pods", error)) : resolve();
      const query = { labelSelector: jobLabel, resourceVersion: version, timeoutSeconds: watchSeconds };
      new k8s.Watch(this.config)
        .watch(`/api/v1/namespaces/${this.namespace}/pods`, query, onEvent, onEnd)
        .then((request) => onAbort(over.signal, () => request.abort()), reject);
    }).finally(() => {
      clearTimeout(overdue);
      over.abort();
    });
  }
}
