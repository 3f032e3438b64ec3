import type { Socket } from "node:net";
import { LockstepError, messageOf } from "../../../sdk/errors.js";
import { limits } from "../../../sdk/limits.js";
import { every } from "../clock.js";
import { frame, FrameReader } from "../frames.js";
import { childScope } from "../scope.js";
import { decodeSync, encodeSync, Kind } from "./codec.js";
import type { Join, Refusal, SyncMessage } from "./messages.js";

/** Under TLS, this tells a sync line from gRPC on the sync-barrier's port. */
export const syncProtocol = "lockstep-sync/1";

const maxJoinBytes = 4096;
const heartbeat = frame(new Uint8Array(0));
/** At four beats to a lease, a frozen or unreachable peer is noticed within one. */
const silentBeats = 3;

export interface LineListener {
  /** These two may throw to end the line. */
  joined?(join: Join): void;
  received(message: SyncMessage): void;
  /** Called at the other end's first frame that is no refusal. */
  established?(): void;
  /** Called once, however it ends. */
  closed(error: LockstepError): void;
}

/** One end of the connection between a container and an epoch's barrier. */
export class SyncLine {
  private readonly scope = childScope();
  private readonly frames: FrameReader;
  /** Counted in this process's own beats, so that one that was frozen itself blames nobody. */
  private beats = 0;
  /** Until a caller has joined, it may send nothing else. */
  private awaitsJoin: boolean;
  private mayBeSilent = false;
  private isEstablished = false;

  /** @param peer Who is at the other end, for messages. */
  constructor(
    private readonly socket: Socket,
    private readonly peer: string,
    leaseMs: number,
    private readonly listener: LineListener,
  ) {
    const { internalMessageBytes } = limits;
    this.awaitsJoin = listener.joined !== undefined;
    this.frames = new FrameReader(this.awaitsJoin ? maxJoinBytes : internalMessageBytes, internalMessageBytes);
    socket.setNoDelay();
    socket.on("data", (chunk: Buffer) => this.read(chunk)).resume();
    socket.on("error", (error) => this.lose(error.message)).on("close", () => this.lose("it closed the connection"));
    every(leaseMs / 4, this.signal, () =>
      ++this.beats > silentBeats && !this.mayBeSilent ? this.lose("it is silent") : socket.write(heartbeat),
    );
  }

  /** Aborts when the line has ended. */
  get signal(): AbortSignal {
    return this.scope.signal;
  }

  send(message: SyncMessage): void {
    if (!this.scope.signal.aborted) this.socket.write(encodeSync(message));
  }

  join(join: Join): void {
    this.sendJson(Kind.join, join);
  }

  /** Tells the other end why. */
  refuse(error: LockstepError): void {
    if (this.signal.aborted) return;
    this.sendJson(Kind.refusal, { code: error.code, message: error.message } satisfies Refusal);
    this.socket.destroySoon();
    this.end(error);
  }

  lose(cause: string): void {
    this.socket.destroy();
    this.end(new LockstepError("unavailable", `Lost touch with ${this.peer}: ${cause}.`));
  }

  /** For a socket that gives no "data" events. The line keeps `chunk`. */
  read(chunk: Buffer): void {
    if (!this.awaitsJoin) this.beats = 0;
    try {
      for (const body of this.frames.read(chunk)) if (!this.scope.signal.aborted) this.heed(body);
    } catch (error) {
      this.refuse(
        error instanceof LockstepError
          ? error
          : new LockstepError("invalid", `A sync message is malformed: ${messageOf(error)}.`),
      );
    }
  }

  private sendJson(kind: number, body: object): void {
    this.socket.write(frame(Buffer.concat([Buffer.of(kind), Buffer.from(JSON.stringify(body))])));
  }

  private heed(body: Buffer): void {
    const kind = body[0];
    if (this.awaitsJoin) return this.admit(body);
    if (!this.isEstablished && kind !== Kind.refusal) {
      this.isEstablished = true;
      this.listener.established?.();
    }
    if (kind === Kind.release || kind === Kind.arrival) return this.listener.received(decodeSync(body));
    if (kind !== Kind.refusal) return;
    const { code, message } = JSON.parse(body.toString("utf8", 1)) as Refusal;
    this.socket.destroy();
    this.end(new LockstepError(code, message));
  }

  private admit(body: Buffer): void {
    if (body[0] !== Kind.join)
      throw new LockstepError("unauthenticated", "A sync line must begin by joining an epoch.");
    const { token, epochId, isDirect } = JSON.parse(body.toString("utf8", 1)) as Record<keyof Join, unknown>;
    this.listener.joined!({
      token: typeof token === "string" ? token : "",
      epochId: String(epochId),
      isDirect: isDirect === true,
    });
    this.mayBeSilent = isDirect === true;
    this.awaitsJoin = false;
  }

  private end(error: LockstepError): void {
    if (this.signal.aborted) return;
    this.scope.abort();
    this.listener.closed(error);
  }
}
