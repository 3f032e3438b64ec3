import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { messageOf } from "../../base/errors.js";
import { endpointOf, isWildcard } from "../../cluster/rpc/transport.js";

export interface HealthFlags {
  httpListen: string;
  tlsCert?: string;
}

const timeoutMs = 3_000;

/** Asks the service on this machine whether it is ready. A slim image has no other program that can. */
export async function health({ httpListen, tlsCert }: HealthFlags): Promise<void> {
  const { get } = await (tlsCert ? import("node:https") : import("node:http"));
  const endpoint = { ...endpointOf(httpListen), ...(isWildcard(httpListen) && { host: "127.0.0.1" }) };
  try {
    // The certificate has the service's name, not this address, and nothing secret is sent.
    const request = get({
      ...endpoint,
      path: "/readyz",
      rejectUnauthorized: false,
      signal: AbortSignal.timeout(timeoutMs),
    });
    const [response] = (await once(request, "response")) as [IncomingMessage];
    process.stdout.write(await text(response));
    process.exitCode = response.statusCode === 200 ? 0 : 1;
  } catch (error) {
    process.stdout.write(`No service answers at ${httpListen}: ${messageOf(error)}.\n`);
    process.exitCode = 1;
  }
}
