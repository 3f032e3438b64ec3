// Carries out the scheduler's orders to create and delete Pods, and tells it what becomes of them.
import type { V1Pod, V1PodTemplateSpec } from "@kubernetes/client-node";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { LockstepError, messageOf } from "../../../base/errors.js";
import { keepTrying, type Timers } from "../../../base/retry.js";
import { someOf } from "../../../base/wording.js";
import { warnSparingly } from "../../../cluster/telemetry/logging.js";
import type { PodEvent } from "../scheduler/pods.js";
import type { PodOrder } from "../scheduler/state.js";
import { observePod, podFrom } from "./pod-manifest.js";

const callsAtOnce = 8;
/** A gang's Pods are made from one reading of the templates. */
const templatesKeptMs = 2_000;
/** The least pause after a call that has failed, and between two listings. */
const leastPauseMs = 1_000;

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
  /** The namespace must be this cluster's alone: any Pod of a job that the cluster does not know is deleted. */
  readonly namespace: string;
  /** The template for jobs that name none. */
  readonly defaultTemplate: string | undefined;
  /** How long a job's Pods may take to start. */
  readonly timeoutMs: number;
  /** @default the API server of the Kubernetes cluster that this process runs in, or that KUBECONFIG names */
  readonly api?: PodApi;
}

/** The scheduler, for as long as this replica leads. */
export interface PodScheduler {
  readonly signal: AbortSignal;
  readonly handle: (event: PodEvent) => void;
  readonly isWanted: (name: string) => boolean;
  /** Asks the store, since a leader that has been replaced without knowing it would delete its successor's Pods. */
  readonly isLeading: () => Promise<boolean>;
}

const retryAfterMs = (error: unknown): number => (error instanceof PodApiError ? error.retryAfterMs : 0);

export class PodProvider {
  private readonly limit = pLimit(callsAtOnce);
  private readonly warn: (error: unknown) => void;
  private templates: { read: Promise<Map<string, V1PodTemplateSpec>>; atMs: number } | undefined;

  constructor(
    private readonly world: Timers,
    private readonly api: PodApi,
    readonly settings: PodSettings,
    private readonly log: Logger,
  ) {
    this.warn = warnSparingly(log);
  }

  /** The template of that name, as it was at most `maxAgeMs` ago. Rejects as "invalid" if there is none. */
  async template(
    name: string,
    maxAgeMs = 0,
    mayName: (name: string) => boolean = () => true,
  ): Promise<V1PodTemplateSpec> {
    if (!this.templates || this.world.clock.now() - this.templates.atMs >= maxAgeMs) {
      this.templates = { read: this.api.templates(), atMs: this.world.clock.now() };
    }
    const all = await this.templates.read;
    if (all.has(name)) return all.get(name)!;
    const others = someOf([...all.keys()].filter(mayName), 10) || "none";
    const where = `The namespace ${this.settings.namespace} has ${others}`;
    throw new LockstepError("invalid", `There is no Pod template ${JSON.stringify(name)}. ${where}.`);
  }

  follow({ signal, handle }: PodScheduler): void {
    const keepWatching = async (): Promise<void> => {
      while (!signal.aborted) {
        try {
          const { pods, version } = await this.api.list();
          handle({ kind: "pods-listed", pods: pods.map(observePod) });
          const watching = this.api.watch(version, signal, (pod, isGone) =>
            handle({ kind: isGone ? "pod-gone" : "pod-changed", pod: observePod(pod) }),
          );
          await Promise.all([watching, this.world.clock.sleep(leastPauseMs, signal)]);
        } catch (error) {
          handle({ kind: "pods-unknown", cause: messageOf(error) });
          await this.pauseAfter(error, signal);
        }
      }
    };
    void keepTrying(this.world, signal, keepWatching, this.warn);
  }

  create(order: PodOrder, { signal, handle, isWanted }: PodScheduler): void {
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

  delete(name: string, { signal, isLeading }: PodScheduler): void {
    const attempt = async (): Promise<void> => {
      try {
        if (signal.aborted || !(await isLeading())) return;
        await this.api.delete(name);
        this.log.info({ pod: name }, "Deleted a Pod.");
      } catch (error) {
        // The pause counts against `callsAtOnce`, so that the other calls slow down too.
        await this.pauseAfter(error, signal);
        throw error;
      }
    };
    const attemptInTurn = (): Promise<void> => this.limit(attempt);
    void keepTrying(this.world, signal, attemptInTurn, () => undefined);
  }

  private pauseAfter(error: unknown, signal: AbortSignal): Promise<void> {
    if (!signal.aborted) this.warn(error);
    return this.world.clock.sleep(Math.max(leastPauseMs, retryAfterMs(error)), signal);
  }
}
