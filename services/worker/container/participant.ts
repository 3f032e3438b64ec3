import type { SyncMessage } from "./dial.js";
import type { Arrival, Release } from "./dial.js";

/** A container's side of one epoch's barrier. It is a pure state machine, and it begins in the middle of loading. */
export interface Participant {
  isComputing: boolean;
  /** The latest superstep that it has heard of. */
  released: number;
  /** Only under a partial barrier can a release come while an earlier superstep is being computed. */
  next: Release | undefined;
  /** The latest superstep that its master has been given. */
  delivered: number;
  lastArrival: Arrival | undefined;
  lastAnswer: Release | undefined;
}

export type Event =
  | { kind: "connected" }
  | { kind: "released"; release: Release }
  | { kind: "computed"; arrival: Arrival }
  | { kind: "delivered"; delivery: Arrival }
  /** The master, which is in this container, starts the next superstep. */
  | { kind: "answered"; release: Release };

export type Effect =
  | { kind: "send"; request: SyncMessage }
  | { kind: "compute"; release: Release }
  | { kind: "update"; delivery: Arrival };

export function createParticipant(): Participant {
  return {
    isComputing: true,
    released: -1,
    next: undefined,
    delivered: -2,
    lastArrival: undefined,
    lastAnswer: undefined,
  };
}

export function step(participant: Participant, event: Event): Effect[] {
  switch (event.kind) {
    case "connected": {
      const { lastAnswer: release, lastArrival: arrival } = participant;
      const requests: SyncMessage[] = [...(release ? [{ release }] : []), ...(arrival ? [{ arrival }] : [])];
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
