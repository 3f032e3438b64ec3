// A container's side of one epoch's barrier: it computes each release, sends the arrival and, where the master is,
// answers each delivery. `step` is the pure protocol, and `SuperstepDriver` connects it to the job's code.
//
// In a container with one thread, the driver runs on that thread, since hops between threads would be half of an empty
// superstep. Otherwise it runs on the main thread. Either way it deals with the main thread in the same messages.
import { hasCode } from "../../base/errors.js";
import { keepTrying } from "../../base/retry.js";
import type { Credentials } from "../../cluster/credentials.js";
import { failureOf } from "../../engine/runtime/job-failure.js";
import type * as Proto from "../../proto/generated/index.js";
import { barrierService } from "../../proto/schema.js";
import { CommitFlags } from "../commit/machine.js";
import type { ThreadWorld } from "../platform.js";
import { largeSnapshotOf, type Restored, type TimedAnswer } from "../threads/protocol.js";
import { decodeDelivery, encodeArrival, type Arrival, type Delivery, type Release } from "./messages.js";

export interface Participant {
  isComputing: boolean;
  /** The latest superstep that it has heard of. */
  released: number;
  /** Only under a partial barrier can a release come while an earlier superstep is being computed. */
  next: Release | undefined;
  /** The latest superstep that its master has been given. */
  delivered: number;
  lastArrival: Proto.Arrival;
  lastAnswer: Release | undefined;
}

export type Event =
  /** It has a new stream to the barrier, and what it sent before may be lost. */
  | { kind: "connected" }
  | { kind: "released"; release: Release }
  | { kind: "computed"; arrival: Proto.Arrival }
  | { kind: "delivered"; delivery: Proto.Delivery }
  /** The master, which is in this container, starts the next superstep. */
  | { kind: "answered"; release: Release };

export type Effect =
  | { kind: "send"; request: { arrival: Proto.Arrival } | { release: Release } }
  | { kind: "compute"; release: Release }
  | { kind: "update"; delivery: Proto.Delivery };

/** @param loaded The arrival of superstep -1, which is the loading. */
export function createParticipant(loaded: Proto.Arrival): Participant {
  return {
    isComputing: false,
    released: -1,
    next: undefined,
    delivered: -2,
    lastArrival: loaded,
    lastAnswer: undefined,
  };
}

/** Repeated messages are harmless, in both directions. */
export function step(participant: Participant, event: Event): Effect[] {
  switch (event.kind) {
    case "connected": {
      const { lastAnswer: release, lastArrival: arrival } = participant;
      const requests = release ? [{ release }, { arrival }] : [{ arrival }];
      return requests.map((request) => ({ kind: "send", request }));
    }
    case "released":
      return accept(participant, event.release);
    case "answered":
      participant.lastAnswer = event.release;
      return [{ kind: "send", request: { release: event.release } }, ...accept(participant, event.release)];
    case "computed":
      participant.isComputing = false;
      participant.lastArrival = event.arrival;
      return [{ kind: "send", request: { arrival: event.arrival } }, ...computeNext(participant)];
    case "delivered":
      if (event.delivery.superstep <= participant.delivered) return [];
      participant.delivered = event.delivery.superstep;
      return [{ kind: "update", delivery: event.delivery }];
  }
}

function accept(participant: Participant, release: Release): Effect[] {
  if (release.superstep <= participant.released) return [];
  participant.released = release.superstep;
  participant.next = release;
  return computeNext(participant);
}

function computeNext(participant: Participant): Effect[] {
  const { next: release } = participant;
  if (participant.isComputing || !release) return [];
  participant.isComputing = true;
  participant.next = undefined;
  return [{ kind: "compute", release }];
}

/** The master's answer to one superstep, with the times of that superstep. */
export interface Answered extends Pick<Delivery, "superstep" | "timings"> {
  readonly answer: TimedAnswer;
  /** Unix time. */
  readonly deliveredMs: number;
  readonly updatedMs: number;
  /** The next superstep does not start until the main thread says "proceed". */
  readonly isHeld: boolean;
}

export type ToDriver =
  /** The main thread has joined the epoch on a new gRPC stream. */
  | { kind: "connected"; credentials: Credentials }
  | { kind: "received"; response: Proto.SyncResponse }
  /** The answer to "loaded": where the master is to start. Undefined is from nothing. */
  | { kind: "restored"; restored: Restored | undefined }
  | { kind: "proceed" };

export type FromDriver =
  | { kind: "send"; request: Proto.SyncRequestInit }
  /** For the master: all containers have loaded. */
  | { kind: "loaded" }
  /** Of the answers in `superseded`, which came before, only the times matter. */
  | { kind: "answered"; answered: Answered; superseded?: Answered[] }
  /** Supersteps go over gRPC, since no framed session can be had. */
  | { kind: "slow-carrier"; cause: string }
  | { kind: "failed"; failure: Proto.Failure };

/** Plain data, so that it can be sent to the thread that is to drive. */
export interface DriverSettings {
  readonly epochId: string;
  readonly leaseMs: number;
  /** Where to dial a framed session. Undefined to use gRPC alone. */
  readonly framedAddress: string | undefined;
  readonly loaded: Arrival;
  /** The memory of the `CommitFlags`, where the master is. */
  readonly flags: Int32Array | undefined;
}

/** The job's code, on this thread or on others. */
export interface SuperstepWork {
  /** Hears at once of a release, which may have to wait for an earlier `compute`. */
  released?(superstep: number): void;
  compute(release: Release): Promise<Arrival>;
  begin(loaded: Delivery, restored: Restored | undefined): Promise<TimedAnswer>;
  update(delivery: Delivery, wantsSnapshot: boolean): Promise<TimedAnswer>;
}

