// What containers say to each other. docs/data-plane.md describes it.
import { createHmac } from "node:crypto";
import type { Ticket } from "../../../../sdk/engine/exchange.js";
import { LockstepError } from "../../../../sdk/errors.js";
import { limits } from "../../../../sdk/limits.js";
import { encodeValue } from "../../../../sdk/values/encode.js";

export interface PullRequest {
  readonly epochId: string;
  readonly ticket: Ticket;
  /** "take" removes the bytes from the shelf. For "receive", a container that lacks them pulls them in turn. */
  readonly how: "take" | "receive";
  /** How many bytes an earlier try has brought. */
  readonly offset: number;
}

/** A reply is a little-endian double: one of these, or the value's whole size, which its bytes then follow. */
export const Reply = { waiting: -1, gone: -2, refused: -3 } as const;
export const replyBytes = 8;

export const encodeReply = (reply: number): Uint8Array => new Uint8Array(Float64Array.of(reply).buffer);

const lengthBytes = 4;
const passBytes = 32;

const derive = (jobKey: string, purpose: string): Buffer => createHmac("sha256", jobKey).update(purpose).digest();

/** A connection's first frame. It opens one container, so it is of no use to whoever has taken over a dead one's port. */
export const passFor = (jobKey: string, containerId: string): Buffer => derive(jobKey, `pass:${containerId}`);

export const localNameOf = (jobKey: string, containerId: string): string =>
  `lockstep-${derive(jobKey, `socket:${containerId}`).toString("hex", 0, 16)}`;

export function frame(body: Uint8Array): Buffer {
  const framed = Buffer.concat([Buffer.alloc(lengthBytes), body]);
  framed.writeUInt32LE(body.length);
  return framed;
}

export const requestFrame = (request: PullRequest): Buffer => frame(encodeValue(request, "request"));

/** Says that a value has arrived whole. */
export const receiptFrame = frame(new Uint8Array(0));

/** The frames that a puller sends. Until its pass has been read, it cannot make this container hold more than that. */
export async function* readFrames(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  let maxBytes: number = passBytes;
  let pending: Buffer[] = [];
  let pendingBytes = 0;
  let neededBytes = lengthBytes;
  for await (const chunk of chunks) {
    pending.push(chunk);
    for (pendingBytes += chunk.length; pendingBytes >= neededBytes;) {
      const joined = pending.length === 1 ? pending[0]! : Buffer.concat(pending);
      pending = [joined];
      const length = joined.readUInt32LE();
      if (length > maxBytes) throw new LockstepError("too-large", `A frame of ${length} bytes is too long.`);
      neededBytes = lengthBytes + length;
      if (pendingBytes < neededBytes) break;
      yield joined.subarray(lengthBytes, neededBytes);
      pending = [joined.subarray(neededBytes)];
      pendingBytes -= neededBytes;
      [neededBytes, maxBytes] = [lengthBytes, limits.internalMessageBytes];
    }
  }
}
