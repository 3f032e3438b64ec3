import { systemTimers, type Timers } from "../../base/retry.js";
import { framedSession } from "../../sdk/rpc/framed-session.js";
import { listen } from "../../sdk/rpc/grpc-listener.js";
import { GrpcLink } from "../../sdk/rpc/link.js";
import type { Transport } from "../../sdk/rpc/transport.js";
import { openOutput, openStorage } from "../../sdk/storage/open-storage.js";
import type { Storage } from "../../sdk/storage/storage.js";

/**
 * All that a service or a container knows of what lies outside it. It is given this as an argument and reaches for no
 * timer, random number, socket or stored file by itself, so the simulator runs the code that ships in a world of its own.
 */
export interface World extends Timers {
  readonly transport: Transport;
  /** The cluster's storage, at the location that `--storage` names. */
  readonly openStorage: (location: string) => Storage;
  /** A job's `--output`. */
  readonly openOutput: (location: string) => Storage;
}

export const systemWorld: World = {
  ...systemTimers,
  transport: { link: (options) => new GrpcLink(options), framedSession, listen },
  openStorage,
  openOutput,
};
