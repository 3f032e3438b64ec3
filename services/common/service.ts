import { ServerCredentials } from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";
import type { Logger } from "pino";
import { pemBytes, type Credentials } from "../../sdk/rpc/credentials.js";
import { heartbeatMs } from "./clock.js";
import { RpcServer } from "./rpc-server.js";
import { childScope } from "./scope.js";
import type { Tracer } from "./telemetry.js";
import { watchTokens, type Tokens } from "./tokens.js";

export interface Security extends Tokens {
  /** What it shows to other services. Its certificate also serves its own callers. */
  readonly credentials: Credentials;
  /** Callers must show a certificate too. @default false */
  readonly isMutualTls?: boolean;
}

/** What every service is started with. */
export interface ServiceOptions extends Security {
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
  /** Dispatches "change" when the tokens have been rotated. */
  readonly tokenChanges: EventTarget;
}

function serverCredentials({ credentials: { tls }, isMutualTls = false }: Security): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const identity = { cert_chain: pemBytes(tls.cert)!, private_key: pemBytes(tls.key)! };
  return ServerCredentials.createSsl(pemBytes(tls.ca), [identity], isMutualTls);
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
  const port = await server.listen(listen, serverCredentials(options));
  const address = options.advertise ?? listen.replace(/\d+$/, String(port));
  const scope = childScope();
  const tokenChanges = watchTokens(options, heartbeatMs(leaseMs), scope.signal);
  tokenChanges.addEventListener("change", () => {
    server.endWithdrawnStreams();
    // An operator takes the next step of a rotation on this line, so it comes after every listener.
    setImmediate(() => log.info("The tokens have changed."));
  });
  const windDown = run({ server, address, signal: scope.signal, tokenChanges });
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
