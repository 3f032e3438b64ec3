import { timingSafeEqual } from "node:crypto";
import type { Socket } from "node:net";
import { hasCode } from "../../../../sdk/errors.js";
import { decodeValue } from "../../../../sdk/values/decode.js";
import type { FileAddress } from "./memory-file.js";
import { gone, type Item } from "./shelf.js";
import { encodeReply, readFrames, Reply, type PullRequest } from "./wire.js";

/** The next chunk is written once the kernel has taken this one, so a slow puller costs its source no memory. */
const chunkBytes = 2 ** 20;

export interface ServerContext {
  readonly pass: Buffer;
  readonly leaseMs: number;
  readonly unixSocket: () => FileAddress | undefined;
  /** Undefined in any epoch but the container's current one. */
  readonly find: (request: PullRequest) => Item | undefined;
}

const write = (socket: Socket, bytes: Uint8Array): Promise<void> =>
  new Promise((resolve, reject) => socket.write(bytes, (error) => (error ? reject(error) : resolve())));

/** False if the value is gone. */
async function send(socket: Socket, item: Item | undefined, request: PullRequest, leaseMs: number): Promise<boolean> {
  const heartbeat = setInterval(() => socket.write(encodeReply(Reply.waiting)), leaseMs / 8);
  const stopHeartbeat = (): void => clearInterval(heartbeat);
  socket.once("close", stopHeartbeat);
  let hasBegun = false;
  try {
    if (!item) throw gone();
    await item.use(async () => {
      await item.past(0);
      stopHeartbeat();
      if (item.file && request.acceptsFile) return write(socket, encodeReply(item.file.address));
      await item.unfile();
      if (item.signal.aborted) throw gone();
      hasBegun = true;
      const bytes = item.bytes!;
      await write(socket, encodeReply(bytes.length));
      for (let sent = request.offset; sent < bytes.length;) {
        await item.past(sent);
        const end = Math.min(item.filled, sent + chunkBytes);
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
export async function servePulls(socket: Socket, { pass, leaseMs, unixSocket, find }: ServerContext): Promise<void> {
  socket.on("error", () => undefined).setTimeout(leaseMs, () => socket.destroy());
  const frames = readFrames(socket);
  try {
    const { value: given } = await frames.next();
    if (given?.length !== pass.length || !timingSafeEqual(given, pass)) {
      return await write(socket, encodeReply(Reply.refused));
    }
    await write(socket, encodeReply(unixSocket() ?? Reply.welcome));
    for await (const body of frames) {
      const request = decodeValue(body) as PullRequest;
      const item = find(request);
      if (!(await send(socket, item, request, leaseMs))) continue;
      const { value: receipt } = await frames.next();
      if (receipt?.length === 0 && request.how === "take") item!.drop();
    }
  } catch {
    // Only the puller knows whether it still wants the value.
  } finally {
    socket.destroy();
  }
}
