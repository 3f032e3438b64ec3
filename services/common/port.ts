import { once } from "node:events";
import { createServer, type AddressInfo, type Server, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { LockstepError, messageOf } from "../../sdk/errors.js";
import type { TlsOptions } from "../../sdk/rpc/credentials.js";
import { endpointOf } from "../../sdk/rpc/addresses.js";
import { syncProtocol } from "./sync/line.js";

/** How HTTP/2 begins. As a frame's length, those bytes would be far too long for a join. */
const grpcPreface = "PRI ";

export interface PortOptions {
  readonly tls: TlsOptions | undefined;
  readonly isMutualTls: boolean;
  /** A connection that has not shown what it is by then is closed. */
  readonly patienceMs: number;
  readonly grpc: (socket: Socket) => void;
  /** Absent on all but a sync-barrier. */
  readonly sync: ((socket: Socket) => void) | undefined;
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

function createRouter({ tls, isMutualTls, patienceMs, grpc, sync = grpc }: PortOptions): Server {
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

/**
 * A service's port. It takes both gRPC and sync lines, so that a sync-barrier has one address and one certificate.
 * `close` ends every connection, which grpc-js's own shutdown does only with channelz on.
 */
export async function openPort(address: string, options: PortOptions): Promise<{ port: number; close(): void }> {
  const sockets = new Set<Socket>();
  const server = createRouter(options).on("connection", (socket: Socket) => {
    sockets.add(socket.setNoDelay().once("close", () => sockets.delete(socket)));
  });
  return {
    port: await listenOn(server, address),
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
