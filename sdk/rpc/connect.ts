// Calls over gRPC: connecting, choosing among a service's replicas, and the four kinds of call.
import { connectivityState, type Client } from "@grpc/grpc-js";

/** grpc-js tells why a channel has failed only to a call on it, which it then refuses at once. */
function whyFailed(client: Client): Promise<string> {
  const same = (bytes: Buffer): Buffer => bytes;
  return new Promise((resolve) =>
    client.makeUnaryRequest(
      "/grpc.health.v1.Health/Check",
      same,
      same,
      Buffer.alloc(0),
      { deadline: Date.now() + 100 },
      (error) =>
        resolve(
          /Last error: (?:Error: )?(.*?)\.? *(?:Resolution note|$)/s.exec(error?.details ?? "")?.[1]?.trim() ?? "",
        ),
    ),
  );
}

function explain(cause: string): string {
  if (cause === "" || /ECONNREFUSED|E(HOST|NET)UNREACH/.test(cause)) return "";
  const detail = /SSL routines:\w*:([^:]+)/.exec(cause)?.[1] ?? cause;
  return `the connection failed (${detail}). Check that both ends agree on TLS and its certificates`;
}

/** Undefined once the channel is ready. Otherwise what went wrong, which is empty if simply nobody answered. */
export async function connect(client: Client, deadline: number): Promise<string | undefined> {
  const channel = client.getChannel();
  for (;;) {
    const state = channel.getConnectivityState(true);
    if (state === connectivityState.READY) return undefined;
    if (state === connectivityState.SHUTDOWN) return "";
    if (state === connectivityState.TRANSIENT_FAILURE) return explain(await whyFailed(client));
    const timedOut = await new Promise((resolve) => channel.watchConnectivityState(state, deadline, resolve));
    if (timedOut) return "";
  }
}
