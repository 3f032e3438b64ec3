import type { ContainerTiming, SyncRequestInit, SyncResponse } from "../../../proto/generated/index.js";
import { barrierService } from "../../../proto/schema.js";
import type { Credentials } from "../../../sdk/rpc/credentials.js";
import { framedSession } from "../../../sdk/rpc/framed-session.js";

export interface Arrival {
  readonly superstep: number;
  readonly parts: { first: number; count: number; value: Uint8Array }[];
  readonly reports: Uint8Array[];
  readonly timings: ContainerTiming[];
}

export interface Release {
  readonly superstep: number;
  readonly value: Uint8Array;
}

export type SyncMessage = { arrival: Arrival; release?: undefined } | { release: Release; arrival?: undefined };

export interface SyncTarget {
  readonly address: string;
  readonly epochId: string;
  readonly credentials: Credentials;
  readonly leaseMs: number;
  readonly isDirect?: boolean;
}

export interface SyncHandlers {
  opened(send: (message: SyncMessage) => void): void;
  established?(): void;
  received(message: SyncMessage): void;
}

let routes = 0;

/** A container's stream to an epoch's barrier. */
export function dialBarrier(target: SyncTarget, signal: AbortSignal, handlers: SyncHandlers): Promise<void> {
  return framedSession({ ...target, peer: "the sync-barrier" }, barrierService.Sync, signal, {
    opened(send: (request: SyncRequestInit) => void) {
      send({ join: { epochId: target.epochId, showsLife: !target.isDirect } });
      send({ route: ++routes + (target.isDirect ? 2 ** 30 : 0) });
      handlers.opened(send);
    },
    received({ release, delivery }: SyncResponse) {
      if (release) handlers.received({ release });
      else if (delivery) handlers.received({ arrival: delivery });
      else handlers.established?.();
    },
  });
}
