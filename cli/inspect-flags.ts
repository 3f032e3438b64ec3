// `--inspect` and `--inspect-brk` of `lockstep run`, which are written as Node's own are.
import { InvalidArgumentError, Option } from "commander";
import { integer } from "./parse-values.js";

/** Each is the port on which the debugger attaches. */
export interface InspectFlags {
  inspect?: number;
  inspectBrk?: number;
}

/** The port on which Chrome and VS Code look for Node. */
const defaultPort = 9229;

function loopbackPort(text: string): number {
  const port = text.replace(/^(127\.0\.0\.1|localhost):/, "");
  if (!/[:.]/.test(port)) return integer(0, 2 ** 16 - 1)(port);
  throw new InvalidArgumentError("It must be a port on 127.0.0.1, since a debugger can run any code. Use ssh -L.");
}

export const inspectOption = new Option(
  "--inspect [=port]",
  `let a debugger attach to the job's code, which runs on one thread and without timeouts (default: ${defaultPort})`,
).argParser(loopbackPort);

export const inspectBrkOption = new Option(
  "--inspect-brk [=port]",
  "as --inspect, but wait for the debugger, and pause before the job starts",
).argParser(loopbackPort);

/** A port follows only after `=`. Commander would take the next word for it, as in `run --inspect job.ts`. */
export const withInspectPorts = (args: readonly string[]): string[] =>
  args.map((word) => (args[0] === "run" && /^--inspect(-brk)?$/.test(word) ? `${word}=${defaultPort}` : word));
