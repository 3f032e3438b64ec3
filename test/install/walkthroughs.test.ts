// Runs the README and the tutorial as they are written, on a clone of the last commit. It needs the npm registry.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { inCheckout } from "../support/command.js";
import { freePort } from "../support/ports.js";
import { findProgram } from "../support/programs.js";
import { scratch } from "../support/scratch.js";
import { follow, stepsOf } from "../support/walkthrough.js";
import { userEnv } from "./user-env.js";

const run = promisify(execFile);
const stepsIn = (page) => stepsOf(readFileSync(inCheckout(page), "utf8"));

/** A folder that holds nothing but a clone, which is called `lockstep`. */
async function folderWithClone() {
  const folder = scratch();
  await run("git", ["clone", "--quiet", inCheckout(""), join(folder, "lockstep")]);
  return folder;
}

test("the README works in a clone", async () => {
  const clone = join(await folderWithClone(), "lockstep");
  // `npm link` gets a global folder of its own.
  const prefix = scratch();
  const env = { ...userEnv(), npm_config_prefix: prefix, PATH: join(prefix, "bin") + delimiter + process.env.PATH };
  await follow(stepsIn("README.md"), clone, env);
  expect((await run("git", ["status", "--porcelain"], { cwd: clone })).stdout).toBe("");
});

test("the tutorial works from an empty folder, and its jobs pass a strict type check", async () => {
  const curl = findProgram("curl", { debian: ["curl"], conda: ["curl"] });
  const PATH = process.env.PATH + delimiter + dirname(curl);
  const env = {
    ...userEnv(),
    PATH,
    PORT: String(await freePort()),
    no_proxy: `127.0.0.1,${process.env.no_proxy ?? ""}`,
  };
  const steps = stepsIn("docs/tutorial.md");
  const cwd = await follow(steps, await folderWithClone(), env);

  const jobs = steps.map(({ file }) => file).filter((file) => file?.endsWith(".ts"));
  const types = ["--typeRoots", inCheckout("node_modules/@types"), "--types", "node"];
  const words = [inCheckout("node_modules/typescript/bin/tsc"), "--noEmit", "--strict", "--module", "nodenext"];
  const { stdout, code } = await run(process.execPath, [...words, ...types, ...jobs], { cwd }).catch((error) => error);
  expect({ stdout, code }).toEqual({ stdout: "", code: undefined });
});
