import type { RequestListener } from "node:http";
import type { Socket } from "node:net";
import type { Logger } from "pino";
import type { Credentials } from "../../sdk/rpc/credentials.js";
import { hostOf, isWildcard, type Advertised } from "../../sdk/rpc/addresses.js";
import { heartbeatMs } from "./clock.js";
import { addDeferred } from "./deferred-service.js";
import { health } from "./health.js";
import { listenForHttp, type HttpServer } from "./http-server.js";
import type { Metrics } from "./metrics.js";
import { OpenStreams } from "./open-streams.js";
import { openPort } from "./port.js";
import { probes, type Obstacle } from "./probes.js";
import { RpcServer } from "./rpc-server.js";
import { childScope } from "./scope.js";
import type { Tracer } from "./tracer.js";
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
  readonly advertise?: Advertised;
  /** `host:port` for probes and metrics, and on a resource-manager for the tracking page. @default none */
  readonly httpListen?: string;
  readonly leaseMs: number;
  readonly log: Logger;
  readonly tracer: Tracer;
  readonly metrics: Metrics;
}

export interface Service {
  readonly address: string;
  /** Hands its work to others, where that takes time. */
  drain?(): Promise<void>;
  /** Resolves if it comes to have nothing more to do, and rejects if it finds that it must not run. */
  readonly finished?: Promise<void>;
  stop(): Promise<void>;
}

export interface ServiceContext {
  readonly server: RpcServer;
  readonly streams: OpenStreams;
  readonly address: string;
  /** Aborts when the service is told to stop. */
  readonly signal: AbortSignal;
  /** Dispatches "change" when the tokens have been rotated. */
  readonly tokenChanges: EventTarget;
  /** Undefined without `httpListen`. `serve` takes the requests that are not for probes or metrics. */
  readonly http: { readonly url: string; serve: RequestListener } | undefined;
}

export interface Running {
  readonly obstacle: Obstacle;
  /** Awaited when the service stops. */
  readonly windDown: () => Promise<void>;
}

async function startHttp(
  options: ServiceOptions,
  obstacle: Obstacle,
): Promise<(HttpServer & ServiceContext["http"]) | undefined> {
  const { httpListen: listen, advertise, credentials, isMutualTls = false, metrics } = options;
  if (listen === undefined) return undefined;
  const routes: { serve: RequestListener } = { serve: (_request, response) => void response.writeHead(404).end() };
  const own = new Map(Object.entries({ ...probes(obstacle), "/metrics": metrics.scrape }));
  const publicHost = isWildcard(listen) && advertise ? advertise.host : hostOf(listen);
  const server = await listenForHttp({ listen, publicHost, tls: credentials.tls, isMutualTls }, (request, response) =>
    (own.get(request.url!) ?? routes.serve)(request, response),
  );
  return Object.assign(routes, server);
}

export interface ServiceKind {
  readonly maxMessageBytes: number;
  readonly takeSyncLine?: (socket: Socket) => void;
}

/** Listens, and lets `run` add its methods and start its work. */
export async function startService(
  options: ServiceOptions,
  { maxMessageBytes, takeSyncLine }: ServiceKind,
  run: (context: ServiceContext) => Running,
): Promise<Service> {
  const { listen, credentials, isMutualTls = false, leaseMs, log, tracer, metrics } = options;
  const [streams, scope] = [new OpenStreams(), childScope()];
  const server = new RpcServer({ tokens: options, streams, leaseMs, maxMessageBytes, log });
  addDeferred(server.raw, health);
  let running: Running | undefined = undefined;
  const http = await startHttp(options, () =>
    running && !scope.signal.aborted ? running.obstacle() : "It is not running.",
  );
  const grpc = (socket: Socket): void => server.take(socket);
  const terms = { tls: credentials.tls, isMutualTls, patienceMs: leaseMs, grpc, sync: takeSyncLine };
  const opened = await openPort(listen, terms).catch((error: unknown) => {
    http?.close();
    throw error;
  });
  const address = `${options.advertise?.host ?? hostOf(listen)}:${options.advertise?.port ?? opened.port}`;
  const tokenChanges = watchTokens(options, heartbeatMs(leaseMs), scope.signal);
  tokenChanges.addEventListener("change", () => {
    streams.endWithdrawn(options);
    // An operator takes the next step of a rotation on this line, so it comes after every listener.
    setImmediate(() => log.info("The tokens have changed."));
  });
  running = run({ server, streams, address, signal: scope.signal, tokenChanges, http });
  log.info({ address, httpUrl: http?.url }, "Listening.");
  return {
    address,
    async stop() {
      scope.abort();
      await running.windDown();
      opened.close();
      http?.close();
      await Promise.all([tracer.close(), metrics.close()]);
    },
  };
}
