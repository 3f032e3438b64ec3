// The job's log, as the container writes it: marked lines on standard output, which the worker reads.
import { createRequire } from "node:module";
import { StringDecoder } from "node:string_decoder";
import { threadId } from "node:worker_threads";
import type * as Pino from "pino";
import { isInSuperstep, type CallSite, type LogLevel } from "../engine/runtime/host.js";
import { logLineMark, maxPieceLength, type LogPiece } from "./assignment.js";

let pipe: Pino.DestinationStream | undefined;

/** Writes straight to the container's pipe, so that the last lines before a crash are not lost in a queue. */
function writePiece(piece: LogPiece, site: CallSite | undefined): void {
  // Most jobs log nothing, and loading pino takes a tenth of a container's start.
  pipe ??= (createRequire(import.meta.url)("pino") as typeof Pino).destination({ fd: 1, sync: true });
  const superstep = site && isInSuperstep(site) ? site.superstep : undefined;
  const line: LogPiece = {
    ...piece,
    message: piece.message.slice(0, maxPieceLength),
    partition: site?.partition,
    superstep,
  };
  pipe.write(`${logLineMark}${JSON.stringify(line)}\n`);
}

export function writeLog(level: LogLevel, message: string, site: CallSite | undefined): void {
  writePiece({ level, message }, site);
}

/** Sends what the job prints to its log, tagged with the call that is running. */
export function capturePrinting(currentSite: () => CallSite | undefined): void {
  for (const name of ["stdout", "stderr"] as const) {
    const stream = `${name} of thread ${threadId}`;
    const decoder = new StringDecoder();
    process[name].write = (chunk: string | Uint8Array, ...more: unknown[]): boolean => {
      const text = typeof chunk === "string" ? chunk : decoder.write(chunk);
      const lastBreak = text.lastIndexOf("\n");
      const rest = text.slice(lastBreak + 1);
      if (lastBreak >= 0) writePiece({ level: "info", message: text.slice(0, lastBreak), stream }, currentSite());
      if (rest !== "") writePiece({ level: "info", message: rest, stream, isUnfinished: true }, currentSite());
      const done = more.at(-1);
      if (typeof done === "function") process.nextTick(done);
      return true;
    };
  }
}
