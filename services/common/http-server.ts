import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { TlsOptions } from "../../sdk/rpc/credentials.js";
import { listenOn } from "./port.js";

export interface HttpServer {
  /** Without a final slash. */
  readonly url: string;
  close(): void;
}

export interface HttpOptions {
  /** `host:port`. */
  readonly listen: string;
  /** The host that others use. */
  readonly publicHost: string;
  readonly tls: TlsOptions | undefined;
  /** Callers are asked for a certificate. Whether one has to show it is the handler's to say. */
  readonly isMutualTls: boolean;
}

export async function listenForHttp(options: HttpOptions, handle: RequestListener): Promise<HttpServer> {
  const { listen, publicHost, tls, isMutualTls } = options;
  const identity = tls && { cert: tls.cert, key: tls.key, ca: tls.ca };
  const server = identity
    ? createTlsServer({ ...identity, requestCert: isMutualTls, rejectUnauthorized: false }, handle)
    : createServer(handle);
  const port = await listenOn(server, listen);
  return {
    url: `${tls ? "https" : "http"}://${publicHost}:${port}`,
    close: () => server.close().closeAllConnections(),
  };
}
