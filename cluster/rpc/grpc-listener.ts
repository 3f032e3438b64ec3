// A service's port. It takes both gRPC and framed sessions, so that a service has one address and one certificate.
import * as grpc from "@grpc/grpc-js";
import type * as ProtoLoader from "@grpc/proto-loader";
import type * as Reflection from "@grpc/reflection";
import type * as Health from "grpc-health-check";
import { once, type EventEmitter } from "node:events";
import { readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { createServer, type AddressInfo, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { LockstepError, messageOf } from "../../base/errors.js";
import { packageRoot } from "../../base/package-files.js";
import { Notifier } from "../../base/scope.js";
import { framedProtocol, serveFramedSession } from "./framed-session.js";
import { channelOptions, toStatus } from "./grpc-conventions.js";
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
type LoadedMethod = Method & { readonly handle: (...args: unknown[]) => void };

/** One of gRPC's standard services, from a library that takes longer to load than all the rest of a start. */
export interface StandardService {
  /** All that `addTo` adds. */
  readonly methods: readonly Pick<Method, "path" | "requestStream" | "responseStream">[];
  readonly addTo: (host: Pick<grpc.Server, "addService">) => void;
}

const load = (name: string): unknown => createRequire(import.meta.url)(name);

/** It says that the process answers. Whether the service is ready is for the probes to say. */
export const health: StandardService = {
  methods: ["Check", "List", "Watch"].map((name) => ({
    path: `/grpc.health.v1.Health/${name}`,
    requestStream: false,
    responseStream: name === "Watch",
  })),
  addTo(host) {
    const { HealthImplementation } = load("grpc-health-check") as typeof Health;
    new HealthImplementation({ "": "SERVING" }).addToServer(host);
  },
};

export const reflectionOf = (services: readonly string[]): StandardService => ({
  methods: ["v1", "v1alpha"].map((version) => ({
    path: `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`,
    requestStream: true,
    responseStream: true,
  })),
  addTo(host) {
    const { loadSync } = load("@grpc/proto-loader") as typeof ProtoLoader;
    const { ReflectionService } = load("@grpc/reflection") as typeof Reflection;
    const root = join(packageRoot(), "proto");
    const files = readdirSync(join(root, "lockstep/v1")).map((name) => `lockstep/v1/${name}`);
    new ReflectionService(loadSync(files, { includeDirs: [root] }), { services: [...services] }).addToServer(host);
  },
});

/** Loads the library, and returns its methods by their paths. */
export function loadMethods({ addTo }: StandardService): Map<string, LoadedMethod> {
  const loaded = new Map<string, LoadedMethod>();
  addTo({
    addService(definitions, handlers) {
      for (const [name, method] of Object.entries<Method>(definitions)) {
        const handle = (handlers[name] ?? handlers[method.originalName!]) as LoadedMethod["handle"];
        loaded.set(method.path, { ...method, handle });
      }
    },
  });
  return loaded;
}

/** Adds the service's methods now, and loads it when the first is called. `admit` is for two-way streams only. */
function addStandardService(server: grpc.Server, service: StandardService, admit?: (call: IncomingCall) => void): void {
  let loaded: Map<string, LoadedMethod> | undefined;
  for (const signature of service.methods) {
    const real = (): LoadedMethod => {
      loaded ??= loadMethods(service);
      return loaded.get(signature.path)!;
    };
    const method: Partial<Method> = {
      ...signature,
      requestDeserialize: (bytes) => real().requestDeserialize(bytes),
      responseSerialize: (response) => real().responseSerialize(response),
    };
    const handle = (raw: RawCall, ...more: unknown[]): void => {
      const call = incoming(raw);
      try {
        admit?.(call);
      } catch (error) {
        return call.fail(error);
      }
      real().handle(raw, ...more);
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
  addStandardService(server, health);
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
    add(given) {
      const route = given as Route;
      routes.set(route.method.path, route);
      server.addService(
        { method: route.method as unknown as Method },
        { method: handlerOf(route) as grpc.UntypedHandleCall },
      );
    },
    addReflection: (services, admit) => addStandardService(server, reflectionOf(services), admit),
    // The shutdown of grpc-js ends connections only with channelz on.
    close() {
      router.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
