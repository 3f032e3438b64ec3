// The faster carrier of a two-way stream: its protobuf messages in plain frames, on a connection of its own. It shares
// the gRPC port, with its certificate and tokens. A frame's first byte says what it holds, and an empty one is a heartbeat.
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { systemClock } from "../../base/clock.js";
import { LockstepError, messageOf, type ErrorCode } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { version } from "../../base/package-files.js";
import { childScope, onAbort } from "../../base/scope.js";
import type * as Proto from "../../proto/generated/index.js";
import { messageType } from "../../proto/schema.js";
import { endpointOf, lostTouch, versionHeader, type Route, type Transport } from "./transport.js";

/** A frame is its body's length, as a little-endian 32-bit integer, and then its body. */
const lengthBytes = 4;

/** The body is `bytes`, after the byte `kind` if there is one. */
export function frame(bytes: Uint8Array, kind?: number): Buffer {
  const headBytes = kind === undefined ? lengthBytes : lengthBytes + 1;
  const framed = Buffer.allocUnsafe(headBytes + bytes.length);
  framed.writeUInt32LE(framed.length - lengthBytes);
  if (kind !== undefined) framed[lengthBytes] = kind;
  framed.set(bytes, headBytes);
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

/** Under TLS, this ALPN name tells a framed session from gRPC. */
export const framedProtocol = "lockstep-frames/1";

const Kind = { message: 0, call: 1, status: 2 } as const;
const callType = messageType<Proto.FramedCallInit, Proto.FramedCall>("FramedCall");
const statusType = messageType<Proto.FramedStatusInit, Proto.FramedStatus>("FramedStatus");
const heartbeat = frame(new Uint8Array(0));

/** Until its token has been read, a caller cannot make the server hold more than this. */
const maxCallBytes = 4096;
const readBytes = 64 * 1024;
const beatsPerLease = 4;
const silentBeats = 3;

const asLockstepError = (error: unknown): LockstepError =>
  error instanceof LockstepError ? error : new LockstepError("invalid", `A frame is malformed: ${messageOf(error)}.`);

/** The caller's end. */
export const framedSession: Transport["framedSession"] = (target, method, signal, handlers) =>
  new Promise((resolve, reject) => {
    const { peer, address, credentials, leaseMs } = target;
    const { tls } = credentials;
    const scope = childScope(signal);
    const frames = new FrameReader(limits.internalMessageBytes, limits.internalMessageBytes);
    // Silence is counted in this thread's own beats, so that one that was busy or frozen itself blames nobody.
    let beats = 0;
    let isOpen = false;

    function end(error: LockstepError): void {
      reject(error);
      scope.abort();
    }
    const lose = (cause: string): void => end(lostTouch(peer, cause));

    function receive(body: Buffer): void {
      if (body[0] === Kind.message) return handlers.received(method.responseDeserialize(body.subarray(1)));
      if (body[0] !== Kind.status) return;
      const { code, message } = statusType.deserialize(body.subarray(1));
      end(new LockstepError(code as ErrorCode, message));
    }

    // Reading through a stream would cost a tenth of an empty superstep.
    const buffer = Buffer.allocUnsafeSlow(readBytes);
    function read(length: number): boolean {
      beats = 0;
      try {
        for (const body of frames.read(Buffer.from(buffer.subarray(0, length)))) if (isOpen) receive(body);
      } catch {
        lose("what answered there does not speak in frames");
      }
      return true;
    }

    const options = { ...endpointOf(address), onread: { buffer, callback: read } };
    const servername = tls?.serverName ?? (isIP(options.host) ? undefined : options.host);
    const secured = tls && { ca: tls.ca, cert: tls.cert, key: tls.key, servername, ALPNProtocols: [framedProtocol] };
    const socket = secured ? connectTls({ ...options, ...secured }) : connect(options);
    socket.setNoDelay();
    socket.on("error", (error: Error) => lose(error.message)).on("close", () => lose("it closed the connection"));
    // The token waits until the certificate has been checked.
    socket.once(tls ? "secureConnect" : "connect", () => {
      const headers = [
        { name: "authorization", value: `Bearer ${credentials.token}` },
        { name: versionHeader, value: version },
      ];
      socket.write(frame(callType.serialize({ path: method.path, headers }), Kind.call));
      isOpen = true;
      handlers.opened((request) => {
        if (isOpen) socket.write(frame(method.requestSerialize(request), Kind.message));
      });
    });
    systemClock.every(leaseMs / beatsPerLease, scope.signal, () => {
      beats++;
      if (beats > silentBeats) lose("it is silent");
    });
    onAbort(scope.signal, () => {
      const wasOpen = isOpen;
      isOpen = false;
      socket.destroy();
      if (wasOpen) handlers.closed?.();
      resolve();
    });
  });

/** A response that goes to many callers in a row, as a release does, is encoded once. */
let lastSent: { response: unknown; frame: Buffer } | undefined;

/** The server's end. `routes` has the methods by their paths. */
export function serveFramedSession(socket: Socket, routes: ReadonlyMap<string, Route>, leaseMs: number): void {
  const scope = childScope();
  const { signal } = scope;
  const frames = new FrameReader(maxCallBytes, limits.internalMessageBytes);
  let receive: ((message: Buffer) => void) | undefined;
  let isOpen = true;

  function fail(error: unknown): void {
    if (!isOpen) return;
    const code = error instanceof LockstepError ? error.code : "internal";
    socket.write(frame(statusType.serialize({ code, message: messageOf(error) }), Kind.status));
    socket.destroySoon();
    scope.abort();
  }

  function open(body: Buffer): (message: Buffer) => void {
    if (body[0] !== Kind.call) throw new LockstepError("unauthenticated", "A framed session must begin with a call.");
    const { path, headers } = callType.deserialize(body.subarray(1));
    const route = routes.get(path);
    if (route?.kind !== "session" || !route.takesFrames) {
      throw new LockstepError("invalid", "This service takes no framed session for that method.");
    }
    const { requestDeserialize, responseSerialize } = route.method;
    const header = (name: string): string | undefined => headers.find((each) => each.name === name)?.value;
    const send = (response: unknown): void => {
      if (!isOpen) return;
      if (lastSent?.response !== response)
        lastSent = { response, frame: frame(responseSerialize(response), Kind.message) };
      socket.write(lastSent!.frame);
    };
    const handle = route.handle(send, { header, signal, fail });
    return (message) => handle(requestDeserialize(message));
  }

  onAbort(signal, () => (isOpen = false));
  socket.on("error", () => undefined).on("close", () => scope.abort());
  socket.on("data", (chunk: Buffer) => {
    try {
      for (const body of frames.read(chunk)) {
        if (!isOpen) return;
        if (receive) receive(body.subarray(1));
        else receive = open(body);
      }
    } catch (error) {
      fail(asLockstepError(error));
    }
  });
  socket.resume();
  let beats = 0;
  systemClock.every(leaseMs / beatsPerLease, signal, () => {
    beats++;
    if (receive) socket.write(heartbeat);
    else if (beats > silentBeats) socket.destroy();
  });
}
