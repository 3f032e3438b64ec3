import type { V1Pod, V1PodTemplateSpec } from "@kubernetes/client-node";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { LockstepError, messageOf } from "../../../sdk/errors.js";
import { someOf } from "../../../sdk/wording.js";
import { warnSparingly } from "../../common/logging.js";
import type { PodEvent } from "../scheduler/pods.js";
import type { PodOrder } from "../scheduler/state.js";
import { podFrom } from "./pod-manifest.js";
import { sightOf } from "./pod-sight.js";
import { keepTrying, type Timers } from "../../../base/retry.js";

const callsAtOnce = 8;
/** A gang's Pods are made from one reading of the templates. */
const templatesKeptMs = 2_000;
/** The least pause after a call that has failed. */
const restMs = 1_000;

/** The calls to Kubernetes, within one namespace. Each rejects with a `PodApiError`. */
export interface PodApi {
  /** The Pod templates, by name. */
  templates(): Promise<Map<string, V1PodTemplateSpec>>;
  /** It succeeds if a Pod of that name exists already. */
  create(pod: V1Pod): Promise<void>;
  /** It succeeds if there is no such Pod. */
  delete(name: string): Promise<void>;
  /** The Pods of all jobs, and the version from which to watch them. */
  list(): Promise<{ pods: V1Pod[]; version: string }>;
  /** Reports each change after `version`, and resolves when the watch is over or `signal` aborts. */
  watch(version: string, signal: AbortSignal, changed: (pod: V1Pod, isGone: boolean) => void): Promise<void>;
}

/** A call that has failed. Without a `status`, nobody answered. `reason` is Kubernetes' code, such as "AlreadyExists". */
export class PodApiError extends LockstepError {
  constructor(
    message: string,
    readonly status?: number,
    readonly reason?: string,
    readonly retryAfterMs = 0,
  ) {
    super("unavailable", message);
  }
}

export interface PodSettings {
  /** It must be this cluster's alone: any Pod of a job that the cluster does not know is deleted. */
  readonly namespace: string;
  /** For jobs that name none. */
  readonly defaultTemplate: string | undefined;
  readonly timeoutMs: number;
  /** @default the API server of the Kubernetes cluster that this process runs in, or that KUBECONFIG names */
  readonly api?: PodApi;
}

/** The scheduler, for as long as this replica leads. */
export interface PodTerm {
  readonly signal: AbortSignal;
  readonly handle: (event: PodEvent) => void;
  readonly isWanted: (name: string) => boolean;
  /** Asks the store. A leader that has been replaced unawares would take its successor's Pods for strays. */
  readonly isLeading: () => Promise<boolean>;
}

const retryAfterMs = (error: unknown): number => (error instanceof PodApiError ? error.retryAfterMs : 0);

/** Carries out the scheduler's orders for Pods, and tells it what becomes of them. */
export class PodProvider {
  private readonly limit = pLimit(callsAtOnce);
  private readonly warn: (error: unknown) => void;
  private templates: { read: Promise<Map<string, V1PodTemplateSpec>>; atMs: number } | undefined;

  private constructor(
    private readonly world: Timers,
    private readonly api: PodApi,
    readonly settings: PodSettings,
    private readonly log: Logger,
  ) {
    this.warn = warnSparingly(log);
  }

  /** The Kubernetes client is slow to load, so only a resource-manager that uses it imports it. */
  static async open(world: Timers, settings: PodSettings, log: Logger): Promise<PodProvider> {
    const api = settings.api ?? new (await import("../kubernetes/pod-api.js")).PodApi(settings.namespace);
    return new PodProvider(world, api, settings, log);
  }

  /** Rejects as "invalid" if there is none of that name. */
  async template(name: string, maxAgeMs = 0): Promise<V1PodTemplateSpec> {
    if (!this.templates || this.world.clock.now() - this.templates.atMs >= maxAgeMs) {
      this.templates = { read: this.api.templates(), atMs: this.world.clock.now() };
    }
    const all = await this.templates.read;
    if (all.has(name)) return all.get(name)!;
    const others = all.size > 0 ? someOf([...all.keys()], 10) : "none";
    const where = `The namespace ${this.settings.namespace} has ${others}`;
    throw new LockstepError("invalid", `There is no Pod template ${JSON.stringify(name)}. ${where}.`);
  }

  follow({ signal, handle }: PodTerm): void {
    const listAndWatch = async (): Promise<void> => {
      try {
        const { pods, version } = await this.api.list();
        handle({ kind: "pods-listed", pods: pods.map(sightOf) });
        const watching = this.api.watch(version, signal, (pod, isGone) =>
          handle({ kind: isGone ? "pod-gone" : "pod-changed", pod: sightOf(pod) }),
        );
        await Promise.all([watching, this.world.clock.sleep(restMs, signal)]);
      } catch (error) {
        handle({ kind: "pods-unseen", cause: messageOf(error) });
        await this.rest(error, signal);
      }
    };
    const keepWatching = async (): Promise<void> => {
      while (!signal.aborted) await listAndWatch();
    };
    void keepTrying(this.world, signal, keepWatching, this.warn);
  }

  create(order: PodOrder, { signal, handle, isWanted }: PodTerm): void {
    const { name, jobId, containerId } = order;
    void this.limit(async () => {
      try {
        const template = await this.template(order.template, templatesKeptMs);
        if (signal.aborted || !isWanted(name)) return;
        await this.api.create(podFrom(template, order));
        this.log.info({ pod: name, jobId, containerId }, "Created a Pod.");
      } catch (error) {
        this.log.warn({ jobId }, messageOf(error));
        handle({ kind: "pod-refused", name, cause: messageOf(error), retryAfterMs: retryAfterMs(error) });
      }
    });
  }

  delete(name: string, { signal, isLeading }: PodTerm): void {
    const attempt = async (): Promise<void> => {
      try {
        if (signal.aborted || !(await isLeading())) return;
        await this.api.delete(name);
        this.log.info({ pod: name }, "Deleted a Pod.");
      } catch (error) {
        // The pause holds one of the few places, which slows the other calls too.
        await this.rest(error, signal);
        throw error;
      }
    };
    void keepTrying(
      this.world,
      signal,
      () => this.limit(attempt),
      () => undefined,
    );
  }

  private rest(error: unknown, signal: AbortSignal): Promise<void> {
    if (!signal.aborted) this.warn(error);
    return this.world.clock.sleep(Math.max(restMs, retryAfterMs(error)), signal);
  }
}
