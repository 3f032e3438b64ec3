import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { LockstepError, messageOf } from "../../sdk/errors.js";
import type { TlsOptions } from "../../sdk/rpc/credentials.js";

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

export const hostOf = (address: string): string => address.replace(/:\d+$/, "");

export async function listenForHttp(options: HttpOptions, handle: RequestListener): Promise<HttpServer> {
  const { listen, publicHost, tls, isMutualTls } = options;
  const identity = tls && { cert: tls.cert, key: tls.key, ca: tls.ca };
  const server = identity
    ? createTlsServer({ ...identity, requestCert: isMutualTls, rejectUnauthorized: false }, handle)
    : createServer(handle);
  server.listen(Number(listen.slice(hostOf(listen).length + 1)), hostOf(listen).replace(/^\[|\]$/g, ""));
  await once(server, "listening").catch((error: unknown) => {
    throw new LockstepError("invalid", `Cannot listen on ${listen}: ${messageOf(error)}`);
  });
  return {
    url: `${tls ? "https" : "http"}://${publicHost}:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}
