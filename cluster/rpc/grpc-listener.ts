// A service's port. It takes both gRPC and framed sessions, so that a service has one address and one certificate.
import * as grpc from "@grpc/grpc-js";
import { once, type EventEmitter } from "node:events";
import { createServer, type AddressInfo, type Server, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { LockstepError, messageOf } from "../../base/errors.js";
import { Notifier } from "../../base/scope.js";
import { framedProtocol, serveFramedSession } from "./framed-session.js";
import { channelOptions, toStatus } from "./grpc-conventions.js";
import { healthRoutes } from "./health.js";
import { reflectionPaths, Reflector } from "./reflection.js";
import { endpointOf, type IncomingCall, type Listener, type ListenOptions, type Route } from "./transport.js";

/** How HTTP/2 begins. As a frame's length, those bytes would be far too long for a first frame. */
const http2Preface = "PRI ";

/** Returns the port. */
export async function listenOn(server: Server, address: string): Promise<number> {
  await once(server.listen(endpointOf(address)), "listening").catch((error: unknown) => {
    throw new LockstepError("invalid", `Cannot listen on ${address}: ${messageOf(error)}`);
  });
  // A connection that cannot be accepted is its caller's to report.
  server.on("error", () => undefined);
  return (server.address() as AddressInfo).port;
}

/** Hands each connection to its protocol. One that has not shown what it is within a lease is closed. */
function createRouter(
  { tls, isMutualTls, leaseMs }: ListenOptions,
  takeGrpc: (socket: Socket) => void,
  takeFrames: (socket: Socket) => void,
): Server {
  if (tls) {
    const { cert, key, ca } = tls;
    const handshake = { requestCert: isMutualTls, handshakeTimeout: leaseMs, ALPNProtocols: ["h2", framedProtocol] };
    return createTlsServer({ cert, key, ca, ...handshake }, (socket) =>
      socket.alpnProtocol === framedProtocol ? takeFrames(socket) : takeGrpc(socket),
    ).on("tlsClientError", (_error, socket) => socket.destroy());
  }
  return createServer((socket) => {
    const overdue = setTimeout(() => socket.destroy(), leaseMs).unref();
    socket.on("error", () => undefined);
    socket.on("readable", function route() {
      const start = socket.read(http2Preface.length) as Buffer | null;
      if (start === null) return;
      clearTimeout(overdue);
      socket.off("readable", route);
      if (start.length < http2Preface.length) return void socket.destroy();
      socket.unshift(start);
      if (start.toString("latin1") === http2Preface) takeGrpc(socket);
      else takeFrames(socket);
    });
  });
}

type RawCall = Pick<grpc.ServerUnaryCall<unknown, unknown>, "metadata"> & EventEmitter;
type RawStream = grpc.ServerDuplexStream<unknown, unknown>;

/** The reason of every call's signal. Node would otherwise make an error, with its stack, for each. */
const callIsOver = new DOMException("The call is over.", "AbortError");

/** `sendStatus` is how a call of this kind is ended. */
function incoming(
  raw: RawCall,
  sendStatus = (status: grpc.StatusObject): unknown => raw.emit("error", status),
): IncomingCall {
  const over = new AbortController();
  raw.once("cancelled", () => over.abort(callIsOver));
  return {
    header: (name) => raw.metadata.get(name)[0]?.toString(),
    signal: over.signal,
    fail(error) {
      if (over.signal.aborted) return;
      sendStatus(toStatus(error));
      over.abort(callIsOver);
    },
  };
}

/** One message is on its way at a time. The stream's own buffer would hold sixteen for a reader that has stopped. */
async function writeAll(raw: RawStream, responses: AsyncIterable<unknown>, { signal }: IncomingCall): Promise<void> {
  const writes = new Notifier();
  for await (const response of responses) {
    if (signal.aborted) return;
    const written = writes.changed(signal);
    raw.write(response, () => writes.notify());
    await written;
    if (signal.aborted) return;
  }
  if (!signal.aborted) raw.end();
}

function openSession(raw: RawStream, route: Route & { kind: "session" }): void {
  const call = incoming(raw);
  const send = (response: unknown): void => {
    if (!call.signal.aborted) raw.write(response);
  };
  try {
    const receive = route.handle(send, call);
    raw.on("end", () => call.fail(new LockstepError("unavailable", "The client closed the stream.")));
    raw.on("data", (request: unknown) => {
      if (!call.signal.aborted) receive(request);
    });
  } catch (error) {
    call.fail(error);
  }
}

function handlerOf(
  route: Route,
): (raw: RawStream & { request: unknown }, respond: grpc.sendUnaryData<unknown>) => void {
  switch (route.kind) {
    case "unary":
    case "upload":
      return (raw, respond) => {
        const call = incoming(raw, respond);
        const answering = route.kind === "unary" ? route.handle(raw.request, call) : route.handle(raw, call);
        answering.then((response) => respond(null, response), call.fail);
      };
    case "stream":
      return (raw) => {
        const call = incoming(raw);
        writeAll(raw, route.handle(raw.request, call), call).catch(call.fail);
      };
    case "session":
      return (raw) => openSession(raw, route);
  }
}

type Method = grpc.MethodDefinition<unknown, unknown>;

function addReflection(server: grpc.Server, reflector: Reflector, admit: (call: IncomingCall) => void): void {
  const same = (bytes: Buffer): Buffer => bytes;
  for (const path of reflectionPaths) {
    const method = {
      path,
      requestStream: true,
      responseStream: true,
      requestDeserialize: same,
      responseSerialize: same,
    };
    async function* answers(raw: RawStream, call: IncomingCall): AsyncGenerator<Buffer> {
      admit(call);
      // The stream must outlast its requests, since its status is still to be sent.
      for await (const request of raw.iterator({ destroyOnReturn: false }))
        yield await reflector.answer(path, request as Buffer);
    }
    const handle = (raw: RawStream): void => {
      const call = incoming(raw);
      writeAll(raw, answers(raw, call), call).catch(call.fail);
    };
    server.addService({ method: method as Method }, { method: handle });
  }
}

export async function listen(options: ListenOptions): Promise<Listener> {
  const { leaseMs, maxMessageBytes } = options;
  const server = new grpc.Server(channelOptions(leaseMs, maxMessageBytes));
  // The router settles TLS, so gRPC gets each connection in plain text.
  const injector = server.createConnectionInjector(grpc.ServerCredentials.createInsecure());
  const routes = new Map<string, Route>();
  const sockets = new Set<Socket>();
  function add(route: Route): void {
    routes.set(route.method.path, route);
    server.addService(
      { method: route.method as unknown as Method },
      { method: handlerOf(route) as grpc.UntypedHandleCall },
    );
  }
  healthRoutes.forEach(add);
  const router = createRouter(
    options,
    (socket) => injector.injectConnection(socket),
    (socket) => serveFramedSession(socket, routes, leaseMs),
  );
  router.on("connection", (socket: Socket) => {
    sockets.add(socket.setNoDelay().once("close", () => sockets.delete(socket)));
  });
  return {
    port: await listenOn(router, options.address),
    add: (route) => add(route as Route),
    addReflection: (services, admit) => addReflection(server, new Reflector(services), admit),
    // The shutdown of grpc-js ends connections only with channelz on.
    close() {
      router.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
