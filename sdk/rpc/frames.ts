// The faster carrier of a two-way stream: its protobuf messages in plain frames, on a connection of its own. It shares
// the gRPC port, with its certificate and tokens. A frame's first byte says what it holds, and an empty one is a heartbeat.
import { LockstepError } from "../errors.js";

/** A frame is its body's length, as a little-endian 32-bit integer, and then its body. */
export const lengthBytes = 4;

export function frame(body: Uint8Array): Buffer {
  const framed = Buffer.concat([Buffer.alloc(lengthBytes), body]);
  framed.writeUInt32LE(body.length);
  return framed;
}

/** Cuts a connection's bytes into frames. */
export class FrameReader {
  private pending: Buffer[] = [];
  private pendingBytes = 0;
  private neededBytes = lengthBytes;

  /** @param maxBytes For the first frame, which says who is calling. Any later one may have `laterMaxBytes`. */
  constructor(
    private maxBytes: number,
    private readonly laterMaxBytes: number,
  ) {}

  /** The bodies of the frames that `chunk` completes. They share its memory. */
  read(chunk: Buffer): Buffer[] {
    const bodies: Buffer[] = [];
    this.pending.push(chunk);
    this.pendingBytes += chunk.length;
    if (this.pendingBytes < this.neededBytes) return bodies;
    const bytes = this.pending.length === 1 ? chunk : Buffer.concat(this.pending);
    let at = 0;
    for (this.neededBytes = lengthBytes; bytes.length - at >= lengthBytes; this.neededBytes = lengthBytes) {
      const length = bytes.readUInt32LE(at);
      if (length > this.maxBytes) throw new LockstepError("too-large", `A frame of ${length} bytes is too long.`);
      this.neededBytes += length;
      if (bytes.length - at < this.neededBytes) break;
      bodies.push(bytes.subarray(at + lengthBytes, at + this.neededBytes));
      at += this.neededBytes;
      this.maxBytes = this.laterMaxBytes;
    }
    this.pendingBytes = bytes.length - at;
    this.pending = this.pendingBytes > 0 ? [bytes.subarray(at)] : [];
    return bodies;
  }
}
