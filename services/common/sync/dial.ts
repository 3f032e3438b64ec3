import { connect, isIP } from "node:net";
import { connect as connectTls } from "node:tls";
import type { Credentials } from "../../../sdk/rpc/credentials.js";
import { endpointOf } from "../../../sdk/rpc/addresses.js";
import { onAbort } from "../scope.js";
import { SyncLine, syncProtocol } from "./line.js";
import type { Join, SyncMessage } from "./messages.js";

const readBytes = 64 * 1024;

export interface SyncTarget extends Pick<Join, "isDirect"> {
  readonly address: string;
  readonly epochId: string;
  readonly credentials: Credentials;
  readonly leaseMs: number;
}

export interface SyncHandlers {
  /** `send` does nothing once the line has ended. */
  opened(send: (message: SyncMessage) => void): void;
  /** Called when the sync-barrier first answers, which shows that the line works. */
  established?(): void;
  received(message: SyncMessage): void;
}

/** A container's line to an epoch's barrier. It resolves when `signal` aborts, and rejects when it ends in any other way. */
export function dialBarrier(target: SyncTarget, signal: AbortSignal, handlers: SyncHandlers): Promise<void> {
  const { address, epochId, credentials, leaseMs, isDirect } = target;
  const { tls } = credentials;
  const endpoint = endpointOf(address);
  const servername = tls?.serverName ?? (isIP(endpoint.host) ? undefined : endpoint.host);
  return new Promise((resolve, reject) => {
    // A stream's own reading would cost a tenth of an empty superstep.
    const buffer = Buffer.allocUnsafeSlow(readBytes);
    const callback = (length: number): boolean => (line.read(Buffer.from(buffer.subarray(0, length))), true);
    const options = { ...endpoint, onread: { buffer, callback } };
    const socket = tls
      ? connectTls({ ...options, ca: tls.ca, cert: tls.cert, key: tls.key, servername, ALPNProtocols: [syncProtocol] })
      : connect(options);
    const line = new SyncLine(socket, "the sync-barrier", leaseMs, {
      established: () => handlers.established?.(),
      received: (message) => handlers.received(message),
      closed: (error) => (signal.aborted ? resolve() : reject(error)),
    });
    const leave = (): void => line.lose("the epoch is over");
    onAbort(line.signal, () => signal.removeEventListener("abort", leave));
    signal.addEventListener("abort", leave);
    if (signal.aborted) leave();
    // The token waits until the certificate has been checked.
    socket.once(tls ? "secureConnect" : "connect", () => {
      line.join({ token: credentials.token, epochId, isDirect });
      handlers.opened((message) => line.send(message));
    });
  });
}
