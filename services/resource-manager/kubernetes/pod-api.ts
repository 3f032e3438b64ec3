// The only module that calls Kubernetes. deploy/kubernetes/base/rbac.yaml allows these calls and no others.
import * as k8s from "@kubernetes/client-node";
import { LockstepError, messageOf } from "../../../sdk/errors.js";
import { childScope, onAbort } from "../../common/scope.js";
import { jobLabel } from "./pod-manifest.js";

/** The library sets no deadline on anything. */
const callTimeoutMs = 15_000;
const watchSeconds = 60;
const podsPerPage = 500;

/** A call that has failed. Without a `status`, nobody answered. */
export class ApiFailure extends LockstepError {
  constructor(
    message: string,
    readonly status?: number,
    readonly retryAfterMs = 0,
  ) {
    super("unavailable", message);
  }
}

function failure(deed: string, error: unknown): ApiFailure {
  if (!(error instanceof k8s.ApiException)) return new ApiFailure(`Cannot ${deed}: ${messageOf(error)}.`);
  const { code, body, headers } = error as k8s.ApiException<unknown>;
  const isStatus = headers["content-type"]?.startsWith("application/json");
  const said = isStatus ? (JSON.parse(String(body)) as k8s.V1Status).message : String(body).trim();
  const message = `Kubernetes refuses to ${deed} (${code}): ${said?.replace(/\.$/, "")}.`;
  return new ApiFailure(message, code, 1000 * (Number(headers["retry-after"]) || 0));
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

const doing = <Value>(deed: string, call: Promise<Value>): Promise<Value> =>
  call.catch((error: unknown) => Promise.reject(failure(deed, error)));

const unless =
  (status: number) =>
  (error: ApiFailure): undefined | Promise<never> =>
    error.status === status ? undefined : Promise.reject(error);

export class PodApi {
  private readonly config = new k8s.KubeConfig();
  private readonly core: k8s.CoreV1Api;

  /** It acts as the Pod's service account, or as KUBECONFIG says. */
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

  /** By name. */
  async templates(): Promise<Map<string, k8s.V1PodTemplateSpec>> {
    const request = { namespace: this.namespace };
    const { items } = await doing("list Pod templates", this.core.listNamespacedPodTemplate(request, withDeadline));
    return new Map(items.map(({ metadata, template }) => [metadata!.name!, template!]));
  }

  async create(body: k8s.V1Pod): Promise<void> {
    const request = { namespace: this.namespace, body };
    await doing("create a Pod", this.core.createNamespacedPod(request, withDeadline)).catch(unless(409));
  }

  async delete(name: string): Promise<void> {
    const request = { namespace: this.namespace, name };
    await doing("delete a Pod", this.core.deleteNamespacedPod(request, withDeadline)).catch(unless(404));
  }

  /** The Pods of all jobs, and the version from which to watch them. */
  async list(): Promise<{ pods: k8s.V1Pod[]; version: string }> {
    const pods: k8s.V1Pod[] = [];
    for (let _continue: string | undefined; ;) {
      const request = { namespace: this.namespace, labelSelector: jobLabel, limit: podsPerPage, _continue };
      const { items, metadata } = await doing("list Pods", this.core.listNamespacedPod(request, withDeadline));
      pods.push(...items);
      if (!(_continue = metadata?._continue)) return { pods, version: metadata!.resourceVersion! };
    }
  }

  /**
   * Tells each change after `version`, and resolves when the watch is over. That includes one whose version has expired,
   * and one on a connection that has died in silence, so the caller must list again.
   */
  watch(version: string, signal: AbortSignal, changed: (pod: k8s.V1Pod, isGone: boolean) => void): Promise<void> {
    const over = childScope(signal);
    const overdue = setTimeout(() => over.abort(), 1000 * watchSeconds + callTimeoutMs);
    return new Promise<void>((resolve, reject) => {
      onAbort(over.signal, resolve);
      const heard = (type: string, pod: k8s.V1Pod): void => {
        if (type === "ERROR") over.abort();
        else if (type !== "BOOKMARK" && !over.signal.aborted) changed(pod, type === "DELETED");
      };
      const ended = (error: { statusCode?: number } | null): void =>
        error && error.statusCode !== 410 ? reject(failure("watch Pods", error)) : resolve();
      const query = { labelSelector: jobLabel, resourceVersion: version, timeoutSeconds: watchSeconds };
      new k8s.Watch(this.config)
        .watch(`/api/v1/namespaces/${this.namespace}/pods`, query, heard, ended)
        .then((request) => onAbort(over.signal, () => request.abort()), reject);
    }).finally(() => (clearTimeout(overdue), over.abort()));
  }
}
