import type { Logger } from "pino";
import type * as Proto from "../../proto/generated/index.js";
import { resourceService } from "../../proto/schema.js";
import { hasCode, LockstepError } from "../../sdk/errors.js";
import type { Link } from "../../sdk/rpc/transport.js";
import type { LeaseSession } from "../common/lease.js";
import { warnSparingly } from "../common/logging.js";
import type { Session } from "../common/rpc-server.js";
import { onAbort } from "../../base/scope.js";
import { keepTrying, type Timers } from "../../base/retry.js";

export type Stream = Session<"container", Proto.AttachResponseInit>;

/** What drives one job, of whichever kind. */
export interface Driver {
  /** Returns the function that takes the container's reports. */
  attach(stream: Stream): (report: Proto.AttachRequest) => void;
}

export interface LinksContext {
  readonly world: Timers;
  readonly resourceManager: Link;
  readonly leaseSession: LeaseSession;
  readonly adoption: Adoption;
}

/** One application-master's time as a job's owner. */
export interface Adoption {
  readonly number: number;
  /** To be called on hearing of a later adoption. It ends this one. */
  readonly outranked: () => void;
}

export type MarketEvent =
  | { kind: "resource-manager-connected" }
  | { kind: "resource-manager-away" }
  | { kind: "allocation"; allocation: Proto.AllocateResponse };

export const notOwned = (jobId: string): LockstepError =>
  new LockstepError("unavailable", `This application-master does not own job ${jobId}.`);

/** One job's streams to the resource-manager and to its containers, until `signal` aborts. */
export class JobLinks {
  /** What is said while there is no stream is dropped. */
  tellResourceManager: (request: Proto.AllocateRequestInit) => void = () => undefined;
  /** The highest term of a resource-manager that has answered. */
  private term = 0;
  private readonly failed: (error: unknown) => void;
  private readonly streams = new Map<string, Stream>();

  constructor(
    private readonly context: LinksContext,
    private readonly jobId: string,
    log: Logger,
    private readonly signal: AbortSignal,
  ) {
    const warn = warnSparingly(log);
    this.failed = (error) => (hasCode(error, "already-exists") ? context.adoption.outranked() : warn(error));
    onAbort(signal, () => {
      for (const stream of this.streams.values()) stream.end(notOwned(jobId));
    });
  }

  /** Registers with whichever resource-manager leads, again and again. */
  connect(handle: (event: MarketEvent) => void): void {
    const failed = (error: unknown): void => {
      // "not-found" says that the job has ended, and that its znode is about to go.
      if (!hasCode(error, "not-found")) this.failed(error);
    };
    void keepTrying(this.context.world, this.signal, () => this.allocate(handle), failed);
  }

  /** Takes a container's stream in place of any earlier one, and returns the container's id. */
  admit(stream: Stream): string {
    const container = stream.caller.containerId;
    this.streams.get(container)?.end(new LockstepError("unavailable", "The container has opened another stream."));
    this.streams.set(container, stream);
    onAbort(stream.signal, () => this.streams.delete(container));
    return container;
  }

  tellContainer(container: string, response: Proto.AttachResponseInit): void {
    this.streams.get(container)?.send(response);
  }

  async finish(ending: Proto.FinishJobRequestInit): Promise<void> {
    const request = { ...ending, ...this.identity() };
    const call = (): Promise<unknown> => this.context.resourceManager.call(resourceService.FinishJob, request);
    await keepTrying(this.context.world, this.signal, call, this.failed);
  }

  private identity(): { jobId: string; lease: string; adoption: number } {
    return { jobId: this.jobId, lease: this.context.leaseSession.lease, adoption: this.context.adoption.number };
  }

  private async allocate(handle: (event: MarketEvent) => void): Promise<void> {
    try {
      await this.context.resourceManager.session(resourceService.Allocate, this.signal, {
        opened: (send) => {
          this.tellResourceManager = send;
          send({ registration: { ...this.identity(), term: this.term } });
          handle({ kind: "resource-manager-connected" });
        },
        received: (allocation) => {
          this.term = allocation.term!;
          handle({ kind: "allocation", allocation });
        },
      });
    } finally {
      handle({ kind: "resource-manager-away" });
    }
  }
}
