import { once } from "node:events";
import { createServer, type AddressInfo, type Server, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { LockstepError, messageOf } from "../../sdk/errors.js";
import type { TlsOptions } from "../../sdk/rpc/credentials.js";
import { endpointOf } from "./addresses.js";
import { syncProtocol } from "./sync/line.js";

/** How HTTP/2 begins. As a frame's length, those bytes would be far too long for a join. */
const grpcPreface = "PRI ";

export interface SharedPortOptions {
  readonly tls: TlsOptions | undefined;
  readonly isMutualTls: boolean;
  /** A connection that has not shown what it is by then is closed. */
  readonly patienceMs: number;
  readonly grpc: (socket: Socket) => void;
  readonly sync: (socket: Socket) => void;
}

/** Returns the port. */
export async function listenOn(server: Server, address: string): Promise<number> {
  await once(server.listen(endpointOf(address)), "listening").catch((error: unknown) => {
    throw new LockstepError("invalid", `Cannot listen on ${address}: ${messageOf(error)}`);
  });
  // A connection that cannot be accepted is its caller's to report.
  server.on("error", () => undefined);
  return (server.address() as AddressInfo).port;
}

/** A server that takes both gRPC and sync lines, so that a sync-barrier has one address and one certificate. */
export function createSharedPort({ tls, isMutualTls, patienceMs, grpc, sync }: SharedPortOptions): Server {
  if (tls) {
    const { cert, key, ca } = tls;
    const terms = { requestCert: isMutualTls, handshakeTimeout: patienceMs, ALPNProtocols: ["h2", syncProtocol] };
    return createTlsServer({ cert, key, ca, ...terms }, (socket) =>
      (socket.alpnProtocol === syncProtocol ? sync : grpc)(socket),
    ).on("tlsClientError", (_error, socket) => socket.destroy());
  }
  return createServer((socket) => {
    const overdue = setTimeout(() => socket.destroy(), patienceMs).unref();
    socket
      .on("error", () => undefined)
      .on("readable", function route() {
        const start = socket.read(grpcPreface.length) as Buffer | null;
        if (start === null) return;
        clearTimeout(overdue);
        socket.off("readable", route);
        if (start.length < grpcPreface.length) return void socket.destroy();
        socket.unshift(start);
        (start.toString("latin1") === grpcPreface ? grpc : sync)(socket);
      });
  });
}
