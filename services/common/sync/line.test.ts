import { once } from "node:events";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { endpointOf } from "../../../sdk/rpc/addresses.js";
import { frame, FrameReader } from "../frames.js";
import { openPort } from "../port.js";
import { decodeSync, encodeSync } from "./codec.js";
import { dialBarrier } from "./dial.js";
import { SyncLine } from "./line.js";

const [bytes, numbers] = [fc.uint8Array({ maxLength: 300 }), fc.array(fc.double())];
const plain = (fields) => fc.record(fields, { noNullPrototype: true });
const lap = plain({
  ...{ placement: fc.nat(), arrivedMs: fc.double(), computeMs: fc.double(), processorMs: fc.double() },
  ...{
    pulledBytes: fc.maxSafeNat(),
    partitionMs: numbers,
    partitionRows: numbers,
    spans: fc.string({ unit: "grapheme" }),
  },
});
const superstep = fc.oneof(fc.constant(-1), fc.maxSafeNat());
const parts = fc.array(plain({ first: fc.nat(), count: fc.nat(), value: bytes }));
const message = fc.oneof(
  plain({ release: plain({ superstep, value: bytes }) }),
  plain({ arrival: plain({ superstep, parts, reports: fc.array(bytes), laps: fc.array(lap, { maxLength: 3 }) }) }),
);

test("messages arrive as they were sent, wherever the chunks end", () => {
  const property = fc.property(fc.array(message), fc.integer({ min: 1, max: 700 }), (sent, chunkBytes) => {
    const [wire, reader, bodies] = [Buffer.concat(sent.map(encodeSync)), new FrameReader(1e6, 1e6), []];
    for (let at = 0; at < wire.length; at += chunkBytes)
      bodies.push(...reader.read(wire.subarray(at, at + chunkBytes)));
    expect(bodies.map(decodeSync)).toEqual(sent);
  });
  fc.assert(property, { seed: 1 });
});

test("a message that is cut short is refused, and never read beyond its end", () => {
  const property = fc.property(message, fc.nat(), (sent, cut) => {
    const body = encodeSync(sent).subarray(4);
    expect(() => decodeSync(body.subarray(0, cut % body.length))).toThrow(RangeError);
  });
  fc.assert(property, { seed: 1 });
});

async function serve(sync) {
  const { port, close } = await openPort("127.0.0.1:0", { patienceMs: 200, grpc: (socket) => socket.destroy(), sync });
  onTestFinished(close);
  return `127.0.0.1:${port}`;
}

test.for([
  ["an arrival", encodeSync({ release: { superstep: 0, value: Uint8Array.of(1) } }), "must begin by joining"],
  ["a long frame", frame(new Uint8Array(5_000)), "5000 bytes is too long"],
  ["a join that is not JSON", frame(Buffer.from("\x01{")), "malformed"],
  ["half a join", frame(Buffer.from("\x01{}")).subarray(0, 5), ""],
  ["nothing", Buffer.alloc(0), ""],
])("a caller that begins with %s is turned away", async ([, start, said]) => {
  const heard = [];
  const listener = {
    joined: (join) => heard.push(join),
    received: (each) => heard.push(each),
    closed: () => undefined,
  };
  const socket = connect(endpointOf(await serve((accepted) => new SyncLine(accepted, "it", 200, listener))));
  socket.write(start);
  expect(String(await buffer(socket))).toContain(said);
  expect(heard).toEqual([]);
});

test("a container notices a sync-barrier that has fallen silent", async () => {
  let accepted;
  const address = await serve((socket) => (accepted = socket.resume()));
  const target = { address, epochId: "e", credentials: { token: "t" }, leaseMs: 200 };
  const line = dialBarrier(target, new AbortController().signal, { opened: () => undefined });
  await expect(line).rejects.toMatchObject({ code: "unavailable", message: expect.stringContaining("it is silent") });
  if (!accepted.destroyed) await once(accepted, "close");
});
