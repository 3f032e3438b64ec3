import { readFile } from "node:fs/promises";
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import type { TLSSocket } from "node:tls";
import { LockstepError, messageOf, type ErrorCode } from "../../../sdk/errors.js";
import type { ServiceOptions } from "../../common/service.js";
import { admitCaller } from "../../common/tokens.js";
import type { JobDesk } from "../job-desk.js";
import { answer } from "./answers.js";

/** The build puts these into `public`. They hold nothing of the cluster, so they take no token. */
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
  unavailable: 503,
};

function send(response: ServerResponse, status: number, type: string, body: string | Buffer): void {
  response.writeHead(status, { ...headers, "content-type": `${type}; charset=utf-8` }).end(body);
}

export function servePage(desk: JobDesk, options: ServiceOptions & { traceUrl?: string }): RequestListener {
  async function respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = URL.parse(request.url ?? "", "http://page");
    if (!url) throw new LockstepError("invalid", "The address is malformed.");
    const [name, type] = files.get(url.pathname) ?? [];
    if (name && type) return send(response, 200, type, await readFile(new URL(`public/${name}`, import.meta.url)));
    if (options.isMutualTls && !(request.socket as TLSSocket).authorized) {
      throw new LockstepError("forbidden", "This cluster uses mutual TLS. Give the browser a client certificate.");
    }
    admitCaller(request.headers.authorization, options, "client", "The page");
    send(response, 200, "application/json", JSON.stringify(await answer(desk, request.method!, url, options.traceUrl)));
  }

  return (request, response) =>
    void respond(request, response).catch((error: unknown) => {
      const status = error instanceof LockstepError ? statusOfCode[error.code] : undefined;
      if (status === undefined) options.log.error({ err: error }, `The page failed: ${messageOf(error)}`);
      // Behind a load balancer, the next connection may reach the leader.
      if (status === 503) response.setHeader("connection", "close");
      send(response, status ?? 500, "application/json", JSON.stringify({ error: messageOf(error) }));
    });
}
