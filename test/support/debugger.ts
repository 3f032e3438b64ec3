// A debugger that speaks Node's inspector protocol, and knows a job's code only through its source map.
import { EventEmitter, on, once } from "node:events";
import { SourceMap } from "node:module";
import { fileURLToPath } from "node:url";
import WebSocket from "ws";

export async function attachDebugger(url) {
  const socket = new WebSocket(url);
  const messages = new EventEmitter();
  socket.on("message", (text) => {
    const { id, method, params, result, error } = JSON.parse(text);
    messages.emit(method ?? `answer ${id}`, params ?? result, error);
  });
  await once(socket, "open");

  let lastId = 0;
  async function call(method, params) {
    socket.send(JSON.stringify({ id: ++lastId, method, params }));
    const [result, error] = await once(messages, `answer ${lastId}`);
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  let bundle;
  messages.on("Debugger.scriptParsed", ({ scriptId, url, sourceMapURL, endLine }) => {
    if (!url.endsWith("/job.mjs")) return;
    const payload = JSON.parse(Buffer.from(sourceMapURL.split(",")[1], "base64"));
    bundle = { scriptId, endLine, payload, map: new SourceMap(payload) };
  });
  function placeOf({ lineNumber, columnNumber }) {
    const { originalSource, originalLine } = bundle.map.findEntry(lineNumber, columnNumber);
    return originalSource && `${fileURLToPath(new URL(originalSource, bundle.payload.sourceRoot))}:${originalLine + 1}`;
  }

  const pauses = on(messages, "Debugger.paused");
  await call("Debugger.enable");
  await call("Runtime.runIfWaitingForDebugger");
  return {
    sources: () => bundle.payload.sourcesContent,
    /** `place` is PATH:LINE. */
    async breakAt(place) {
      const lines = Array.from({ length: bundle.endLine }, (_, lineNumber) => ({ lineNumber, columnNumber: 1000 }));
      const { lineNumber } = lines.find((line) => placeOf(line) === place);
      await call("Debugger.setBreakpoint", { location: { scriptId: bundle.scriptId, lineNumber } });
    },
    async paused() {
      const [{ callFrames }] = (await pauses.next()).value;
      const [{ location, callFrameId }] = callFrames;
      const evaluate = async (expression) =>
        (await call("Debugger.evaluateOnCallFrame", { callFrameId, expression, returnByValue: true })).result.value;
      return { place: placeOf(location), evaluate };
    },
    resume: () => call("Debugger.resume"),
    detach: () => socket.close(),
  };
}
