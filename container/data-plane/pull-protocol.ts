// What containers say to each other over their sockets. docs/data-plane.md describes it.
import { createHmac } from "node:crypto";
import { limits } from "../../base/limits.js";
import { frame, FrameReader } from "../../cluster/rpc/framed-session.js";
import type { ValueRef } from "../../engine/runtime/exchange.js";
import { encodeValue } from "../../engine/values/encode.js";
import { addressBytes, decodeAddress, encodeAddress, type FileAddress } from "./shared-files.js";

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

/** A number is sent as the size in an address that has no process. */
export const replyBytes = addressBytes;

export const encodeReply = (reply: Reply): Uint8Array =>
  encodeAddress(typeof reply === "number" ? { sizeBytes: reply, pid: 0, fd: 0, device: 0, inode: 0 } : reply);

export function decodeReply(bytes: Buffer): Reply {
  const address = decodeAddress(bytes);
  return address.pid === 0 ? address.sizeBytes : address;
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
