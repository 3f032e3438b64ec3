// Serves the tracking page: its files, the JSON calls of routes.ts, and downloads.
import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import type { TLSSocket } from "node:tls";
import { LockstepError, messageOf, type ErrorCode } from "../../../base/errors.js";
import { shortened } from "../../../base/wording.js";
import { logRefusal } from "../../../cluster/rpc/server.js";
import type { ServiceOptions } from "../../../cluster/service.js";
import { admitCaller, bearerOf, identify, type ClientCaller, type Tokens } from "../../../cluster/tokens.js";
import type { CallGate } from "../api/call-gate.js";
import { Downloads } from "../api/downloads.js";
import type { JobQueries } from "../api/job-queries.js";
import type { ReplicaContext } from "../context.js";
import type { Submitter } from "../jobs/submission.js";
import { DownloadLinks, downloadPath } from "./download-links.js";
import { pageRoutes } from "./routes.js";

type Context = ReplicaContext & ServiceOptions & Tokens & { pageUrl?: string; traceUrl?: string };

/** The build puts these files into `public`. They hold nothing of the cluster, so they need no token. */
const files = new Map<string, [name: string, type: string]>([
  ["/", ["index.html", "text/html"]],
  ["/main.js", ["main.js", "text/javascript"]],
  ["/main.css", ["main.css", "text/css"]],
  ["/icon.svg", ["icon.svg", "image/svg+xml"]],
]);

/**
 * The page's addresses are relative, so under a proxy's prefix they need the slash after it. Only the browser knows whether
 * that is missing, and it then finds no script but one that is inline.
 */
const addSlash = `if(!location.pathname.endsWith("/"))location.replace(location.origin+location.pathname+"/"+location.hash)`;

const headers = {
  "content-security-policy": [
    "default-src 'self'",
    `script-src 'self' 'sha256-${createHash("sha256").update(addSlash).digest("base64")}'`,
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // Trusted types make the browser refuse any text that is given to it as markup.
    "require-trusted-types-for 'script'",
  ].join("; "),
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
  "already-exists": 409,
  "too-large": 429,
  unavailable: 503,
};

function send(response: ServerResponse, status: number, type: string, body: string): void {
  response.writeHead(status, { ...headers, "content-type": `${type}; charset=utf-8` }).end(body);
}

/** A request's path without empty steps, and without the page's `prefix`, which not every proxy takes off. */
function pathOf(target: string, prefix: string): string {
  const path = `${target}/`.replace(/\/+/g, "/");
  const isOwn = path.startsWith("/api/") || !path.startsWith(`${prefix}/`);
  return path.slice(isOwn ? 0 : prefix.length, -1) || "/";
}

/** As RFC 8187 has it, so that no name can end the header or add to it. */
const attachment = (name: string): string =>
  `attachment; filename*=UTF-8''${encodeURIComponent(name).replace(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`)}`;

export function servePage(
  gate: CallGate,
  queriesOf: (team: string) => JobQueries,
  submitter: Submitter,
  context: Context,
): RequestListener {
  const { world, teams, traceUrl, log } = context;
  const links = new DownloadLinks(world.clock, world.random.hex(32));
  const prefix = URL.parse(context.pageUrl ?? "")?.pathname.replace(/\/+$/, "") ?? "";

  async function download(query: URLSearchParams, response: ServerResponse, signal: AbortSignal): Promise<void> {
    const { team, jobId, name } = links.check(query);
    const { responding, close } = await gate.enter(team, { isDownload: true }, signal);
    try {
      const downloads = new Downloads(context, queriesOf(team), signal);
      const file = name === undefined ? undefined : await downloads.find(jobId, name);
      response.writeHead(200, {
        ...headers,
        "content-type": "application/octet-stream",
        "content-disposition": attachment(file?.name.split("/").at(-1) ?? "result.json"),
        ...(file && { "content-length": file.sizeBytes }),
      });
      async function* chunks(): AsyncGenerator<Buffer> {
        for await (const chunk of file ? downloads.file(jobId, file.name) : downloads.result(jobId)) {
          responding();
          yield chunk;
        }
      }
      await pipeline(chunks, response);
    } finally {
      close();
    }
  }

  async function respond(
    request: IncomingMessage,
    response: ServerResponse,
    path: string,
    query: URLSearchParams,
  ): Promise<void> {
    const [name, type] = files.get(path) ?? [];
    if (name && type) {
      const text = await readFile(new URL(`public/${name}`, import.meta.url), "utf8");
      return send(
        response,
        200,
        type,
        path === "/" ? text.replace("<head>", `<head><script>${addSlash}</script>`) : text,
      );
    }
    if (context.isMutualTls && !(request.socket as TLSSocket).authorized) {
      throw new LockstepError("forbidden", "This cluster uses mutual TLS. Give the browser a client certificate.");
    }
    const caller = new AbortController();
    response.once("close", () => caller.abort());
    if (path === `/${downloadPath}`) return download(query, response, caller.signal);

    const { team } = admitCaller(request.headers.authorization, context, "client", "The page") as ClientCaller;
    const [, jobId = "", action = ""] = /^\/api\/jobs\/([^/]+)(\/\w+)?$/.exec(path) ?? [];
    const route = pageRoutes.get(`${request.method} ${jobId ? `/api/jobs/ID${action}` : path}`);
    if (!route) throw new LockstepError("not-found", "There is no such call.");
    const queries = queriesOf(team);
    const downloads = new Downloads(context, queries, caller.signal);
    const call = { queries, downloads, submitter, links, teams, traceUrl, jobId, query };
    send(response, 200, "application/json", JSON.stringify(await gate.run(team, {}, caller.signal, () => route(call))));
  }

  return (request, response) => {
    const [, target = "", query] = /^([^?]*)(.*)$/s.exec(request.url ?? "")!;
    const path = pathOf(target, prefix);
    void respond(request, response, path, new URLSearchParams(query)).catch((error: unknown) => {
      // The caller has gone, or a download has broken off, which the browser can tell from its end.
      if (response.destroyed) return;
      const status = error instanceof LockstepError ? statusOfCode[error.code] : undefined;
      if (status === undefined) log.error({ err: error }, `The page failed: ${messageOf(error)}`);
      else if (path.startsWith("/api/")) {
        const caller = identify(bearerOf(request.headers.authorization) ?? "", context);
        logRefusal(log, `${request.method} ${shortened(path, 200)}`, caller, error as LockstepError);
      }
      // Behind a load balancer, the next connection may reach the leader.
      if (status === 503) response.setHeader("connection", "close");
      const code = error instanceof LockstepError ? error.code : "internal";
      send(response, status ?? 500, "application/json", JSON.stringify({ error: messageOf(error), code }));
    });
  };
}
