// Runs the examples of docs/guides as they are written.
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { cleanEnv, inCheckout, program } from "./command.js";
import { scratch } from "./scratch.js";

export const guide = (name) => readFileSync(inCheckout(`docs/guides/${name}.md`), "utf8");

/** The blocks of code in one language. Those without a language hold what a command prints. */
export const blocksIn = (text, language = "") =>
  [...text.matchAll(/^```(\w*)\n(.*?)^```/gms)].filter(([, each]) => each === language).map(([, , code]) => code);

/** A project that has Lockstep installed, `files`, and each block of `text` whose first line names its file. */
export function projectOf(text, files = {}) {
  const named = [...text.matchAll(/^```\w+\n((?:\/\/|#) (\S+\.\w+)\n.*?)^```/gms)];
  const cwd = scratch({ ...Object.fromEntries(named.map(([, code, name]) => [name, code])), ...files });
  const programs = join(cwd, "node_modules/.bin");
  mkdirSync(programs, { recursive: true });
  symlinkSync(inCheckout(""), join(cwd, "node_modules/lockstep"));
  symlinkSync(program, join(programs, "lockstep"));
  const env = { ...cleanEnv(), PATH: programs + delimiter + process.env.PATH, no_proxy: "127.0.0.1" };
  /** Gives all that the commands print, with the project's folder as /app. */
  const shell = (commands, variables = {}) =>
    new Promise((resolve) =>
      execFile("sh", ["-c", `exec 2>&1\n${commands}`], { cwd, env: { ...env, ...variables } }, (error, stdout) =>
        resolve({ status: error?.code ?? 0, printed: stdout.replaceAll(cwd, "/app") }),
      ),
    );
  return { cwd, env, shell };
}

/** Blanks out what differs from run to run: ids, ports and measured sizes. */
export const withoutIds = (text) =>
  text
    .trimEnd()
    .replace(/job-[0-9a-f]{16}/g, "JOB")
    .replace(/\d+-[0-9a-f]{6} on/g, "CONTAINER on")
    .replace(/127\.0\.0\.1:\d+/g, "ADDRESS")
    .replace(/memory at [\d.]+Mi/g, "memory at SIZE");
