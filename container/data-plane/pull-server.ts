// The side of the data plane that answers pulls.
import { timingSafeEqual } from "node:crypto";
import type { Socket } from "node:net";
import type { Clock } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import { decodeValue } from "../../engine/values/decode.js";
import { encodeReply, readFrames, Reply, type PullMessage } from "./pull-protocol.js";
import type { FileAddress } from "./shared-files.js";
import { gone, type HeldValue } from "./value-store.js";

/** The next chunk is written once the kernel has taken this one, so a slow puller costs its source no memory. */
const chunkBytes = 2 ** 20;

export interface ServerContext {
  readonly authToken: Buffer;
  readonly clock: Clock;
  readonly leaseMs: number;
  readonly unixSocket: () => FileAddress | undefined;
  /** Undefined in any epoch but the container's current one. */
  readonly find: (request: PullMessage) => HeldValue | undefined;
}

const write = (socket: Socket, bytes: Uint8Array): Promise<void> =>
  new Promise((resolve, reject) => socket.write(bytes, (error) => (error ? reject(error) : resolve())));

/** False if the value is gone. */
async function send(
  socket: Socket,
  held: HeldValue | undefined,
  request: PullMessage,
  { clock, leaseMs }: ServerContext,
): Promise<boolean> {
  const beat = (): void => {
    socket.write(encodeReply(Reply.waiting));
    cancelBeat = clock.after(leaseMs / 8, beat);
  };
  let cancelBeat = clock.after(leaseMs / 8, beat);
  const stopHeartbeat = (): void => cancelBeat();
  socket.once("close", stopHeartbeat);
  let hasBegun = false;
  try {
    if (!held) throw gone();
    await held.use(async () => {
      await held.past(0);
      stopHeartbeat();
      if (held.file && request.acceptsFile) return write(socket, encodeReply(held.file.address));
      await held.readFile();
      if (held.signal.aborted) throw gone();
      hasBegun = true;
      const bytes = held.bytes!;
      await write(socket, encodeReply(bytes.length));
      for (let sent = request.offset; sent < bytes.length;) {
        await held.past(sent);
        const end = Math.min(held.filled, sent + chunkBytes);
        await write(socket, bytes.subarray(sent, end));
        sent = end;
      }
    });
    return true;
  } catch (error) {
    if (hasBegun || !hasCode(error, "not-found")) throw error;
    await write(socket, encodeReply(Reply.gone));
    return false;
  } finally {
    stopHeartbeat();
    socket.off("close", stopHeartbeat);
  }
}

/** Answers one connection's pulls, one after the other. Whatever goes wrong closes it, and the puller tries again. */
export async function servePulls(socket: Socket, context: ServerContext): Promise<void> {
  const { authToken, leaseMs, unixSocket, find } = context;
  socket.on("error", () => undefined).setTimeout(leaseMs, () => socket.destroy());
  const frames = readFrames(socket);
  try {
    const { value: given } = await frames.next();
    if (given?.length !== authToken.length || !timingSafeEqual(given, authToken)) {
      return await write(socket, encodeReply(Reply.refused));
    }
    await write(socket, encodeReply(unixSocket() ?? Reply.welcome));
    for await (const body of frames) {
      const request = decodeValue(body) as PullMessage;
      const held = find(request);
      if (!(await send(socket, held, request, context))) continue;
      const { value: receipt } = await frames.next();
      if (receipt?.length === 0 && request.how === "take") held!.drop();
    }
  } catch {
    // Only the puller knows whether it still wants the value.
  } finally {
    socket.destroy();
  }
}
