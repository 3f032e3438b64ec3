// Serves the tracking page: its files, and the JSON calls of routes.ts.
import { readFile } from "node:fs/promises";
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import type { TLSSocket } from "node:tls";
import { LockstepError, messageOf, type ErrorCode } from "../../../base/errors.js";
import { shortened } from "../../../base/wording.js";
import { logRefusal } from "../../../cluster/rpc/server.js";
import type { ServiceOptions } from "../../../cluster/service.js";
import { admitCaller, bearerOf, identify, type ClientCaller, type Tokens } from "../../../cluster/tokens.js";
import type { CallGate } from "../api/call-gate.js";
import type { JobQueries } from "../api/job-queries.js";
import { pageRoutes } from "./routes.js";

/** The build puts these files into `public`. They hold nothing of the cluster, so they need no token. */
const files = new Map<string, [name: string, type: string]>([
  ["/", ["index.html", "text/html"]],
  ["/main.js", ["main.js", "text/javascript"]],
  ["/main.css", ["main.css", "text/css"]],
  ["/icon.svg", ["icon.svg", "image/svg+xml"]],
]);

const headers = {
  // Trusted types make the browser refuse any text that is given to it as markup.
  "content-security-policy":
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};

const statusOfCode: Partial<Record<ErrorCode, number>> = {
  invalid: 400,
  unauthenticated: 401,
  forbidden: 403,
  "not-found": 404,
  conflict: 409,
  "too-large": 429,
  unavailable: 503,
};

function send(response: ServerResponse, status: number, type: string, body: string | Buffer): void {
  response.writeHead(status, { ...headers, "content-type": `${type}; charset=utf-8` }).end(body);
}

export function servePage(
  gate: CallGate,
  queriesOf: (team: string) => JobQueries,
  options: ServiceOptions & Tokens & { traceUrl?: string },
): RequestListener {
  async function respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = URL.parse(request.url ?? "", "http://page");
    if (!url) throw new LockstepError("invalid", "The address is malformed.");
    const [name, type] = files.get(url.pathname) ?? [];
    if (name && type) return send(response, 200, type, await readFile(new URL(`public/${name}`, import.meta.url)));
    if (options.isMutualTls && !(request.socket as TLSSocket).authorized) {
      throw new LockstepError("forbidden", "This cluster uses mutual TLS. Give the browser a client certificate.");
    }
    const { team } = admitCaller(request.headers.authorization, options, "client", "The page") as ClientCaller;
    const [, jobId = "", action = ""] = /^\/api\/jobs\/([^/]+)(\/\w+)?$/.exec(url.pathname) ?? [];
    const route = pageRoutes.get(`${request.method} ${jobId ? `/api/jobs/ID${action}` : url.pathname}`);
    if (!route) throw new LockstepError("not-found", "There is no such call.");
    const asked = { queries: queriesOf(team), jobId, query: url.searchParams, traceUrl: options.traceUrl };
    const body = await gate.run(team, {}, undefined, () => route(asked));
    send(response, 200, "application/json", JSON.stringify(body));
  }

  return (request, response) =>
    void respond(request, response).catch((error: unknown) => {
      const status = error instanceof LockstepError ? statusOfCode[error.code] : undefined;
      if (status === undefined) options.log.error({ err: error }, `The page failed: ${messageOf(error)}`);
      else if (request.url?.startsWith("/api/")) {
        const caller = identify(bearerOf(request.headers.authorization) ?? "", options);
        logRefusal(options.log, `${request.method} ${shortened(request.url, 200)}`, caller, error as LockstepError);
      }
      // Behind a load balancer, the next connection may reach the leader.
      if (status === 503) response.setHeader("connection", "close");
      send(response, status ?? 500, "application/json", JSON.stringify({ error: messageOf(error) }));
    });
}
