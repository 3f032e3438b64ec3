// The only place where the data plane makes a socket.
import { once } from "node:events";
import { closeSync, fstatSync, mkdtempSync, openSync, rmSync } from "node:fs";
import { connect, createServer, type AddressInfo, type OnReadOpts, type Server, type Socket } from "node:net";
import { connect as connectTls, createServer as createTlsServer, type ConnectionOptions } from "node:tls";
import { systemClock, type Clock } from "../../base/clock.js";
import { endpointOf } from "../../cluster/rpc/transport.js";
import type { FileAddress } from "./shared-files.js";

/** Where a container can be reached. */
export interface Endpoint {
  /** `host:port`. */
  readonly address: string;
  /** False to use TCP alone, also on one machine. */
  readonly usesUnixSocket: boolean;
  /** The key that both ends of a TCP connection must have. Undefined where the cluster does without TLS. */
  readonly tlsKey: Buffer | undefined;
}

/** TLS 1.2, since only there can a client insist on a shared key, and take no certificate in its place. */
const sharedKeyOnly = { ciphers: "ECDHE-PSK-CHACHA20-POLY1305", minVersion: "TLSv1.2", maxVersion: "TLSv1.2" } as const;

function connectTcp({ address, tlsKey }: Endpoint, onread: OnReadOpts): Socket {
  const options = { ...endpointOf(address), onread };
  const secured: ConnectionOptions | undefined = tlsKey && {
    ...sharedKeyOnly,
    pskCallback: () => ({ identity: "lockstep", psk: tlsKey }),
    // There is no certificate: the key is what proves who answers.
    checkServerIdentity: () => undefined,
  };
  return (secured ? connectTls({ ...options, ...secured }) : connect(options)).setNoDelay();
}

/** Linux's O_PATH, which Node does not name. It is the only way to open a socket's file. */
const openPathOnly = 0o10000000;

/**
 * Listens on a Unix socket that is made in a private folder and then loses its name. Like a memory-backed file, it can
 * be reached only through this process and by its user, and cannot outlast it. Undefined where that cannot be done.
 */
function listenUnnamed(server: Server): FileAddress | undefined {
  let folder: string | undefined;
  try {
    folder = mkdtempSync("/dev/shm/lockstep-");
    server.listen(`${folder}/socket`);
    const fd = openSync(`${folder}/socket`, openPathOnly);
    server.once("close", () => closeSync(fd));
    const { dev: device, ino: inode } = fstatSync(fd);
    return { sizeBytes: 0, pid: process.pid, fd, device, inode };
  } catch {
    return undefined;
  } finally {
    if (folder !== undefined) rmSync(folder, { recursive: true, force: true });
  }
}

export interface Listening {
  readonly port: number;
  /** Where a container on this machine finds the Unix socket, if there is one. */
  readonly unixSocket: FileAddress | undefined;
  close(): void;
}

/** Takes a free port on `host`. */
export async function listen(
  host: string,
  { usesUnixSocket, tlsKey }: Omit<Endpoint, "address">,
  accept: (socket: Socket) => void,
): Promise<Listening> {
  const tcp = tlsKey
    ? createTlsServer({ ...sharedKeyOnly, noDelay: true, pskCallback: () => tlsKey }, accept)
    : createServer({ noDelay: true }, accept);
  // Node reports a handshake that has timed out, and leaves its socket open.
  tcp.on("tlsClientError", (_error, socket: Socket) => socket.destroy());
  await once(tcp.listen(endpointOf(`${host}:0`)), "listening");
  const local = createServer(accept);
  // A connection that cannot be accepted is its puller's to report.
  for (const server of [tcp, local]) server.on("error", () => undefined);
  return {
    port: (tcp.address() as AddressInfo).port,
    unixSocket: usesUnixSocket && process.platform === "linux" ? listenUnnamed(local) : undefined,
    close: () => [tcp, local].forEach((server) => server.close()),
  };
}

/** What pulls need of the machine. The simulator brings its own. */
export interface Sockets {
  readonly clock: Clock;
  readonly connectTcp: typeof connectTcp;
  readonly listen: typeof listen;
}

export const systemSockets: Sockets = { clock: systemClock, connectTcp, listen };

export const connectUnix = (path: string, onread: OnReadOpts): Socket => connect({ path, onread });
