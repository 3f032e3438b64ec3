// What containers say to each other over their sockets. docs/data-plane.md describes it.
import { createHmac } from "node:crypto";
import { limits } from "../../base/limits.js";
import { frame, FrameReader } from "../../cluster/rpc/framed-session.js";
import type { ValueRef } from "../../engine/runtime/exchange.js";
import { encodeValue } from "../../engine/values/encode.js";
import type { FileAddress } from "./shared-files.js";

export interface PullRequest {
  readonly epochId: string;
  readonly ref: ValueRef;
  /** "take" removes the bytes from the store. For "receive", a container that lacks them pulls them in turn. */
  readonly how: "take" | "receive";
}

export interface PullMessage extends PullRequest {
  /** True if the puller is on this machine, and may be able to open a file. */
  readonly acceptsFile: boolean;
  /** How many bytes an earlier try has brought. */
  readonly offset: number;
}

export const Reply = { waiting: -1, gone: -2, refused: -3, welcome: -4 } as const;

/**
 * One of `Reply`; or the value's whole size, which its bytes then follow; or the file in which it lies. A token is
 * answered by `refused`, by `welcome`, or by the file that is the container's Unix socket.
 */
export type Reply = number | FileAddress;

/** Five little-endian doubles. */
export const replyBytes = 40;

export function encodeReply(reply: Reply): Uint8Array {
  const fields =
    typeof reply === "number" ? [reply, 0, 0, 0, 0] : [reply.sizeBytes, reply.pid, reply.fd, reply.device, reply.inode];
  return new Uint8Array(new Float64Array(fields).buffer);
}

export function decodeReply(bytes: Buffer): Reply {
  const field = (index: number): number => bytes.readDoubleLE(8 * index);
  const sizeBytes = field(0);
  const pid = field(1);
  return pid === 0 ? sizeBytes : { sizeBytes, pid, fd: field(2), device: field(3), inode: field(4) };
}

const authTokenBytes = 32;

const derive = (jobKey: string, purpose: string): Buffer => createHmac("sha256", jobKey).update(purpose).digest();

/** A connection's first frame. It opens one container, so it is of no use to whoever has taken over a dead one's port. */
export const authTokenFor = (jobKey: string, containerId: string): Buffer => derive(jobKey, `pass:${containerId}`);

export const tlsKeyFor = (jobKey: string, containerId: string): Buffer => derive(jobKey, `tls:${containerId}`);

export const requestFrame = (request: PullMessage): Buffer => frame(encodeValue(request, "request"));

/** Says that a value has arrived whole. */
export const receiptFrame = frame(new Uint8Array(0));

/** Says that a file could not be opened, so that its value is still wanted. */
export const declineFrame = frame(Uint8Array.of(0));

/** The frames that a puller sends. Until its token has been read, it cannot make this container hold more than that. */
export async function* readFrames(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  const frames = new FrameReader(authTokenBytes, limits.internalMessageBytes);
  for await (const chunk of chunks) yield* frames.read(chunk);
}
