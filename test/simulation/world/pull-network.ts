// The containers' data plane, in place of pull-client.ts and pull-server.ts. Each pull has a connection of its own. A
// value comes in two pieces, so that a container may pass on what is still arriving, and a pull may break off halfway.
import { hasCode, LockstepError } from "../../../base/errors.js";
import type { OpenPullNetwork } from "../../../container/data-plane/data-plane.js";
import { gone, type HeldValue } from "../../../container/data-plane/value-store.js";
import type { Network, Socket } from "./network.js";
import type { SimulatedProcess } from "./process.js";
import type { Transcript } from "./transcript.js";

/** Sends the bytes from `offset` on, each piece as soon as it is there. */
function sendValue(held: HeldValue, offset: number, send: (piece: Uint8Array, size: number) => void): Promise<void> {
  return held.use(async () => {
    await held.past(0);
    if (held.signal.aborted) throw gone();
    const { bytes } = held;
    for (let sent = offset; sent < bytes.length;) {
      await held.past(sent);
      const end = Math.min(held.filled, sent + Math.ceil(bytes.length / 2));
      send(bytes.slice(sent, end), bytes.length);
      sent = end;
    }
  });
}

export function pullNetworkOf(
  { network, transcript }: { network: Network; transcript: Transcript },
  process: SimulatedProcess,
  address: string,
): OpenPullNetwork {
  function pullOver(socket: Socket, request, held: HeldValue, isShared: boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      const abandon = (): void => socket.close("the value is not wanted any more");
      held.signal.addEventListener("abort", abandon);
      socket.closeListeners.add((cause) => {
        held.signal.removeEventListener("abort", abandon);
        reject(held.signal.aborted ? gone() : new LockstepError("unavailable", cause));
      });
      const offset = held.filled;
      let source: HeldValue | undefined;

      function receive(piece: Uint8Array, size: number): void {
        held.expect(size, isShared);
        held.bytes.set(piece, held.filled);
        held.grow(piece.length);
        if (!held.isWhole) return;
        transcript.reach("large value pulled");
        if (request.how === "take") socket.send(() => source.drop());
        resolve();
      }

      async function serve(): Promise<void> {
        source = (socket.port.server as Parameters<OpenPullNetwork>[1])(structuredClone(request));
        try {
          if (!source) throw gone();
          await sendValue(source, offset, (piece, size) => socket.peer.send(() => receive(piece, size)));
        } catch (error) {
          if (!hasCode(error, "not-found")) throw error;
          socket.peer.send(() => reject(gone()));
        }
      }
      socket.send(() => void serve());
    });
  }

  return async (_assignment, find) => ({
    address,
    async pull({ containerId, dataAddress }, request, held, isShared) {
      transcript.say?.(process.name, `pulls ${JSON.stringify(request)} from ${containerId}`);
      const socket = await network.dial(process, dataAddress);
      if (typeof socket === "string") throw new LockstepError("unavailable", socket);
      try {
        if (held.signal.aborted) throw gone();
        await pullOver(socket, request, held, isShared);
      } finally {
        socket.close("the pull is over");
      }
    },
    keepOnly: () => undefined,
    close: network.listen(address, { process, server: find }),
  });
}
