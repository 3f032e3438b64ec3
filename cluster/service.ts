// What the four services share: their options, and a start that opens their ports and follows their tokens.
import { createServer, type RequestListener, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { Logger } from "pino";
import { messageOf } from "../base/errors.js";
import { childScope } from "../base/scope.js";
import type { Credentials } from "./credentials.js";
import { heartbeatMs } from "./failure-table.js";
import { listenOn } from "./rpc/grpc-listener.js";
import { RpcServer } from "./rpc/server.js";
import { hostOf, isWildcard, type Advertised } from "./rpc/transport.js";
import type { Metrics } from "./telemetry/metrics.js";
import type { Tracer } from "./telemetry/tracer.js";
import { watchTokens, type Tokens } from "./tokens.js";
import type { World } from "./world.js";

export interface Security extends Omit<Tokens, "teams"> {
  /** What it shows to other services. Its certificate also serves its own callers. */
  readonly credentials: Credentials;
  /** Callers must show a certificate too. @default false */
  readonly isMutualTls?: boolean;
}

/** What every service is started with. */
export interface ServiceOptions extends Security {
  readonly world: World;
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

interface HttpPort {
  /** Without a final slash. */
  readonly url: string;
  /** Takes the requests that are not for probes or metrics. */
  serve: RequestListener;
  close(): void;
}

export interface ServiceContext {
  readonly server: RpcServer;
  readonly address: string;
  /** Aborts when the service is told to stop. */
  readonly signal: AbortSignal;
  /** Dispatches "change" when the tokens have been rotated. */
  readonly tokenChanges: EventTarget;
  /** Undefined without `httpListen`. */
  readonly http: Omit<HttpPort, "close"> | undefined;
}

export interface Running {
  /** Why the service cannot do its work now, or nothing if it can. */
  readonly notReadyReason: () => string | undefined | Promise<string | undefined>;
  /** Awaited when the service stops. */
  readonly windDown: () => Promise<void>;
}

function reply(response: ServerResponse, status: number, text: string): void {
  response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(`${text}\n`);
}

async function openHttpPort(
  options: ServiceOptions,
  listen: string,
  notReadyReason: Running["notReadyReason"],
): Promise<HttpPort> {
  const { advertise, credentials, isMutualTls = false, metrics } = options;
  const { tls } = credentials;
  const handle: RequestListener = (request, response) => {
    // A service is live for as long as it answers: a restart would not bring back another that it waits for.
    if (request.url === "/livez") return reply(response, 200, "Live.");
    if (request.url === "/metrics" && metrics.scrape) return metrics.scrape(request, response);
    if (request.url !== "/readyz") return port.serve(request, response);
    void Promise.resolve(notReadyReason())
      .catch(messageOf)
      .then((reason) => reply(response, reason ? 503 : 200, reason || "Ready."));
  };
  // Callers are only asked for a certificate, since a probe has none. The tracking page insists on one.
  const server = tls
    ? createTlsServer(
        { cert: tls.cert, key: tls.key, ca: tls.ca, requestCert: isMutualTls, rejectUnauthorized: false },
        handle,
      )
    : createServer(handle);
  const publicHost = isWildcard(listen) && advertise ? advertise.host : hostOf(listen);
  const port: HttpPort = {
    url: `${tls ? "https" : "http"}://${publicHost}:${await listenOn(server, listen)}`,
    serve: (_request, response) => void response.writeHead(404).end(),
    close: () => server.close().closeAllConnections(),
  };
  return port;
}

/** Listens, and lets `run` add its methods and start its work. */
export async function startService(
  options: ServiceOptions & Tokens,
  { maxMessageBytes }: { readonly maxMessageBytes: number },
  run: (context: ServiceContext) => Running,
): Promise<Service> {
  const { world, listen, httpListen, credentials, isMutualTls = false, leaseMs, log, tracer, metrics } = options;
  const scope = childScope();
  let running: Running | undefined = undefined;
  const notReadyReason: Running["notReadyReason"] = () =>
    running && !scope.signal.aborted ? running.notReadyReason() : "It is not running.";
  const http = httpListen === undefined ? undefined : await openHttpPort(options, httpListen, notReadyReason);
  const listener = await world.transport
    .listen({ address: listen, tls: credentials.tls, isMutualTls, leaseMs, maxMessageBytes })
    .catch((error: unknown) => {
      http?.close();
      throw error;
    });
  const server = new RpcServer(listener, options, log);
  const address = `${options.advertise?.host ?? hostOf(listen)}:${options.advertise?.port ?? listener.port}`;
  const tokenChanges = watchTokens(world.clock, options, heartbeatMs(leaseMs), scope.signal);
  tokenChanges.addEventListener("change", () => {
    server.endWithdrawnStreams();
    // An operator takes the next step of a rotation on this line, so it comes after every listener.
    world.clock.soon(() => log.info("The tokens have changed."));
  });
  running = run({ server, address, signal: scope.signal, tokenChanges, http });
  log.info({ address, httpUrl: http?.url }, "Listening.");
  return {
    address,
    async stop() {
      scope.abort();
      await running.windDown();
      listener.close();
      http?.close();
      await Promise.all([tracer.close(), metrics.close()]);
    },
  };
}
