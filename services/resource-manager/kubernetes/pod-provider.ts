import type { V1PodTemplateSpec } from "@kubernetes/client-node";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { LockstepError, messageOf } from "../../../sdk/errors.js";
import { keepRunning, pause, untilDone } from "../../../sdk/rpc/retry.js";
import { someOf } from "../../../sdk/wording.js";
import { warnSparingly } from "../../common/logging.js";
import type { PodEvent } from "../scheduler/pods.js";
import type { PodOrder } from "../scheduler/state.js";
import { ApiFailure, PodApi } from "./pod-api.js";
import { podFrom } from "./pod-manifest.js";
import { sightOf } from "./pod-sight.js";

const callsAtOnce = 8;
/** A gang's Pods are made from one reading of the templates. */
const templatesKeptMs = 2_000;
/** The least pause after a call that has failed. */
const restMs = 1_000;

export interface PodSettings {
  /** It must be this cluster's alone: any Pod of a job that the cluster does not know is deleted. */
  readonly namespace: string;
  /** For jobs that name none. */
  readonly defaultTemplate: string | undefined;
  readonly timeoutMs: number;
}

/** The scheduler, for as long as this replica leads. */
export interface PodTerm {
  readonly signal: AbortSignal;
  readonly handle: (event: PodEvent) => void;
  readonly isWanted: (name: string) => boolean;
  /** Asks the store. A leader that has been replaced unawares would take its successor's Pods for strays. */
  readonly isLeading: () => Promise<boolean>;
}

const retryAfterMs = (error: unknown): number => (error instanceof ApiFailure ? error.retryAfterMs : 0);

/** Carries out the scheduler's orders for Pods, and tells it what becomes of them. */
export class PodProvider {
  private readonly api: PodApi;
  private readonly limit = pLimit(callsAtOnce);
  private readonly warn: (error: unknown) => void;
  private templates: { read: Promise<Map<string, V1PodTemplateSpec>>; atMs: number } | undefined;

  constructor(
    readonly settings: PodSettings,
    private readonly log: Logger,
  ) {
    this.api = new PodApi(settings.namespace);
    this.warn = warnSparingly(log);
  }

  /** Rejects as "invalid" if there is none of that name. */
  async template(name: string, maxAgeMs = 0): Promise<V1PodTemplateSpec> {
    if (!this.templates || performance.now() - this.templates.atMs >= maxAgeMs) {
      this.templates = { read: this.api.templates(), atMs: performance.now() };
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
        await Promise.all([watching, pause(restMs, signal)]);
      } catch (error) {
        handle({ kind: "pods-unseen", cause: messageOf(error) });
        await this.rest(error, signal);
      }
    };
    void keepRunning(signal, listAndWatch, this.warn);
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
    void untilDone(
      signal,
      () => this.limit(attempt),
      () => undefined,
    );
  }

  private rest(error: unknown, signal: AbortSignal): Promise<void> {
    if (!signal.aborted) this.warn(error);
    return pause(Math.max(restMs, retryAfterMs(error)), signal);
  }
}
