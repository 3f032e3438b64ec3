#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { LockstepError } from "../base/errors.js";
import { version } from "../base/package-files.js";
import { addCommands } from "./commands.js";
import { withInspectPorts } from "./inspect-flags.js";

/** What a command has left running, such as the storing of a last log line, gets this long. */
const lingerMs = 1_000;

const program = new Command("lockstep")
  .description("Runs bulk synchronous parallel jobs. Any process may die, and the job gives the same bits.")
  .version(version)
  .exitOverride();
addCommands(program);

// A reader such as `head` may stop listening.
process.stdout.on("error", () => undefined);
process.stderr.on("error", () => undefined);

try {
  await program.parseAsync(withInspectPorts(process.argv.slice(2)), { from: "user" });
} catch (error) {
  if (error instanceof LockstepError) process.stderr.write(`${error.message}\n`);
  else if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : 2;
}

// gRPC cannot abandon a socket that is still connecting to a host that has gone, which would keep Node for minutes.
process.stdout.write("", () => setTimeout(() => process.exit(), lingerMs).unref());
