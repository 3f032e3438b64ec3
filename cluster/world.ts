import { systemTimers, type Timers } from "../base/retry.js";
import { openOutput, openStorage } from "../io/storage/open-storage.js";
import type { Storage } from "../io/storage/storage.js";
import { framedSession } from "./rpc/framed-session.js";
import { GrpcLink } from "./rpc/grpc-link.js";
import { listen } from "./rpc/grpc-listener.js";
import type { Transport } from "./rpc/transport.js";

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
