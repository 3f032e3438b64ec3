// The only place where the data plane makes a socket.
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type OnReadOpts, type Socket } from "node:net";

/** Where a container can be reached. */
export interface Endpoint {
  /** `host:port`. */
  readonly address: string;
  /** The name of its Unix socket, which answers only on its own machine. Undefined to use TCP alone. */
  readonly localName: string | undefined;
}

/** Linux keeps these sockets outside the file system, so none outlasts its process. Elsewhere TCP does the work. */
const localPath = (name: string | undefined): string | undefined =>
  name !== undefined && process.platform === "linux" ? `\0${name}` : undefined;

const withoutBrackets = (host: string): string => host.replace(/^\[|\]$/g, "");

export interface Listening {
  readonly port: number;
  close(): void;
}

/** Takes a free port on `host`. */
export async function listen(
  host: string,
  localName: string | undefined,
  accept: (socket: Socket) => void,
): Promise<Listening> {
  const path = localPath(localName);
  const tcp = createServer({ noDelay: true }, accept).listen(0, withoutBrackets(host));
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
export async function dial({ address, localName }: Endpoint, onread: OnReadOpts, signal: AbortSignal): Promise<Socket> {
  async function connected(socket: Socket): Promise<Socket> {
    try {
      await once(socket, "connect", { signal });
      return socket;
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }
  const path = localPath(localName);
  const local = path === undefined ? undefined : await connected(connect({ path, onread })).catch(() => undefined);
  const colon = address.lastIndexOf(":");
  const [host, port] = [withoutBrackets(address.slice(0, colon)), Number(address.slice(colon + 1))];
  return local ?? connected(connect({ host, port, noDelay: true, onread }));
}
