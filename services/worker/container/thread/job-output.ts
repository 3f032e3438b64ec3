import { createRequire } from "node:module";
import { StringDecoder } from "node:string_decoder";
import type * as Pino from "pino";
import type { CallSite, LogLevel } from "../../../../sdk/engine/host.js";
import { limits } from "../../../../sdk/limits.js";
import { logLineMark, type LogLine } from "../../assignment.js";

let pipe: Pino.DestinationStream | undefined;

/** Writes straight to the container's pipe, so that the last lines before a crash are not lost in a queue. */
export function writeLog(level: LogLevel, text: string, site: CallSite | undefined): void {
  // Most jobs log nothing, and loading pino takes a tenth of a container's start.
  pipe ??= (createRequire(import.meta.url)("pino") as typeof Pino).destination({ fd: 1, sync: true });
  const superstep = site?.fn === "load" || site?.fn === "init" ? undefined : site?.superstep;
  const line: LogLine = { level, message: text.slice(0, limits.logLineBytes), partition: site?.partition, superstep };
  pipe.write(`${logLineMark}${JSON.stringify(line)}\n`);
}

/** Sends what the job prints to its log, tagged with the call that is running. */
export function capturePrinting(currentSite: () => CallSite | undefined): void {
  for (const stream of [process.stdout, process.stderr]) {
    const decoder = new StringDecoder();
    stream.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      const text = (typeof chunk === "string" ? chunk : decoder.write(chunk)).replace(/\n$/, "");
      if (text !== "") writeLog("info", text, currentSite());
      const done = rest.at(-1);
      if (typeof done === "function") process.nextTick(done);
      return true;
    };
  }
}
