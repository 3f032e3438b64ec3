import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import { buffer } from "node:stream/consumers";

/** The length-delimited values of one field of a protobuf message, which is all that these checks need of OTLP. */
function field(message, wanted) {
  const values = [];
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1, byte = 128; byte >= 128; scale *= 128) value += ((byte = message[at++]) & 127) * scale;
    return value;
  };
  while (at < message.length) {
    const tag = varint();
    const length = [() => (varint(), 0), () => 8, varint, undefined, undefined, () => 4][tag & 7]();
    if (tag >> 3 === wanted) values.push(message.subarray(at, at + length));
    at += length;
  }
  return values;
}

const fromProtobuf = (request) =>
  field(request, 1).flatMap((group) => {
    const name = field(field(group, 1)[0], 1).find((attribute) => String(field(attribute, 1)) === "service.name");
    const service = String(field(field(name, 2)[0], 1));
    const hex = (span, number) => field(span, number)[0]?.toString("hex");
    return field(group, 2)
      .flatMap((scope) => field(scope, 2))
      .map((span) => ({
        service,
        traceId: hex(span, 1),
        spanId: hex(span, 2),
        parentSpanId: hex(span, 4),
        name: String(field(span, 5)),
      }));
  });

const fromJson = (request) =>
  JSON.parse(request).resourceSpans.flatMap(({ resource, scopeSpans }) => {
    const service = resource.attributes.find(({ key }) => key === "service.name").value.stringValue;
    return scopeSpans.flatMap(({ spans }) => spans.map((span) => ({ ...span, service })));
  });

/** A collector on loopback. `env` makes a process export to it, and `metrics` holds each request for those as text. */
export async function startReceiver(protocol) {
  const spans = [];
  const metrics = [];
  const paths = new Set();
  const server = (protocol === "grpc" ? createHttp2Server : createServer)(async (request, response) => {
    const body = await buffer(request);
    paths.add(request.url);
    if (/metrics/.test(request.url)) metrics.push(body.toString("latin1"));
    else
      spans.push(
        ...(protocol === "http/json" ? fromJson(body) : fromProtobuf(body.subarray(protocol === "grpc" ? 5 : 0))),
      );
    if (protocol !== "grpc") return void response.end();
    response.setHeader("content-type", "application/grpc");
    response.addTrailers({ "grpc-status": "0" });
    response.end(Buffer.alloc(5));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const env = {
    OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
  };
  return { spans, metrics, paths, env, close: () => void server.close() };
}
