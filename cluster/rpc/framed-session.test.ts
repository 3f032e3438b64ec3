import fc from "fast-check";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { barrierService, messageType, taskService } from "../../proto/schema.js";
import { frame, framedSession, FrameReader } from "./framed-session.js";
import { GrpcLink } from "./grpc-link.js";
import { listen } from "./grpc-listener.js";
import { endpointOf } from "./transport.js";

const leaseMs = 200;
const credentials = { token: "t" };
const forever = new AbortController().signal;

test("frames arrive as they were sent, wherever the chunks end", () => {
  const bodies = fc.array(fc.uint8Array({ maxLength: 300 }).map((bytes) => Buffer.from(bytes)));
  const property = fc.property(bodies, fc.integer({ min: 1, max: 700 }), (sent, chunkBytes) => {
    const [wire, reader, read] = [Buffer.concat(sent.map((body) => frame(body))), new FrameReader(1e6, 1e6), []];
    for (let at = 0; at < wire.length; at += chunkBytes) read.push(...reader.read(wire.subarray(at, at + chunkBytes)));
    expect(read).toEqual(sent);
  });
  fc.assert(property, { seed: 1 });
});

/** Answers each arrival with itself, as a delivery. */
async function serve(leaseMs) {
  const listener = await listen({ address: "127.0.0.1:0", leaseMs, maxMessageBytes: 1e6 });
  onTestFinished(() => listener.close());
  const heard = [];
  const handle = (send) => (request) => {
    heard.push(request);
    send({ delivery: { superstep: request.arrival?.superstep, contributions: [request.arrival?.contribution] } });
  };
  listener.add({ kind: "session", method: barrierService.Sync, takesFrames: true, handle });
  listener.add({ kind: "session", method: taskService.Attach, takesFrames: false, handle });
  return { address: `127.0.0.1:${listener.port}`, heard };
}

const arrival = fc.record(
  {
    superstep: fc.oneof(fc.constant(-1), fc.maxSafeNat()),
    contribution: fc.uint8Array({ maxLength: 3_000, size: "max" }).map((each) => Buffer.from(each)),
  },
  { noNullPrototype: true },
);

test.for(["gRPC", "frames"])("arrivals come through whole over %s", async (carrier) => {
  const { address } = await serve(60_000);
  const target = { peer: "it", address, addresses: [address], credentials, leaseMs: 60_000 };
  const link = new GrpcLink(target);
  onTestFinished(() => link.close());
  const sent = fc.sample(arrival, { seed: 1, numRuns: 100 });
  const [received, done] = [[], new AbortController()];
  const handlers = {
    opened: (send) => sent.forEach((each) => send({ arrival: each })),
    received: ({ delivery }) =>
      received.push({ superstep: delivery.superstep, contribution: delivery.contributions[0] }) === sent.length &&
      done.abort(),
  };
  if (carrier === "gRPC") await link.session(barrierService.Sync, done.signal, handlers);
  else await framedSession(target, barrierService.Sync, done.signal, handlers);
  expect(received).toEqual(sent);
});

const call = (path) => frame(Buffer.concat([Buffer.of(1), messageType("FramedCall").serialize({ path })]));
const whole = barrierService.Sync.requestSerialize({ release: { superstep: 1, value: Buffer.alloc(9) } });
const message = (body) => frame(Buffer.concat([Buffer.of(0), body]));

test.for([
  ["a message", message(whole), "must begin with a call"],
  ["a long frame", frame(new Uint8Array(5_000)), "5000 bytes is too long"],
  ["a call that is not protobuf", frame(Buffer.from("\x01\x7f")), "malformed"],
  ["a method that is for gRPC alone", call(taskService.Attach.path), "takes no framed session"],
  [
    "a message that is cut short",
    Buffer.concat([call(barrierService.Sync.path), message(whole.subarray(0, -1))]),
    "malformed",
  ],
  ["half a call", call(barrierService.Sync.path).subarray(0, 7), ""],
  ["nothing", Buffer.alloc(0), ""],
])("a caller that begins with %s is turned away", async ([, start, said]) => {
  const { address, heard } = await serve(leaseMs);
  const socket = connect(endpointOf(address));
  socket.write(start);
  expect(String(await buffer(socket))).toContain(said);
  expect(heard).toEqual([]);
});

test("a caller notices a server that has fallen silent", async () => {
  const server = createServer((socket) => socket.resume()).listen(0, "127.0.0.1");
  await once(server, "listening");
  const target = { peer: "it", address: `127.0.0.1:${server.address().port}`, credentials, leaseMs };
  const session = framedSession(target, barrierService.Sync, forever, { opened: () => undefined });
  await expect(session).rejects.toMatchObject({
    code: "unavailable",
    message: expect.stringContaining("it is silent"),
  });
  await once(server.close(), "close");
});
