import { HealthImplementation } from "grpc-health-check";
import type { Logger } from "pino";
import { RpcServer } from "./rpc-server.js";
import { childScope } from "./scope.js";
import type { Tracer } from "./telemetry.js";
import type { Tokens } from "./tokens.js";

/** What every service is started with. */
export interface ServiceOptions extends Tokens {
  /** `host:port`. With port 0 the system picks one. */
  readonly listen: string;
  /** The address that others use. @default where it listens */
  readonly advertise?: string;
  readonly leaseMs: number;
  readonly log: Logger;
  readonly tracer: Tracer;
}

export interface Service {
  readonly address: string;
  /** Hands its work to others, where that takes time. */
  drain?(): Promise<void>;
  stop(): Promise<void>;
}

export interface ServiceContext {
  readonly server: RpcServer;
  readonly address: string;
  /** Aborts when the service is told to stop. */
  readonly signal: AbortSignal;
}

/** Listens, and lets `run` add its methods and start its work. What `run` returns is awaited when the service stops. */
export async function startService(
  options: ServiceOptions,
  maxMessageBytes: number,
  run: (context: ServiceContext) => () => Promise<void>,
): Promise<Service> {
  const { listen, leaseMs, log, tracer } = options;
  const server = new RpcServer({ tokens: options, leaseMs, maxMessageBytes, log });
  new HealthImplementation({ "": "SERVING" }).addToServer(server.raw);
  const port = await server.listen(listen);
  const address = options.advertise ?? listen.replace(/\d+$/, String(port));
  const scope = childScope();
  const windDown = run({ server, address, signal: scope.signal });
  log.info({ address }, "Listening.");
  return {
    address,
    async stop() {
      scope.abort();
      await windDown();
      server.close();
      await tracer.close();
    },
  };
}
