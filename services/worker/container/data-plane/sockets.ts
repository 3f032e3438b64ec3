// The only place where the data plane makes a socket.
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type OnReadOpts, type Socket } from "node:net";
import { connect as connectTls, createServer as createTlsServer, type ConnectionOptions } from "node:tls";
import { endpointOf } from "../../../../sdk/rpc/addresses.js";

/** Where a container can be reached. */
export interface Endpoint {
  /** `host:port`. */
  readonly address: string;
  /** The name of its Unix socket, which answers only on its own machine. Undefined to use TCP alone. */
  readonly localName: string | undefined;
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

/** Linux keeps these sockets outside the file system, so none outlasts its process. Elsewhere TCP does the work. */
const localPath = (name: string | undefined): string | undefined =>
  name !== undefined && process.platform === "linux" ? `\0${name}` : undefined;

export interface Listening {
  readonly port: number;
  close(): void;
}

/** Takes a free port on `host`. */
export async function listen(
  host: string,
  { localName, tlsKey }: Omit<Endpoint, "address">,
  accept: (socket: Socket) => void,
): Promise<Listening> {
  const path = localPath(localName);
  const tcp = tlsKey
    ? createTlsServer({ ...sharedKeyOnly, noDelay: true, pskCallback: () => tlsKey }, accept)
    : createServer({ noDelay: true }, accept);
  tcp.listen(endpointOf(`${host}:0`));
  // Whoever finds no Unix socket uses TCP.
  const local = path === undefined ? undefined : createServer(accept).listen(path);
  local?.on("error", () => undefined);
  await once(tcp, "listening");
  // A connection that cannot be accepted is its puller's to report.
  tcp.on("error", () => undefined);
  return { port: (tcp.address() as AddressInfo).port, close: () => [tcp, local].forEach((server) => server?.close()) };
}

/** True for a Unix socket. */
export const isLocal = (socket: Socket): boolean => socket.remoteAddress === undefined;

/** A connection that reads straight into the buffers that `onread` gives. */
export async function dial(endpoint: Endpoint, onread: OnReadOpts, signal: AbortSignal): Promise<Socket> {
  async function connected(socket: Socket): Promise<Socket> {
    try {
      await once(socket, "connect", { signal });
      return socket;
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }
  const path = localPath(endpoint.localName);
  const local = path === undefined ? undefined : await connected(connect({ path, onread })).catch(() => undefined);
  return local ?? connected(connectTcp(endpoint, onread));
}