/** Behind a proxy every dial fails, so they become rare. */
const redialPauseMs = (failures: number): number => Math.min(10 * 4 ** (failures - 1), 60_000);

export class SuperstepDriver {
  private readonly participant: Participant;
  private readonly flags: CommitFlags | undefined;
  private credentials: Credentials | undefined;
  /** Set while the framed session is in use. Otherwise the main thread's gRPC stream is. */
  private sendFramed: ((request: Proto.SyncRequestInit) => void) | undefined;
  private routes = 0;
  /** Why the last dial failed. It is reported once gRPC has shown that the sync-barrier itself is well. */
  private dialFailure: string | undefined;
  /** The delivery of the loading, until it is known where the master starts. */
  private loaded: { delivery: Delivery; atMs: number } | undefined;
  private held: Release | undefined;

  constructor(
    private readonly world: ThreadWorld,
    private readonly settings: DriverSettings,
    private readonly work: SuperstepWork,
    private readonly post: (message: FromDriver, transfer?: ArrayBuffer[]) => void,
    private readonly signal: AbortSignal,
  ) {
    this.participant = createParticipant(encodeArrival(settings.loaded));
    this.flags = settings.flags && new CommitFlags(settings.flags);
  }

  receive(message: ToDriver): void {
    if (this.signal.aborted) return;
    switch (message.kind) {
      case "connected":
        return this.grpcConnected(message.credentials);
      case "received":
        if (this.dialFailure) this.post({ kind: "slow-carrier", cause: this.dialFailure });
        this.dialFailure = undefined;
        return this.hear(message.response);
      case "restored": {
        const { delivery, atMs } = this.loaded!;
        this.loaded = undefined;
        return this.answer(delivery, atMs, this.work.begin(delivery, message.restored));
      }
      case "proceed":
        return this.handle({ kind: "answered", release: this.held! });
    }
  }

  private hear({ release, delivery }: Proto.SyncResponse): void {
    if (release) this.handle({ kind: "released", release });
    else if (delivery) this.handle({ kind: "delivered", delivery });
  }

  private handle(event: Event): void {
    if (this.signal.aborted) return;
    if ("release" in event) this.work.released?.(event.release.superstep);
    for (const effect of step(this.participant, event)) {
      if (effect.kind === "send") this.send(effect.request);
      else if (effect.kind === "update") this.update(decodeDelivery(effect.delivery));
      else this.work.compute(effect.release).then(this.computed, this.fail);
    }
  }

  private readonly computed = (arrival: Arrival): void =>
    this.handle({ kind: "computed", arrival: encodeArrival(arrival) });

  private update(delivery: Delivery): void {
    const atMs = this.world.clock.preciseUnixMs();
    if (delivery.superstep >= 0)
      return this.answer(delivery, atMs, this.work.update(delivery, this.flags!.wantsSnapshot));
    this.loaded = { delivery, atMs };
    this.post({ kind: "loaded" });
  }

  /** Nearly every answer starts the next superstep at once, and the main thread commits it meanwhile. */
  private answer({ superstep, timings }: Delivery, deliveredMs: number, answering: Promise<TimedAnswer>): void {
    answering.then((answer) => {
      const updatedMs = this.world.clock.preciseUnixMs();
      const answered = { superstep, timings, answer, deliveredMs, updatedMs, isHeld: false };
      if (answer.kind === "result") return this.post({ kind: "answered", answered });
      const release = { superstep: answer.supersteps, value: answer.release, ...answer.flags };
      const transfer = largeSnapshotOf(answer);
      answered.isHeld = transfer !== undefined || answer.checkpointFiles !== undefined || this.flags!.mustWait;
      if (answered.isHeld) this.held = release;
      else this.handle({ kind: "answered", release });
      // The main thread has no use for the release, which would be copied for it.
      Object.assign(answer, { release: undefined });
      this.post({ kind: "answered", answered }, transfer);
    }, this.fail);
  }

  private readonly fail = (thrown: unknown): void => this.post({ kind: "failed", failure: failureOf(thrown) });

  private send(request: Proto.SyncRequestInit): void {
    if (this.sendFramed) this.sendFramed(request);
    else this.post({ kind: "send", request });
  }

  /** Moves all traffic, in both directions, to the framed session or else to gRPC. */
  private route(sendFramed: SuperstepDriver["sendFramed"]): void {
    this.sendFramed = sendFramed;
    if (sendFramed) this.dialFailure = undefined;
    this.routes++;
    this.send({ route: this.routes });
    this.handle({ kind: "connected" });
  }

  private grpcConnected(credentials: Credentials): void {
    const isFirst = this.credentials === undefined;
    this.credentials = credentials;
    if (!this.sendFramed) this.route(undefined);
    const { framedAddress } = this.settings;
    if (!isFirst || framedAddress === undefined) return;
    void keepTrying(
      this.world,
      this.signal,
      () => this.dial(framedAddress),
      () => undefined,
      redialPauseMs,
    );
  }

  /** Uses a framed session for as long as it lasts. Nothing depends on it, so its failure is never the epoch's. */
  private async dial(address: string): Promise<void> {
    const { epochId, leaseMs } = this.settings;
    const target = { peer: `the sync-barrier at ${address}`, address, credentials: this.credentials!, leaseMs };
    let send: (request: Proto.SyncRequestInit) => void;
    try {
      await this.world.transport.framedSession(target, barrierService.Sync, this.signal, {
        opened(write) {
          send = write;
          send({ join: { epochId } });
        },
        received: (response) => (response.joined ? this.route(send) : this.hear(response)),
      });
    } catch (error) {
      if (this.sendFramed) this.route(undefined);
      else if (hasCode(error, "unavailable")) this.dialFailure = error.message;
      throw error;
    }
  }
}
